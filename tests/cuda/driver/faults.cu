// Kernels with one mistake each, to show that the test driver notices it.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(64) write_at(int *out, int index) { out[index] = 1; }

extern "C" __global__ void __launch_bounds__(64) misaligned(int *out, int index) {
    *reinterpret_cast<int4 *>(out + index) = {1, 2, 3, 4};
}

extern "C" __global__ void __launch_bounds__(64) write_shared(int *, int index) { dynamic_shared[index] = 1; }

extern "C" __global__ void __launch_bounds__(64) skipped_barrier(int *, int index) {
    if (threadIdx.x != index) __syncthreads();
}

extern "C" __global__ void __launch_bounds__(64) unfenced_lock(int *lock, int) {
    if (threadIdx.x) return;
    atomicExch(lock, 0);
    while (atomicCAS(lock, 0, 1)) {}
    atomicExch(lock, 0);
}

extern "C" __global__ void __launch_bounds__(64) missing_barrier(int *out, int) {
    __shared__ int value;
    if (threadIdx.x == 0) value = 7;
    if (threadIdx.x == 63) *out = value;
}
