// The kernels that are neither sweeps nor NVIDIA's. Unless it says otherwise, each has a thread for each element of its
// result, and `count` is their number.

// Several copies in one launch, one for each row of the grid. Without partners, rows are copied in order.
struct Copies {
    struct { float* to; const float* from; const unsigned* partners; Word count, width; } each[16];
};

KERNEL take_rows(const __grid_constant__ Copies copies) {
    const auto& copy = copies.each[blockIdx.y];
    for (Word at = thread_number(); at < copy.count; at += (Word)gridDim.x * blockDim.x) {
        if (!copy.partners) {
            copy.to[at] = copy.from[at];
        } else {
            unsigned row = copy.partners[at / copy.width];
            copy.to[at] = row == NO_ROW ? 0.0f : copy.from[row * copy.width + at % copy.width];
        }
    }
}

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

// A thread for each entry notes, for its table row, the last entry and the complement of the first. Notes start at zero.
KERNEL note_entries(uint2* notes, const unsigned* starts, const unsigned* indices, Word rows) {
    for (Word entry = thread_number(); entry < starts[rows]; entry += (Word)gridDim.x * blockDim.x) {
        atomicMax(&notes[indices[entry]].x, ~(unsigned)entry);
        atomicMax(&notes[indices[entry]].y, (unsigned)entry);
    }
}

// A warp for each entry. That of a table row's first entry adds all of that row's, in order, and clears the note.
KERNEL add_to_table(float* table, const float* added, uint2* notes, const unsigned* starts, const unsigned* indices,
                    const float* values, Word rows, Word width) {
    const unsigned lane = threadIdx.x % 32, AHEAD = 8;
    for (Word first = thread_number() / 32; first < starts[rows]; first += (Word)gridDim.x * blockDim.x / 32) {
        unsigned index = indices[first];
        unsigned last = __shfl_sync(ALL_LANES, __ldcg(&notes[index].y), 0);
        if (__shfl_sync(ALL_LANES, __ldcg(&notes[index].x), 0) != ~(unsigned)first) continue;
        for (unsigned begin = first; begin <= last; begin += 32 * AHEAD) {
            bool is_same[AHEAD];
#pragma unroll
            for (unsigned part = 0; part < AHEAD; part++) {
                unsigned entry = begin + 32 * part + lane;
                is_same[part] = entry <= last && indices[entry] == index;
            }
#pragma unroll
            for (unsigned part = 0; part < AHEAD; part++) {
                for (unsigned hits = __ballot_sync(ALL_LANES, is_same[part]); hits; hits &= hits - 1) {
                    unsigned entry = begin + 32 * part + __ffs(hits) - 1, row = 0;
                    for (unsigned step = 1u << (31 - __clz((unsigned)rows)); step; step /= 2)
                        if (row + step < rows && starts[row + step] <= entry) row += step;
                    for (Word column = lane; column < width; column += 32)
                        table[index * width + column] += values[entry] * added[row * width + column];
                }
            }
        }
        if (lane == 0) notes[index] = make_uint2(0, 0);
    }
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

// From [outer, rows, columns] to [outer, columns, rows].
KERNEL transpose(float* out, const float* from, Word rows, Word columns, Word count) {
    Word at = thread_number(), within = at % (rows * columns);
    if (at < count) out[at] = from[at - within + within % rows * columns + within / rows];
}

// The same numbers as `uniform` in random.rs.
__device__ inline unsigned mix(unsigned bits) {
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
    return bits ^ (bits >> 16);
}

KERNEL uniform(float* out, const Word* keys, Word width, Word count) {
    Word at = thread_number();
    if (at >= count) return;
    Word key = keys[at / width];
    out[at] = ((mix(mix((unsigned)(at % width) + (unsigned)key) ^ (unsigned)(key >> 32)) >> 9) + 0.5f) / (1 << 23);
}

// Pooling, channels last, in either direction. The cell `own` of the result has the links starts[own]..starts[own + 1]
// to cells of the operand, each with the tap that it is in their window.
struct Pooled {
    Word sample;
    unsigned own, channel;
    __device__ Pooled(Word at, unsigned cells, unsigned channels) : sample(at / (cells * channels)) {
        unsigned within = at - sample * cells * channels;
        own = within / channels, channel = within % channels;
    }
};

KERNEL pool_largest(float* out, const float* from, float* winners, const unsigned* starts, const uint2* links,
                    Word cells, Word other_cells, Word channels, Word count) {
    Word at = thread_number();
    if (at >= count) return;
    Pooled place(at, cells, channels);
    float best = -INF, winner = 0.0f;
    for (unsigned link = starts[place.own + 1]; link-- > starts[place.own];) {
        float value = from[(place.sample * other_cells + links[link].x) * channels + place.channel];
        if (!(value < best) && best == best) best = value, winner = links[link].y;
    }
    out[at] = best;
    if (winners) winners[at] = winner;
}

// With winners, only a window's winning tap counts. They lie as the result does, or else as the operand.
KERNEL pool_sum(float* out, const float* from, const float* winners, const unsigned* starts, const uint2* links,
                Word cells, Word other_cells, Word channels, Word count, Word winners_as_result) {
    Word at = thread_number();
    if (at >= count) return;
    Pooled place(at, cells, channels);
    float sum = 0.0f;
    for (unsigned link = starts[place.own]; link < starts[place.own + 1]; link++) {
        Word other = (place.sample * other_cells + links[link].x) * channels + place.channel;
        if (!winners || winners[winners_as_result ? at : other] == links[link].y) sum += from[other];
    }
    out[at] = sum;
}
