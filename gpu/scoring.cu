// The candidate list: every window whose score + bias exceeds its component's threshold. With `peaks`, a window
// must also beat the four neighbours before it, and match the four after it. With `coarse`, the windows are the
// hypotheses of coarse-to-fine.
//
//   scores  int16 (components, plane_size), by `maps`
//   bias    (components, 2): on the first octave of root levels, and on the others
//   keys    has room for every window, so nothing is lost here; selection.cu then keeps the best
//
// A block takes TILE² positions (blockIdx.x) of 128 components (blockIdx.y), and a thread one position of 32.
// The block gathers its hits as bit masks. Then one thread takes the list's lock, once, to claim room for all.
#include "common.cuh"

constexpr int SCORING_THREADS = 1024;
constexpr int SCORING_COMPONENTS = 32 * SCORING_THREADS / (TILE * TILE);

struct List { int count, lock; };

__device__ inline int claim_room(List *list, int hits) {
    volatile int &count = list->count;
    while (atomicCAS(&list->lock, 0, 1) != 0) __nanosleep(100);
    __threadfence();
    int start = count;
    count = start + hits;
    __threadfence();
    atomicExch(&list->lock, 0);
    return start;
}

__device__ inline bool is_peak(const short *score, int stride, const Windows &windows, int y, int x) {
    bool peak = true;
#pragma unroll
    for (int i = 0; i < 9; i++) {
        int dy = i / 3 - 1, dx = i % 3 - 1;
        if (i != 4 && windows.hold(y + dy, x + dx)) peak &= *score >= score[dy * stride + dx] + (i < 4);
    }
    return peak;
}

extern "C" __global__ void __launch_bounds__(SCORING_THREADS)
find_candidates(const Tile *__restrict__ tiles, const Level *__restrict__ levels, int octave,
                const Component *__restrict__ components, int component_count, const int *__restrict__ bias,
                const int *__restrict__ thresholds, int peaks, int coarse, const Map *__restrict__ maps, int plane_size,
                const short *__restrict__ scores, List *list, Key *__restrict__ keys) {
    __shared__ int block_hits, block_start;
    const Tile tile = tiles[blockIdx.x];
    const Map map = maps[tile.level];
    const Level part_level = levels[tile.level - octave];
    const int y = tile.y + threadIdx.x / TILE % TILE, x = tile.x + threadIdx.x % TILE;
    const int first = blockIdx.y * SCORING_COMPONENTS + threadIdx.x / (TILE * TILE) * 32;
    const int own = min(32, component_count - first);
    auto score = [&](int i) { return scores + size_t(first + i) * plane_size + map.at(y, x); };
    auto biased = [&](int i) { return *score(i) + bias[2 * (first + i) + (tile.level >= 2 * octave)]; };
    if (threadIdx.x == 0) block_hits = 0;
    __syncthreads();

    unsigned hits = 0;
#pragma unroll 8
    for (int i = 0; i < own; i++) hits |= unsigned(biased(i) > thresholds[first + i]) << i;
    for (unsigned left = hits; left; left &= left - 1) {
        const int i = __ffs(left) - 1;
        Windows windows(components[first + i], part_level);
        if (coarse) windows.coarsen();
        if (!windows.hold(y, x) || (peaks && !is_peak(score(i), map.stride, windows, y, x))) hits ^= 1u << i;
    }
    int at = hits ? atomicAdd(&block_hits, __popc(hits)) : 0;
    __syncthreads();
    if (threadIdx.x == 0 && block_hits) block_start = claim_room(list, block_hits);
    __syncthreads();
    for (; hits; hits &= hits - 1) {
        const int i = __ffs(hits) - 1;
        keys[block_start + at++] = Window{tile.level, first + i, y, x}.key(biased(i));
    }
}
