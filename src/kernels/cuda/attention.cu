// Attention with heads of DEPTH. The grid is (sequence and head, block of steps). Four threads share a step, each with a
// quarter of its vector in registers, and the steps of the other side pass through shared memory a tile at a time.
// The weights are never stored.

constexpr int TILE = 32, PART = (DEPTH + 3) / 4;

struct Arguments {
    const float *queries, *keys, *values, *upstream;
    // The output; or the gradients of queries, keys and values.
    float* results[3];
    // For each query and head: the logarithm of its softmax's denominator, and the mean gradient of its weights.
    float2* summaries;
    // Of the queries and of the keys.
    const unsigned *starts[2], *rows[2];
    Word heads, causal;
};

// The steps of one sequence, as queries or as keys, with where this head of each is.
struct Side {
    const unsigned* rows;
    unsigned length, heads;
    __device__ Side(const Arguments& given, int side) : heads(given.heads) {
        const unsigned* start = given.starts[side] + blockIdx.x / heads;
        rows = given.rows[side] + start[0], length = start[1] - start[0];
    }
    __device__ Word head(unsigned step) const { return (Word)rows[min(step, length - 1)] * heads + blockIdx.x % heads; }
};

__device__ inline unsigned own_step() { return blockIdx.y * TILE + threadIdx.x / 4; }
__device__ inline int element(int i) { return 4 * i + threadIdx.x % 4; }

struct Vector {
    float part[PART];
    __device__ Vector() : part{} {}
    __device__ Vector(const float* all, const Side& side) {
#pragma unroll
        for (int i = 0; i < PART; i++)
            part[i] = element(i) < DEPTH ? all[side.head(own_step()) * DEPTH + element(i)] : 0.0f;
    }
    __device__ float dot(const float* line) const {
        float sum = 0.0f;
#pragma unroll
        for (int i = 0; i < PART; i++) sum += part[i] * line[element(i)];
        sum += __shfl_xor_sync(ALL_LANES, sum, 1);
        return sum + __shfl_xor_sync(ALL_LANES, sum, 2);
    }
    __device__ void blend(float kept, float scale, const float* line) {
#pragma unroll
        for (int i = 0; i < PART; i++) part[i] = part[i] * kept + scale * line[element(i)];
    }
    __device__ void store(float* all, const Side& side, float scale) const {
#pragma unroll
        for (int i = 0; i < PART; i++)
            if (own_step() < side.length && element(i) < DEPTH)
                all[side.head(own_step()) * DEPTH + element(i)] = part[i] * scale;
    }
};

// Calls `visit(step, line of first, line of second)` for the steps of `side` from `begin` to before `end`.
template <class Visit>
__device__ inline void each_step(const Side& side, unsigned begin, unsigned end, const float* first, const float* second,
                                 Visit visit) {
    __shared__ float tiles[2][TILE][4 * PART];
    for (unsigned base = begin; base < end; base += TILE) {
        __syncthreads();
        for (int at = threadIdx.x; at < TILE * 4 * PART; at += blockDim.x) {
            int line = at / (4 * PART), column = at % (4 * PART);
            Word source = side.head(base + line) * DEPTH + column;
            tiles[0][line][column] = column < DEPTH ? first[source] : 0.0f;
            tiles[1][line][column] = column < DEPTH ? second[source] : 0.0f;
        }
        __syncthreads();
#pragma unroll 4
        for (unsigned line = 0; line < min(TILE, end - base); line++) visit(base + line, tiles[0][line], tiles[1][line]);
    }
}

__device__ inline float score(const Arguments& given, float product, unsigned query, unsigned key) {
    return given.causal && key > query ? -INF : product * rsqrtf(DEPTH);
}

// A softmax that takes its scores one at a time.
struct Softmax {
    float peak = -INF, total = 0.0f, kept, weight;
    __device__ void add(float score) {
        float next = larger(score, peak);
        kept = expf(peak - next), weight = expf(score - next), peak = next;
        total = total * kept + weight;
    }
    __device__ float share() const { return total > 0.0f ? 1.0f / total : total; }
};

__device__ inline unsigned visible_keys(const Arguments& given, const Side& keys) {
    return given.causal ? min(keys.length, (blockIdx.y + 1) * TILE) : keys.length;
}

KERNEL attend(const __grid_constant__ Arguments given) {
    Side queries(given, 0), keys(given, 1);
    if (blockIdx.y * TILE >= queries.length) return;
    Vector query(given.queries, queries), sum;
    Softmax softmax;
    each_step(keys, 0, visible_keys(given, keys), given.keys, given.values, [&](unsigned step, float* key, float* value) {
        softmax.add(score(given, query.dot(key), own_step(), step));
        sum.blend(softmax.kept, softmax.weight, value);
    });
    sum.store(given.results[0], queries, softmax.share());
}

KERNEL of_queries(const __grid_constant__ Arguments given) {
    Side queries(given, 0), keys(given, 1);
    if (blockIdx.y * TILE >= queries.length) return;
    Vector query(given.queries, queries), upstream(given.upstream, queries), weighted, plain;
    Softmax softmax;
    float mean = 0.0f;
    each_step(keys, 0, visible_keys(given, keys), given.keys, given.values, [&](unsigned step, float* key, float* value) {
        softmax.add(score(given, query.dot(key), own_step(), step));
        float of_weight = softmax.weight * upstream.dot(value);
        mean = mean * softmax.kept + of_weight;
        weighted.blend(softmax.kept, of_weight, key);
        plain.blend(softmax.kept, softmax.weight, key);
    });
    mean *= softmax.share();
#pragma unroll
    for (int i = 0; i < PART; i++) weighted.part[i] -= mean * plain.part[i];
    weighted.store(given.results[0], queries, softmax.share() * rsqrtf(DEPTH));
    if (own_step() < queries.length)
        given.summaries[queries.head(own_step())] = make_float2(softmax.peak + logf(softmax.total), mean);
}

KERNEL of_keys_and_values(const __grid_constant__ Arguments given) {
    Side queries(given, 0), keys(given, 1);
    if (blockIdx.y * TILE >= keys.length) return;
    Vector key(given.keys, keys), value(given.values, keys), of_key, of_value;
    unsigned first = given.causal ? blockIdx.y * TILE : 0;
    each_step(queries, first, queries.length, given.queries, given.upstream, [&](unsigned step, float* query, float* up) {
        float2 summary = __ldg(given.summaries + queries.head(step));
        float weight = expf(score(given, key.dot(query), step, own_step()) - summary.x);
        of_value.blend(1.0f, weight, up);
        of_key.blend(1.0f, weight * (value.dot(up) - summary.y), query);
    });
    of_key.store(given.results[1], keys, rsqrtf(DEPTH));
    of_value.store(given.results[2], keys, 1.0f);
}
