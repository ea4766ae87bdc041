// A stand-in for libcuda that runs the real kernels, compiled by g++, and refuses what hardware would.
#pragma once
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

struct uint3 {
    unsigned x, y, z;
};

// What tests set and read. `Controls` in emulation.py has the same fields.
struct Controls {
    int64_t visible, reverse, capability, shared_limit, memory_limit, multiprocessors;
    int64_t failing_launch;     // the launch with this number faults
    int64_t corrupt_downloads;  // the byte at this offset comes down wrong
    int64_t launches, waits, contended, refusals, uploaded, downloaded, memory, peak_memory, objects, contexts;
    char message[512];  // why the last call was refused
};
extern "C" Controls controls;

struct Kernel {
    void (*call)(const char *arguments);
    size_t argument_bytes;
    unsigned max_threads;
};
std::map<std::string, Kernel> &kernels();

// Runs a whole grid. Returns what went wrong, or nothing.
std::string run_grid(const Kernel &, const char *arguments, uint3 grid, uint3 block, size_t dynamic_shared);

// For the running thread of a kernel.
namespace thread {
[[noreturn]] void fault(const std::string &why);
int lane();
void block_barrier(int line);
const uint64_t *warp_exchange(unsigned mask, uint64_t value);  // every lane's value
void warp_uniform(uint64_t value);                             // all lanes must give the same
void before_atomic(const void *address);                       // other threads and blocks run here
void fence();
void acquired(const void *lock);
void released(const void *lock);
}  // namespace thread
