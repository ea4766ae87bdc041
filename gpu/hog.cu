// HOG features, as voc-release5 defines them. A vote is the integer round(length · weight · 2²² / cell²), so
// the order of the atomic additions does not matter.
//
//   pixels    as pyramid.cu leaves them
//   features  (cells, 32) of 7 bits, by `maps`; a border cell is 0 but for 127 in its last channel
//
// A block makes HOG_TILE² cells from histograms that reach one cell further, all in shared memory. A thread
// takes a pixel at a time while voting, and then one cell.
#include "common.cuh"

constexpr int HOG_TILE = 14;
constexpr int HOG_THREADS = 512;
constexpr int HOG_SIDE = HOG_TILE + 2;
constexpr int BINS = 18;
constexpr int VOTE_BITS = 22;

struct Gradient { float length; int bin; };

// The longest gradient among R, G and B, in that order.
__device__ inline Gradient gradient(const short *pixel, int stride) {
    float dx = 0, dy = 0, square = -1;
#pragma unroll
    for (int channel = 2; channel >= 0; channel--) {
        const short *at = pixel + channel * stride;
        float across = at[1] - at[-1], down = at[3 * stride] - at[-3 * stride];
        float other = across * across + down * down;
        if (other > square) dx = across, dy = down, square = other;
    }
    // The slopes that part the first quadrant's five directions, from sines and cosines of four decimals.
    float across = fabsf(dx), down = fabsf(dy);
    int turn = (down > across * float(603.0 / 3420)) + (down > across * float(1737.0 / 3008)) +
               (down > across * float(2660.0 / 2232)) + (down > across * float(3264.0 / 1188));
    int upper = dx > 0 ? (turn ? BINS - turn : 0) : 9 + turn;
    return {sqrtf(square), dy < 0 ? upper : dx < 0 ? 9 - turn : turn};
}

__device__ inline float4 clip(float value, float4 factors) {
    return {fminf(value * factors.x, 0.2f), fminf(value * factors.y, 0.2f), fminf(value * factors.z, 0.2f),
            fminf(value * factors.w, 0.2f)};
}

extern "C" __global__ void __launch_bounds__(HOG_THREADS)
hog(const Tile *__restrict__ tiles, const Image *__restrict__ images, const Level *__restrict__ levels,
    const Map *__restrict__ maps, const short *__restrict__ pixels, int4 *__restrict__ features) {
    __shared__ int votes[HOG_SIDE * HOG_SIDE][BINS + 1];  // an odd pitch spreads the cells over the banks
    __shared__ float energy[HOG_SIDE * HOG_SIDE];
    const Tile tile = tiles[blockIdx.x];
    const Level level = levels[tile.level];
    const Image image = images[level.image];
    const int cell = level.cell, cell_bits = __popc(cell - 1);

    for (int i = threadIdx.x; i < HOG_SIDE * HOG_SIDE * (BINS + 1); i += HOG_THREADS)
        votes[i / (BINS + 1)][i % (BINS + 1)] = 0;
    __syncthreads();

    const int top = max((tile.y - 1) * cell - cell / 2, 1), left = max((tile.x - 1) * cell - cell / 2, 1);
    const int height = min((tile.y + HOG_TILE + 1) * cell + cell / 2, level.rows * cell - 1) - top;
    const int width = min((tile.x + HOG_TILE + 1) * cell + cell / 2, level.columns * cell - 1) - left;
    const int gain = 1 << (VOTE_BITS - PIXEL_BITS - 2 - 4 * cell_bits);
    for (int i = threadIdx.x; i < height * width; i += HOG_THREADS) {
        int y = top + i / width, x = left + i % width;
        // The grid may end beyond the image, and there the last gradient repeats.
        int at = image.start + 3 * image.stride * min(y, image.height - 2) + min(x, image.width - 2);
        Gradient found = gradient(pixels + at, image.stride);
        int first_row = ((y + cell / 2) >> cell_bits) - tile.y, first_column = ((x + cell / 2) >> cell_bits) - tile.x;
        int lower = 2 * ((y + cell / 2) & (cell - 1)) + 1, right = 2 * ((x + cell / 2) & (cell - 1)) + 1;
#pragma unroll
        for (int corner = 0; corner < 4; corner++) {
            unsigned row = first_row + corner / 2, column = first_column + corner % 2;
            int weight = (corner / 2 ? lower : 2 * cell - lower) * (corner % 2 ? right : 2 * cell - right) * gain;
            if (row < HOG_SIDE && column < HOG_SIDE)
                atomicAdd(&votes[row * HOG_SIDE + column][found.bin], __float2int_rn(found.length * float(weight)));
        }
    }
    __syncthreads();

    const int own = threadIdx.x, row = own / HOG_SIDE, column = own % HOG_SIDE;
    auto histogram = [&](int bin) { return float(votes[own][bin]) * (float(cell * cell) / (1 << VOTE_BITS)); };
    if (row < HOG_SIDE) {
        float squares = 0;
        for (int k = 0; k < 9; k++) squares += (histogram(k) + histogram(k + 9)) * (histogram(k) + histogram(k + 9));
        energy[own] = squares;
    }
    __syncthreads();

    const int y = tile.y + row - 1, x = tile.x + column - 1;
    if (row < 1 || row > HOG_TILE || column < 1 || column > HOG_TILE || y >= level.rows || x >= level.columns) return;
    int words[CHANNELS / 4] = {};
    auto put = [&](int channel, float value) { words[channel / 4] |= __float2int_rn(value) << 8 * (channel % 4); };
    if (y == 0 || x == 0 || y == level.rows - 1 || x == level.columns - 1) {
        put(CHANNELS - 1, 127);
    } else {
        auto factor = [&](int at) {
            const float *block = energy + at;
            return 1 / sqrtf((block[0] + block[HOG_SIDE]) + (block[1] + block[HOG_SIDE + 1]) + 1e-4f);
        };
        auto orientation = [](float4 v) { return ((v.x + v.y) + (v.z + v.w)) * (0.5f * float(127 / 0.4)); };
        const float4 factors = {factor(own), factor(own - HOG_SIDE), factor(own - 1), factor(own - HOG_SIDE - 1)};
        float4 texture = {};
#pragma unroll
        for (int k = 0; k < 9; k++) {
            float4 one = clip(histogram(k), factors), opposite = clip(histogram(k + 9), factors);
            put(k, orientation(one));
            put(k + 9, orientation(opposite));
            put(k + 18, orientation(clip(histogram(k) + histogram(k + 9), factors)));
            texture.x += one.x + opposite.x, texture.y += one.y + opposite.y;
            texture.z += one.z + opposite.z, texture.w += one.w + opposite.w;
        }
        constexpr float TEXTURE_GAIN = 0.2357f * float(127 / 0.85);
        put(27, texture.x * TEXTURE_GAIN), put(28, texture.y * TEXTURE_GAIN);
        put(29, texture.z * TEXTURE_GAIN), put(30, texture.w * TEXTURE_GAIN);
    }
    int4 *out = features + 2 * maps[tile.level].at(y, x);
    out[0] = {words[0], words[1], words[2], words[3]};
    out[1] = {words[4], words[5], words[6], words[7]};
}
