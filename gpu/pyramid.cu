// The image pyramid: each image is a fixed-point resize of an earlier one, down the columns and then along
// the rows. Along either axis, output = first + Σ weight · (first − other).
//
//   frame     uint8 (height, width, 3)
//   pixels    int16 with PIXEL_BITS fraction bits; channel c of (y, x) is at start + (3·y + c)·stride + x
//   progress  zeros: the next tile, then the finished tiles of each image
//
// A block makes one tile of one image, and a thread a few pixels of a column. Tiles are claimed in the order of
// their images, so a block only ever waits for blocks that are already running, and one launch makes them all.
#include "common.cuh"

constexpr int PYRAMID_TILE = 32;
constexpr int PYRAMID_THREADS = 256;

template <class Read>
__device__ int blend(const short *entry, int count, Read read) {
    int first = read(entry[0]), result = first;
    auto add = [&](int tap) { result += multiply_fraction(first - read(entry[0] + tap), entry[tap]); };
    add(1), add(2);  // every axis has these, so their loads need not wait for a loop
#pragma unroll 1
    for (int tap = 3; tap < count; tap++) add(tap);
    return result;
}

template <class Read>
__device__ void resize_tile(const Image &image, const Tile &tile, const short *taps, short *pixels, Read read) {
    int x = tile.x + threadIdx.x % PYRAMID_TILE, bottom = min(tile.y + PYRAMID_TILE, image.height);
    if (x >= image.width) return;
    const short *across = taps + image.x_start + x * image.x_taps;
    for (int y = tile.y + threadIdx.x / PYRAMID_TILE; y < bottom; y += PYRAMID_THREADS / PYRAMID_TILE) {
        const short *down = taps + image.y_start + y * image.y_taps;
        auto blended = [&](int channel) {
            return blend(across, image.x_taps, [&](int column) {
                return blend(down, image.y_taps, [&](int row) { return read(row, column, channel); });
            });
        };
        const int blue = blended(0), green = blended(1), red = blended(2);
        short *out = pixels + image.start + 3 * y * image.stride + x;
        out[0] = blue, out[image.stride] = green, out[2 * image.stride] = red;
    }
}

extern "C" __global__ void __launch_bounds__(PYRAMID_THREADS, 4)
pyramid(const Tile *__restrict__ tiles, const Image *__restrict__ images, const short *__restrict__ taps,
        short *pixels, int *progress, int frame_width, const unsigned char *__restrict__ frame) {
    __shared__ int claimed;
    int *finished = progress + 1;
    if (threadIdx.x == 0) {
        claimed = atomicAdd(progress, 1);
        if (int source = images[tiles[claimed].level].source; source >= 0) {
            int down = (images[source].height + PYRAMID_TILE - 1) / PYRAMID_TILE;
            int across = (images[source].width + PYRAMID_TILE - 1) / PYRAMID_TILE;
            while (atomicAdd(finished + source, 0) < down * across) __nanosleep(500);
            __threadfence();
        }
    }
    __syncthreads();

    const Tile tile = tiles[claimed];
    const Image image = images[tile.level];
    if (image.source < 0) {
        resize_tile(image, tile, taps, pixels, [&](int y, int x, int channel) {
            return frame[3 * (y * frame_width + x) + channel] << PIXEL_BITS;
        });
    } else {
        const Image source = images[image.source];
        resize_tile(image, tile, taps, pixels, [&](int y, int x, int channel) -> int {
            return pixels[source.start + (3 * y + channel) * source.stride + x];
        });
    }
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(finished + tile.level, 1);
}
