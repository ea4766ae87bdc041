// Part responses as sparse sums of the sparselets' responses:
// part[y, x] = Σ over pieces (i, j) and their active atoms of
//              (basis[atom, y + i·side, x + j·side] · fraction + 2¹⁴) >> 15.
//
//   basis, responses  int16 (atoms or parts, plane_size), both by `maps`
//   terms             (parts, pieces, active): fraction · 2¹⁶ + atom
//
// A block holds all atoms' responses around one tile in shared memory, and makes PARTS_PER_BLOCK parts of them
// (blockIdx.y). A tile is `width` columns of rows that lie `side` apart, so that the pieces of a part share rows.
// A thread takes one column of one part, and a column is one 16-byte load.
#include "common.cuh"

constexpr int RECONSTRUCTION_THREADS = 256;
constexpr int PARTS_PER_BLOCK = 256;
constexpr int COLUMN = 8;

// One column of one part. `columns` starts at that column of the first atom.
template <int SIDE>
__device__ void reconstruct_column(const int4 *columns, int pitch, const int *__restrict__ terms, int active, int rows,
                                   short *__restrict__ out, int stride) {
    constexpr int ACROSS = PART / SIDE, ROWS = COLUMN + 1 - ACROSS;
    int sums[ROWS] = {};
#pragma unroll
    for (int i = 0; i < ACROSS; i++) {
#pragma unroll 1
        for (int j = 0; j < ACROSS; j++) {
#pragma unroll 4
            for (int k = 0; k < active; k++) {
                const int term = *terms++;
                const int4 column = columns[(term & 0xffff) * pitch + j * SIDE];
                const int pairs[] = {column.x, column.y, column.z, column.w};
#pragma unroll
                for (int row = 0; row < ROWS; row++) {
                    // The shifts keep the integer unit busy, so the multiplier extracts the low halves.
                    const int pair = pairs[(row + i) / 2], value = (row + i) % 2 ? pair >> 16 : __dp2a_lo(pair, 1, 0);
                    sums[row] += multiply_fraction(value, term >> 16);
                }
            }
        }
    }
#pragma unroll
    for (int row = 0; row < ROWS; row++)
        if (row * SIDE < rows) out[row * SIDE * stride] = sums[row];
}

extern "C" __global__ void __launch_bounds__(RECONSTRUCTION_THREADS, 4)
reconstruct(const Tile *__restrict__ tiles, const Map *__restrict__ maps, int plane_size,
            const short *__restrict__ basis, int atoms, int side, const int *__restrict__ terms, int active,
            int parts, int width, short *__restrict__ responses) {
    int4 *columns = reinterpret_cast<int4 *>(dynamic_shared);  // (atoms, pitch)
    const Tile tile = tiles[blockIdx.x];
    const Map map = maps[tile.level];
    const int across = PART / side, pitch = width + PART - side;

    for (int i = threadIdx.x; i < atoms * pitch; i += RECONSTRUCTION_THREADS) {
        const short *plane = basis + size_t(i / pitch) * plane_size;
        auto read = [&](int row) { return plane[map.nearest(tile.y + row * side, tile.x + i % pitch)]; };
        auto pair = [&](int row) { return (read(row) & 0xffff) | read(row + 1) * 0x10000; };
        columns[i] = {pair(0), pair(2), pair(4), pair(6)};
    }
    __syncthreads();

    const int x = threadIdx.x % width, first = blockIdx.y * PARTS_PER_BLOCK, end = min(first + PARTS_PER_BLOCK, parts);
    for (int part = first + threadIdx.x / width; part < end; part += RECONSTRUCTION_THREADS / width) {
        auto with = [&](auto make) {
            short *out = responses + size_t(part) * plane_size + map.at(tile.y, tile.x + x);
            make(columns + x, pitch, terms + part * across * across * active, active, map.bottom - tile.y, out,
                 map.stride);
        };
        if (side == 3) with(reconstruct_column<3>);
        else if (side == 6) with(reconstruct_column<6>);
        else if (side == 2) with(reconstruct_column<2>);
        else with(reconstruct_column<1>);
    }
}
