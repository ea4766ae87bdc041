// nvcuda::wmma for 8-bit integers. Which lane holds which element is unspecified, so no element is exposed:
// lane 0 holds whole matrices, and the other lanes only have to make the same calls.
#pragma once
#include "device.h"

namespace nvcuda::wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
    static_assert(M == 16 && N == 16 && K == 16);
    static_assert(std::is_same_v<T, std::conditional_t<std::is_same_v<Use, accumulator>, int, signed char>>);
    int whole[16][16];
};
using Sums = fragment<accumulator, 16, 16, 16, int>;

#define UNCHECKED __attribute__((no_sanitize("undefined"), noinline, optimize("O3")))

inline bool works_on(const void *address, size_t stride_bytes) {
    if (uintptr_t(address) % 32) thread::fault("a wmma pointer that is not 256-bit aligned");
    if (stride_bytes % 16) thread::fault("a wmma stride that is no multiple of 16 bytes");
    thread::warp_uniform(uintptr_t(address) + stride_bytes);
    return thread::lane() == 0;
}

inline void fill_fragment(Sums &sums, int value) {
    if (works_on(nullptr, 0)) std::fill_n(&sums.whole[0][0], 256, value);
}

template <class Use, class Layout>
UNCHECKED void load_matrix_sync(fragment<Use, 16, 16, 16, signed char, Layout> &matrix, const signed char *from,
                                unsigned stride) {
    if (!works_on(from, stride)) return;
    for (int i = 0; i < 16; i++)
        for (int j = 0; j < 16; j++)
            (std::is_same_v<Layout, row_major> ? matrix.whole[i][j] : matrix.whole[j][i]) = from[i * stride + j];
}

UNCHECKED inline void store_matrix_sync(int *to, const Sums &sums, unsigned stride, layout_t layout) {
    if (!works_on(to, stride * sizeof(int))) return;
    for (int i = 0; i < 16; i++)
        for (int j = 0; j < 16; j++) to[i * stride + j] = layout == mem_row_major ? sums.whole[i][j] : sums.whole[j][i];
}

template <class LayoutA, class LayoutB>
UNCHECKED void mma_sync(Sums &out, const fragment<matrix_a, 16, 16, 16, signed char, LayoutA> &a,
                        const fragment<matrix_b, 16, 16, 16, signed char, LayoutB> &b, const Sums &in) {
    if (!works_on(nullptr, 16)) return;
    typedef int Row __attribute__((vector_size(64), aligned(4), may_alias));
    for (int i = 0; i < 16; i++) {
        Row sum = *(const Row *)in.whole[i];
        for (int k = 0; k < 16; k++) sum += a.whole[i][k] * *(const Row *)b.whole[k];
        *(Row *)out.whole[i] = sum;
    }
}
}  // namespace nvcuda::wmma
