// Roots, parts, the sparselet basis and the proposal filters, on tensor cores:
// response[filter, y, x] = clamp(round(scale · Σ weight[r, c, channel] · cell[y + r, x + c, channel])).
//
//   cells      (cells, slices, 16 channels) of 7 bits, by `cell_maps`
//   weights    int8 (slices, rows, columns, GROUP filters, 16 channels) for each group, then one tap of slack
//   members    (groups, GROUP): each filter's scale and its plane of the responses, or −1
//   responses  int16 (planes, plane_size), by `maps`, in which every tile's rows are 32-byte aligned
//
// A block takes TILE² positions (blockIdx.x) and one group of filters (blockIdx.y), padded to one shape. A warp
// keeps 4 rows of positions × 64 filters in registers, and one tap of one slice is a 16-deep matrix product.
#include <mma.h>

#include "common.cuh"

constexpr int GROUP = 64;
constexpr int CONVOLUTION_THREADS = 128;
constexpr int WARP_ROWS = TILE / (CONVOLUTION_THREADS / 32);

struct Group { int start, rows, columns; };  // `start` counts taps
struct Member { int plane; float scale; };

extern "C" __global__ void __launch_bounds__(CONVOLUTION_THREADS, 2)
convolve(const Tile *__restrict__ tiles, const Map *__restrict__ cell_maps, const int4 *__restrict__ cells, int slices,
         const Group *__restrict__ groups, const Member *__restrict__ members, const signed char *__restrict__ weights,
         const Map *__restrict__ maps, int plane_size, short *__restrict__ responses) {
    using namespace nvcuda::wmma;
    constexpr int FRAGMENTS = GROUP / 16, STAGING_PITCH = 20;
    __shared__ __align__(32) int staging[CONVOLUTION_THREADS / 32][16 * STAGING_PITCH];
    const Tile tile = tiles[blockIdx.x];
    const Map cell_map = cell_maps[tile.level];
    const Group group = groups[blockIdx.y];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;

    // wmma reads only from 32-byte boundaries, and a slice of a cell has 16 bytes. So the patch of cells is held
    // twice: once for even offsets along x, and once, shifted by a cell, for odd ones.
    const int pitch = (TILE + group.columns) / 2 * 2, patch_size = (TILE + group.rows - 1) * pitch;
    int4 *patch = reinterpret_cast<int4 *>(dynamic_shared);

    fragment<accumulator, 16, 16, 16, int> sums[WARP_ROWS][FRAGMENTS];
    fragment<matrix_a, 16, 16, 16, signed char, row_major> filters[FRAGMENTS], upcoming[FRAGMENTS];
    const signed char *tap = weights + size_t(group.start) * GROUP * 16;
#pragma unroll
    for (int f = 0; f < FRAGMENTS; f++) {
        load_matrix_sync(upcoming[f], tap + 256 * f, 16);
#pragma unroll
        for (int row = 0; row < WARP_ROWS; row++) fill_fragment(sums[row][f], 0);
    }

    for (int slice = 0; slice < slices; slice++) {
        __syncthreads();
        for (int i = threadIdx.x; i < patch_size; i += CONVOLUTION_THREADS)
            patch[i] = patch[patch_size + 1 + i] =
                cells[slices * cell_map.nearest(tile.y + i / pitch, tile.x + i % pitch) + slice];
        __syncthreads();
        for (int r = 0; r < group.rows; r++) {
            for (int c = 0; c < group.columns; c++) {
                // The next tap's weights are on their way while this one is multiplied.
                tap += GROUP * 16;
#pragma unroll
                for (int f = 0; f < FRAGMENTS; f++) {
                    filters[f] = upcoming[f];
                    load_matrix_sync(upcoming[f], tap + 256 * f, 16);
                }
                const int4 *first = patch + c % 2 * (patch_size + 1) + (warp * WARP_ROWS + r) * pitch + c;
#pragma unroll
                for (int row = 0; row < WARP_ROWS; row++) {
                    fragment<matrix_b, 16, 16, 16, signed char, col_major> positions;
                    load_matrix_sync(positions, reinterpret_cast<const signed char *>(first + row * pitch), 16);
#pragma unroll
                    for (int f = 0; f < FRAGMENTS; f++) mma_sync(sums[row][f], filters[f], positions, sums[row][f]);
                }
            }
        }
    }

    // Two lanes write one filter's row of the tile.
    const Map map = maps[tile.level];
    const int4 *own = reinterpret_cast<const int4 *>(staging[warp] + lane / 2 * STAGING_PITCH + lane % 2 * 8);
#pragma unroll
    for (int f = 0; f < FRAGMENTS; f++) {
        const Member member = members[blockIdx.y * GROUP + 16 * f + lane / 2];
        auto pair = [&](int low, int high) {
            return (response(low, member.scale) & 0xffff) | response(high, member.scale) * 0x10000;
        };
#pragma unroll
        for (int row = 0; row < WARP_ROWS; row++) {
            __syncwarp();
            store_matrix_sync(staging[warp], sums[row][f], STAGING_PITCH, mem_row_major);
            __syncwarp();
            const int4 a = own[0], b = own[1];
            if (member.plane < 0) continue;
            short *out = responses + size_t(member.plane) * plane_size +
                         map.at(tile.y + warp * WARP_ROWS + row, tile.x + lane % 2 * 8);
            *reinterpret_cast<int4 *>(out) = {pair(a.x, a.y), pair(a.z, a.w), pair(b.x, b.y), pair(b.z, b.w)};
        }
    }
}
