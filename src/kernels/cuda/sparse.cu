// Products with sparse rows. Unless it says otherwise, each kernel has a thread for each element of its result, and
// `count` is their number.

// A sparse matrix times a table. Without values, each entry counts once.
KERNEL look_up(float* out, const float* table, const unsigned* starts, const unsigned* indices, const float* values,
               Word width, Word count) {
    Word at = thread_number(), row = at / width, column = at % width;
    if (at >= count) return;
    float sum = 0.0f;
#pragma unroll 8
    for (unsigned entry = starts[row]; entry < starts[row + 1]; entry++)
        sum += (values ? values[entry] : 1.0f) * table[indices[entry] * width + column];
    out[at] = sum;
}

KERNEL sparse_dot(float* out, const float* dense, const unsigned* starts, const unsigned* indices, const float* values,
                  Word width, Word count) {
    Word row = thread_number();
    if (row >= count) return;
    float sum = 0.0f;
    for (unsigned entry = starts[row]; entry < starts[row + 1]; entry++)
        sum += values[entry] * dense[row * width + indices[entry]];
    out[row] = sum;
}

// A thread for each row.
KERNEL add_scaled(float* dense, const float* scales, const unsigned* starts, const unsigned* indices,
                  const float* values, Word width, Word count) {
    Word row = thread_number();
    if (row >= count) return;
    for (unsigned entry = starts[row]; entry < starts[row + 1]; entry++)
        dense[row * width + indices[entry]] += scales[row] * values[entry];
}

// Adds `scale` times a row of `added` to a row of the table. Entries that name the same row are together, and the
// first of them says where they end. In the others, `end` is 0.
struct __align__(16) Entry {
    unsigned row, source;
    float scale;
    unsigned end;
};
constexpr unsigned RUN = 32;

__device__ inline float sum_entries(const float* column, const Entry* entries, unsigned begin, unsigned end, Word width) {
    float sum = 0.0f;
#pragma unroll 8
    for (unsigned at = begin; at < end; at++) sum += entries[at].scale * column[entries[at].source * width];
    return sum;
}

// The sum of each run of entries that all name one row.
KERNEL sum_runs(float* runs, const float* added, const Entry* entries, Word width, Word count) {
    Word at = thread_number();
    unsigned first = at / width * RUN;
    if (at >= count || entries[first].row == NO_ROW || entries[first].row != entries[first + RUN - 1].row) return;
    runs[at] = sum_entries(added + at % width, entries, first, first + RUN, width);
}

// A thread for each entry and column. That of a row's first entry adds them all: whole runs, and those around them.
KERNEL add_to_table(float* table, const float* added, const float* runs, const Entry* entries, Word width, Word count) {
    Word at = thread_number(), column = at % width;
    unsigned first = at / width, end = at < count ? entries[first].end : 0;
    if (end == 0) return;
    unsigned head = min(end, (first + RUN - 1) / RUN * RUN), tail = max(head, end / RUN * RUN);
    float sum = sum_entries(added + column, entries, first, head, width);
#pragma unroll 8
    for (unsigned run = head / RUN; run < tail / RUN; run++) sum += runs[run * width + column];
    table[entries[first].row * width + column] += sum + sum_entries(added + column, entries, tail, end, width);
}
