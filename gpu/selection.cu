// The `wanted` largest keys, in no order, by radix selection: each pass counts one digit of the keys that share
// the digits found so far, until it is known from which key on all are wanted.
//
//   keys, count      the list and its length
//   chosen, amount   the result and its length, min(count, wanted)
//
// One block does it all, with a thread for each value of a digit.
#include "common.cuh"

constexpr int DIGIT_BITS = 10;
constexpr int DIGITS = 1 << DIGIT_BITS;

// Calls `visit` with each of this thread's keys, as an unsigned number of the same order.
template <class Visit>
__device__ void for_each_key(const Key *__restrict__ keys, int count, Visit visit) {
    constexpr int IN_FLIGHT = 8;
    for (int first = threadIdx.x; first < count; first += IN_FLIGHT * DIGITS) {
        Key loaded[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) loaded[i] = keys[min(first + i * DIGITS, count - 1)];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (first + i * DIGITS < count) visit(loaded[i], (unsigned long long)loaded[i] ^ 1ull << 63);
    }
}

extern "C" __global__ void __launch_bounds__(DIGITS)
select_best(const Key *__restrict__ keys, const int *__restrict__ count, int wanted, Key *__restrict__ chosen,
            int *__restrict__ amount) {
    __shared__ int tally[DIGITS], group_tally[DIGITS / 32], found_digit, found_above, written;
    const int total = *count, digit = threadIdx.x;
    unsigned long long lowest = 0, known = 0;
    if (digit == 0) written = 0, *amount = min(total, wanted);

    // Of the `undecided` keys that match `lowest` in the bits `known`, `missing` are wanted.
    for (int undecided = total, missing = wanted, shift = 64; undecided > missing;) {
        shift = max(shift - DIGIT_BITS, 0);
        tally[digit] = 0;
        __syncthreads();
        for_each_key(keys, total, [&](Key, unsigned long long rank) {
            if ((rank & known) == lowest) atomicAdd(&tally[rank >> shift & (DIGITS - 1)], 1);
        });
        __syncthreads();
        int sum = warp_sum(tally[digit]), above = 0;
        if (digit % 32 == 0) group_tally[digit / 32] = sum;
        __syncthreads();
        for (int group = digit / 32 + 1; group < DIGITS / 32; group++) above += group_tally[group];
        for (int other = digit + 1; other % 32; other++) above += tally[other];
        if (above < missing && missing <= above + tally[digit]) found_digit = digit, found_above = above;
        __syncthreads();
        lowest |= (unsigned long long)found_digit << shift;
        known |= (DIGITS - 1ull) << shift;
        missing -= found_above;
        undecided = tally[found_digit];
        __syncthreads();
    }
    __syncthreads();
    for_each_key(keys, total, [&](Key key, unsigned long long rank) {
        if (rank >= lowest) chosen[atomicAdd(&written, 1)] = key;
    });
}
