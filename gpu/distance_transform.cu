// The bounded distance transform, only where a root can use it, added to the root's response:
// score[y, x] += Σ over parts of max over |dx|, |dy| ≤ REACH of
//                response[2y + ay + dy, 2x + ax + dx] − cost[dx] − cost[dy].
//
//   responses  int16 (components · parts, part_plane_size), by `part_maps`
//   scores     int16 (components, plane_size), by `maps`
//   anchors    (components, parts) of x, y;  costs  int16 (components, parts, 2, 16), along x and along y
//
// A block takes TILE² windows (blockIdx.x) of one component (blockIdx.y). First a thread runs down one column of
// one part's responses, in registers; then, from shared memory, along the rows for one window.
#include "common.cuh"

constexpr int SPAN = 2 * TILE + MOVES - 1;  // the columns that a tile reaches, made even
constexpr int PARTS_AT_ONCE = 8;
constexpr int TRANSFORM_THREADS = PARTS_AT_ONCE * SPAN;

extern "C" __global__ void __launch_bounds__(TRANSFORM_THREADS, 3)
distance_transform(const Tile *__restrict__ tiles, const Level *__restrict__ levels, int octave,
                   const Component *__restrict__ components, int parts, const int2 *__restrict__ anchors,
                   const short *__restrict__ costs, const Map *__restrict__ part_maps, int part_plane_size,
                   const short *__restrict__ responses, const Map *__restrict__ maps, int plane_size,
                   short *__restrict__ scores) {
    __shared__ __align__(16) short best_rows[PARTS_AT_ONCE][TILE][SPAN];
    __shared__ __align__(16) int costs_x[PARTS_AT_ONCE][12];
    const Tile tile = tiles[blockIdx.x];
    const Windows windows(components[blockIdx.y], levels[tile.level - octave]);
    if (tile.y > windows.bottom || tile.x > windows.right) return;
    const Map part_map = part_maps[tile.level - octave];
    const int slot = threadIdx.x / SPAN, column = threadIdx.x % SPAN;
    const int y = threadIdx.x / TILE, x = threadIdx.x % TILE;
    const bool has_window = y < TILE && windows.hold(tile.y + y, tile.x + x);

    int sum = 0;
#pragma unroll 1
    for (int first = 0; first < parts; first += PARTS_AT_ONCE) {
        if (first + slot < parts) {
            const int part = blockIdx.y * parts + first + slot;
            const int top = 2 * tile.y + anchors[part].y - REACH, left = 2 * tile.x + anchors[part].x - REACH;
            const short *at = responses + size_t(part) * part_plane_size + part_map.nearest(top, left + column);
            int values[SPAN - 1], costs_y[MOVES];
#pragma unroll
            for (int row = 0; row < SPAN - 1; row++) {
                values[row] = *at;
                if (unsigned(top + row - part_map.top) < unsigned(part_map.bottom - 1 - part_map.top))
                    at += part_map.stride;
            }
#pragma unroll
            for (int move = 0; move < MOVES; move++) costs_y[move] = costs[32 * part + 16 + move];
            if (column < MOVES) costs_x[slot][column] = costs[32 * part + column];
#pragma unroll
            for (int row = 0; row < TILE; row++) {
                int best = values[2 * row] - costs_y[0];
#pragma unroll
                for (int move = 1; move < MOVES; move++) best = max(best, values[2 * row + move] - costs_y[move]);
                best_rows[slot][row][column] = best;
            }
        }
        __syncthreads();
#pragma unroll 1
        for (int each = 0; has_window && each < min(PARTS_AT_ONCE, parts - first); each++) {
            int best = best_rows[each][y][2 * x] - costs_x[each][0];
#pragma unroll
            for (int move = 1; move < MOVES; move++)
                best = max(best, best_rows[each][y][2 * x + move] - costs_x[each][move]);
            sum += best;
        }
        __syncthreads();
    }
    if (has_window) scores[size_t(blockIdx.y) * plane_size + maps[tile.level].at(tile.y + y, tile.x + x)] += sum;
}
