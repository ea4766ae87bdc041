// The part of CUDA C++ that the kernels use, for g++, as the CUDA programming guide defines it.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "driver.h"

#define __global__
#define __device__
#define __shared__ thread_local
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __syncthreads() thread::block_barrier(__LINE__)

extern uint3 threadIdx, blockIdx, blockDim, gridDim;

struct alignas(8) int2 { int x, y; };
struct alignas(16) int4 { int x, y, z, w; };
struct alignas(16) float4 { float x, y, z, w; };

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
using std::abs;
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline void __nanosleep(unsigned) {}
inline int __float2int_rn(float value) { return int(std::nearbyint(value)); }

inline int __dp4a(int a, int b, int sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
    return sum;
}

inline int __dp2a_lo(int a, int b, int sum) { return sum + int16_t(a) * int8_t(b) + int16_t(a >> 16) * int8_t(b >> 8); }

inline void __threadfence() { thread::fence(); }
inline void __syncwarp(unsigned mask = ~0u) { thread::warp_exchange(mask, 0); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
    static_assert(std::is_integral_v<T>);
    return T(thread::warp_exchange(mask, uint64_t(value))[thread::lane() ^ distance]);
}

template <class T, class Update>
T atomically(T *address, Update update) {
    thread::before_atomic(address);
    T old = *address;
    *address = update(old);
    return old;
}

template <class T> using Same = typename std::common_type<T>::type;
template <class T>
T atomicAdd(T *address, Same<T> value) {
    return atomically(address, [=](T old) { return old + value; });
}

inline int atomicCAS(int *address, int expected, int value) {
    int old = atomically(address, [=](int old) { return old == expected ? value : old; });
    if (old == expected) thread::acquired(address);
    controls.contended += old != expected;
    return old;
}

inline int atomicExch(int *address, int value) {
    int old = atomically(address, [=](int) { return value; });
    thread::released(address);
    return old;
}

// Arguments arrive packed, each at its natural alignment.
template <class T>
T unpack(const char *packed, size_t &offset) {
    T value{};
    offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T);
    if (packed) memcpy(&value, packed + offset, sizeof(T));
    offset += sizeof(T);
    return value;
}

template <auto function, class... Arguments>
bool add_kernel(const char *name, void (*)(Arguments...), unsigned max_threads, int = 0) {
    size_t bytes = 0;
    (unpack<Arguments>(nullptr, bytes), ...);
    auto call = [](const char *packed) {
        size_t offset = 0;
        std::apply(function, std::tuple<Arguments...>{unpack<Arguments>(packed, offset)...});
    };
    kernels()[name] = {call, bytes, max_threads};
    return true;
}

#define KERNEL(name, ...) static bool name##_added = add_kernel<name>(#name, name, __VA_ARGS__);
