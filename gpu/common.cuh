// What the stages share. The tables' structs are the records of the same names in pipeline/ and cuda/.
//
// Every stage gives the CPU engine's very integers. That rests on floating-point steps being taken in the
// same order, and on -fmad=false.
#pragma once

constexpr int CHANNELS = 32;
constexpr int PART = 6;
constexpr int REACH = 4;
constexpr int MOVES = 2 * REACH + 1;
constexpr int PIXEL_BITS = 7;
constexpr int MAX_RESPONSE = 16383;
constexpr int SCORE_SHIFT = 44;
constexpr int POSITION_OFFSET = 64;
constexpr int TILE = 16;  // positions along the side of a block's tile

struct Image { int source, height, width, start, stride, y_start, y_taps, x_start, x_taps; };
struct Level { int image, cell, rows, columns; };
struct Component { int class_index, rows, columns, low_y, low_x, slack_y, slack_x; };
struct Filter { int start, rows, columns, words; float scale; };

// A block's share of the pyramid: its level (or image) and its first position.
struct Tile { int level, y, x; };

// Where a level's cells, or a filter's responses, lie in a buffer. `bottom` and `right` are exclusive.
struct Map {
    int top, left, bottom, right, origin, stride;

    __device__ int at(int y, int x) const { return origin + y * stride + x; }

    // A map's border lies wholly outside the image and so stands for all that is beyond it: none needs padding.
    __device__ int nearest(int y, int x) const {
        return at(min(max(y, top), bottom - 1), min(max(x, left), right - 1));
    }
};

// The positions at which a component's root may lie, given the level of its parts.
struct Windows {
    int top, left, bottom, right;  // inclusive

    __device__ Windows(const Component &component, const Level &part_level)
        : top(component.low_y), left(component.low_x), bottom((part_level.rows + component.slack_y) >> 1),
          right((part_level.columns + component.slack_x) >> 1) {}

    // The fewest coarse hypotheses whose neighbourhoods hold all these windows.
    __device__ void coarsen() {
        top = (top + 1) >> 1, left = (left + 1) >> 1, bottom = (bottom - 1) >> 1, right = (right - 1) >> 1;
    }

    __device__ bool hold(int y, int x) const { return y >= top && y <= bottom && x >= left && x <= right; }
};

// A scored window: score (20 bits), level (8), component (12), y (12), x (12). Keys are unique.
typedef long long Key;

struct Window {
    int level, component, y, x;

    __device__ Key key(int score) const {
        Key place = Key(level) << 36 | Key(component) << 24 | (y + POSITION_OFFSET) << 12 | (x + POSITION_OFFSET);
        return score * (Key(1) << SCORE_SHIFT) | place;
    }
};

__device__ inline Window window_of(Key key) {
    int y = key >> 12 & 4095, x = key & 4095;
    return {int(key >> 36 & 255), int(key >> 24 & 4095), y - POSITION_OFFSET, x - POSITION_OFFSET};
}

__device__ inline int multiply_fraction(int value, int q15) { return (value * q15 + (1 << 14)) >> 15; }

__device__ inline int response(int sum, float scale) {
    return min(max(__float2int_rn(float(sum) * scale), -MAX_RESPONSE), MAX_RESPONSE);
}

__device__ inline int dot(int4 a, int4 b, int sum) {
    return __dp4a(a.w, b.w, __dp4a(a.z, b.z, __dp4a(a.y, b.y, __dp4a(a.x, b.x, sum))));
}

__device__ inline int warp_sum(int value) {
    for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

// A warp's response to one filter, whose top-left cell is (y, x).
__device__ inline int response_at(const int4 *__restrict__ cells, const Map &map, int y, int x,
                                  const Filter &filter, const int4 *__restrict__ weights) {
    int sum = 0, length = 2 * filter.columns;
    for (int i = threadIdx.x % 32; i < filter.rows * length; i += 32) {
        int row = i / length, along = i % length;
        sum = dot(cells[2 * map.nearest(y + row, x + along / 2) + along % 2],
                  weights[(filter.start + row * filter.words) / 4 + along], sum);
    }
    return response(warp_sum(sum), filter.scale);
}

// As many bytes as the launch asked for.
extern __shared__ __align__(128) unsigned char dynamic_shared[];
