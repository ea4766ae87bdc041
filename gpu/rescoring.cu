// The exact score of single windows, and where their parts lie.
//
//   features  (cells, 32) of 7 bits, by `maps`;  roots, parts and their weights: as in pipeline/bank.py
//   results   the count, as 8 bytes; then for each window its key and a byte for each part, (dx + 4)·16 + dy + 4,
//             padded to `record` bytes. Of equally good moves the largest code wins.
//
// A block takes a window at a time, and a warp one of its filters. For a part, the cells that it can reach are
// in shared memory, and a lane slides the filter down three rows of moves in one column, on __dp4a.
#include "common.cuh"

constexpr int RESCORING_WARPS = 4;
constexpr int PATCH = PART + MOVES - 1;
constexpr int SLIDE = 3;

struct Reachable {
    int4 cells[2][PATCH][PATCH + 5];  // by half of the channels; the pitch keeps a quarter warp on distinct banks
    int4 weights[PART][2 * PART];
};

// score·256 + move, for a part whose moves start at (top, left).
__device__ inline int place_part(Reachable &shared, const int4 *__restrict__ features, const Map &map, int top,
                                 int left, const Filter &filter, const int4 *__restrict__ weights,
                                 const short *__restrict__ costs) {
    const int lane = threadIdx.x % 32;
    for (int i = lane; i < 2 * PATCH * PATCH; i += 32) {
        int row = i / 2 / PATCH, column = i / 2 % PATCH;
        shared.cells[i % 2][row][column] = features[2 * map.nearest(top + row, left + column) + i % 2];
    }
    for (int i = lane; i < 2 * PART * PART; i += 32)
        shared.weights[i / (2 * PART)][i % (2 * PART)] = weights[filter.start / 4 + i];
    __syncwarp();

    int best = -(1 << 30);
    if (const int dx = lane % MOVES, dy = lane / MOVES * SLIDE; dy < MOVES) {
        int sums[SLIDE] = {};
#pragma unroll 2
        for (int along = 0; along < 2 * PART; along++) {
            int4 column[PART + SLIDE - 1];
#pragma unroll
            for (int row = 0; row < PART + SLIDE - 1; row++)
                column[row] = shared.cells[along % 2][dy + row][dx + along / 2];
#pragma unroll
            for (int row = 0; row < PART; row++)
#pragma unroll
                for (int i = 0; i < SLIDE; i++) sums[i] = dot(column[row + i], shared.weights[row][along], sums[i]);
        }
#pragma unroll
        for (int i = 0; i < SLIDE; i++) {
            const int score = response(sums[i], filter.scale) - costs[dx] - costs[16 + dy + i];
            best = max(best, score * 256 + 16 * dx + dy + i);
        }
    }
    for (int distance = 16; distance; distance /= 2) best = max(best, __shfl_xor_sync(~0u, best, distance));
    __syncwarp();
    return best;
}

extern "C" __global__ void __launch_bounds__(32 * RESCORING_WARPS)
rescore(const Key *__restrict__ keys, const int *__restrict__ count, const Map *__restrict__ maps,
        const int4 *__restrict__ features, int octave, const int *__restrict__ bias, const Filter *__restrict__ roots,
        const int4 *__restrict__ root_weights, int part_count, const Filter *__restrict__ parts,
        const int4 *__restrict__ part_weights, const int2 *__restrict__ anchors, const short *__restrict__ costs,
        int replace_scores, int record, unsigned char *__restrict__ results) {
    __shared__ Reachable reachable[RESCORING_WARPS];
    __shared__ int shares[RESCORING_WARPS];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    if (blockIdx.x == 0 && threadIdx.x == 0) *reinterpret_cast<long long *>(results) = *count;

    for (int index = blockIdx.x; index < *count; index += gridDim.x) {
        const Window window = window_of(keys[index]);
        unsigned char *out = results + 8 + size_t(index) * record;
        const Filter &root = roots[window.component];
        int share = warp ? 0 : response_at(features, maps[window.level], window.y, window.x, root, root_weights);
        for (int slot = warp; slot < part_count; slot += RESCORING_WARPS) {
            const int part = window.component * part_count + slot;
            const int top = 2 * window.y + anchors[part].y - REACH, left = 2 * window.x + anchors[part].x - REACH;
            const int best = place_part(reachable[warp], features, maps[window.level - octave], top, left, parts[part],
                                        part_weights, costs + 32 * part);
            share += best >> 8;
            if (lane == 0) out[8 + slot] = best & 255;
        }
        if (lane == 0) shares[warp] = share;
        __syncthreads();
        if (threadIdx.x == 0) {
            int score = bias[2 * window.component + (window.level >= 2 * octave)];
            for (int each : shares) score += each;
            *reinterpret_cast<Key *>(out) = replace_scores ? window.key(score) : keys[index];
        }
        __syncthreads();
    }
}
