// The features of coarse-to-fine: channel c = round(Σ input · weight · scales[c] + offsets[c]), held to 0..127.
//
//   fine    (cells, 32): projects a root-level cell, followed by the mean of the four part-level cells under it
//   coarse  (cells, coarse_channels): projects 2×2 fine cells
//   a projector is weights (words of the input, channels) of four int8 each, then scales and offsets (channels,)
//
// A block takes TILE² fine cells, one a thread, and then the coarse cells over them, four channels a thread.
#include "common.cuh"

constexpr int CELL_WORDS = CHANNELS / 4;
constexpr int PROJECTION_THREADS = TILE * TILE;

// The four channels from `channel`, as one word.
template <int WORDS, class Input>
__device__ int project_word(const int *__restrict__ projector, int channels, int channel, Input input) {
    int sums[4] = {}, packed = 0;
#pragma unroll
    for (int word = 0; word < WORDS; word++) {
        const int4 weights = *reinterpret_cast<const int4 *>(projector + word * channels + channel);
        const int each[] = {weights.x, weights.y, weights.z, weights.w};
#pragma unroll
        for (int i = 0; i < 4; i++) sums[i] = __dp4a(input(word), each[i], sums[i]);
    }
    const float *scales = reinterpret_cast<const float *>(projector + WORDS * channels) + channel;
#pragma unroll
    for (int i = 0; i < 4; i++)
        packed |= min(max(__float2int_rn(float(sums[i]) * scales[i] + scales[channels + i]), 0), 127) << 8 * i;
    return packed;
}

// (a + b + 1) >> 1 in each byte. Features have 7 bits, so nothing carries.
__device__ inline unsigned mean(unsigned a, unsigned b) { return (a + b + 0x01010101) >> 1 & 0x7f7f7f7f; }

extern "C" __global__ void __launch_bounds__(PROJECTION_THREADS, 2)
project(const Tile *__restrict__ tiles, const Map *__restrict__ maps, const int *__restrict__ features, int octave,
        const int *__restrict__ to_fine, const Map *__restrict__ fine_maps, int *__restrict__ fine,
        const int *__restrict__ to_coarse, int coarse_channels, const Map *__restrict__ coarse_maps,
        int *__restrict__ coarse) {
    __shared__ int cells[TILE][TILE][CELL_WORDS + 1];
    const Tile tile = tiles[blockIdx.x];
    const int row = threadIdx.x / TILE, column = threadIdx.x % TILE, y = tile.y + row, x = tile.x + column;
    const int *root = features + CELL_WORDS * maps[tile.level].nearest(y, x);
    auto under = [&](int i, int word) {
        return features[CELL_WORDS * maps[tile.level - octave].nearest(2 * y + i / 2, 2 * x + i % 2) + word];
    };

    int joined[2 * CELL_WORDS];
#pragma unroll
    for (int word = 0; word < CELL_WORDS; word++) {
        joined[word] = root[word];
        joined[CELL_WORDS + word] = mean(mean(under(0, word), under(1, word)), mean(under(2, word), under(3, word)));
    }
    int *out = fine + CELL_WORDS * fine_maps[tile.level].at(y, x);
#pragma unroll 1
    for (int word = 0; word < CELL_WORDS; word++)
        out[word] = cells[row][column][word] =
            project_word<2 * CELL_WORDS>(to_fine, CHANNELS, 4 * word, [&](int i) { return joined[i]; });
    __syncthreads();

    const int words = coarse_channels / 4;
    for (int item = threadIdx.x; item < TILE * TILE / 4 * words; item += PROJECTION_THREADS) {
        const int down = item / words / (TILE / 2), across = item / words % (TILE / 2), word = item % words;
        auto input = [&](int i) {
            return cells[2 * down + i / (2 * CELL_WORDS)][2 * across + i / CELL_WORDS % 2][i % CELL_WORDS];
        };
        coarse[words * coarse_maps[tile.level].at(tile.y / 2 + down, tile.x / 2 + across) + word] =
            project_word<4 * CELL_WORDS>(to_coarse, coarse_channels, 4 * word, input);
    }
}
