// Copies, random values and pooling. Unless it says otherwise, each kernel has a thread for each element of its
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

KERNEL fill(float* out, Word bits, Word count) {
    if (thread_number() < count) out[thread_number()] = __uint_as_float(bits);
}

KERNEL add(float* out, const float* first, const float* second, Word count) {
    Word at = thread_number();
    if (at < count) out[at] = first[at] + second[at];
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

// Where an element of some images lies, channels last.
struct Place {
    Word sample;
    unsigned own, channel;
    __device__ Place(Word at, unsigned cells, unsigned channels) : sample(at / (cells * channels)) {
        unsigned within = at - sample * cells * channels;
        own = within / channels, channel = within % channels;
    }
};

// Each cell of the result is the one of the operand that `sources` names, or zero.
KERNEL take_cells(float* out, const float* from, const unsigned* sources, Word cells, Word other_cells, Word channels,
                  Word count) {
    Word at = thread_number();
    if (at >= count) return;
    Place place(at, cells, channels);
    unsigned source = sources[place.own];
    out[at] = source == NO_ROW ? 0.0f : from[(place.sample * other_cells + source) * channels + place.channel];
}

// Pooling, channels last, in either direction. The cell `own` of the result has the links starts[own]..starts[own + 1]
// to cells of the operand, each with the tap that it is in their window.
KERNEL pool_largest(float* out, const float* from, float* winners, const unsigned* starts, const uint2* links,
                    Word cells, Word other_cells, Word channels, Word count) {
    Word at = thread_number();
    if (at >= count) return;
    Place place(at, cells, channels);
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
    Place place(at, cells, channels);
    float sum = 0.0f;
    for (unsigned link = starts[place.own]; link < starts[place.own + 1]; link++) {
        Word other = (place.sample * other_cells + links[link].x) * channels + place.channel;
        if (!winners || winners[winners_as_result ? at : other] == links[link].y) sum += from[other];
    }
    out[at] = sum;
}
