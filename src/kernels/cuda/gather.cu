// Indexing by values, and its adjoint. gather.rs has the shapes.

struct Gathering {
    float* table;
    const float* indices;
    float* gathered;
    // For `gather`, the one word that tells of an index out of range. Else a pair for each position of each line of
    // indices: the complement of the first entry that names it, and the entry after the last. Both start at zero.
    unsigned* notes;
    Word table_rows, index_rows, index_lines, outer, length, count, inner, check, threads;

    __device__ float index(Word row, Word line, Word at) const {
        return indices[((index_rows > 1 ? row : 0) * index_lines + (index_lines > 1 ? line : 0)) * count + at];
    }
    __device__ bool has(float index) const { return index >= 0.0f && index < length; }
    // Entries are counted over all rows of indices that go to one row of the table.
    __device__ unsigned* note(Word row, Word line, Word position) const {
        Word set = index_rows > 1 && table_rows > 1 ? row : 0;
        return notes + 2 * ((set * index_lines + (index_lines > 1 ? line : 0)) * length + position);
    }
};

// A thread for each gathered element.
KERNEL gather(const __grid_constant__ Gathering of) {
    Word at = thread_number(), slice = at / of.inner, line = slice / of.count % of.outer, row = slice / of.count / of.outer;
    if (at >= of.threads) return;
    float index = of.index(row, line, slice % of.count);
    Word start = ((of.table_rows > 1 ? row : 0) * of.outer + line) * of.length;
    of.gathered[at] = of.has(index) ? of.table[(start + (Word)index) * of.inner + at % of.inner] : 0.0f;
    if (!of.has(index)) atomicMax((Word*)of.notes, (of.check + 1) << 32 | __float_as_uint(index));
}

// A thread for each index.
KERNEL note_indices(const __grid_constant__ Gathering of) {
    Word at = thread_number(), row = at / of.count / of.index_lines;
    if (at >= of.threads || !of.has(of.indices[at])) return;
    unsigned entry = (of.table_rows > 1 ? 0 : row * of.count) + at % of.count;
    unsigned* note = of.note(row, at / of.count % of.index_lines, (Word)of.indices[at]);
    atomicMax(note, ~entry);
    atomicMax(note + 1, entry + 1);
}

// A thread for each element of the table, which adds its entries in order.
KERNEL scatter(const __grid_constant__ Gathering of) {
    Word at = thread_number(), slice = at / of.inner, line = slice / of.length % of.outer;
    if (at >= of.threads) return;
    Word position = slice % of.length, own_row = slice / of.length / of.outer;
    const unsigned *note = of.note(own_row, line, position), count = of.count;
    float sum = 0.0f;
#pragma unroll 4
    for (unsigned entry = ~note[0], end = note[1]; entry < end; entry++) {
        Word row = own_row + entry / count;
        if (floorf(of.index(row, line, entry % count)) == position)
            sum += of.gathered[((row * of.outer + line) * count + entry % count) * of.inner + at % of.inner];
    }
    of.table[at] = sum;
}
