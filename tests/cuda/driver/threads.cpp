// One fiber for each thread. A few blocks are resident at a time, and take turns at global atomics.
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <vector>

#include "driver.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

// `__shared__` is `thread_local`, which nothing else in this library uses: its TLS segment is the shared memory.
alignas(128) thread_local unsigned char dynamic_shared[228 * 1024];

namespace {
constexpr int RESIDENT = 3, MAX_THREADS = 1024, POISON = 0x5b, MAX_TURNS = 1000000;
constexpr size_t STACK = 128 * 1024;

enum State { READY, AT_BARRIER, AT_WARP, AT_ATOMIC, DONE };

struct Fiber {
    jmp_buf context;
    char *stack = nullptr;
    bool started = false;
    State state;
    int index, line, fences, exchanges;
    uint64_t uniform;
    const void *lock;
};

struct Block {
    Fiber fibers[MAX_THREADS];
    uint64_t exchanged[2][MAX_THREADS];
    std::vector<char> shared;
    uint3 index;
    bool active;
    int turns;
} blocks[RESIDENT];

sigjmp_buf on_fault;
jmp_buf scheduler;
std::string failure;
const Kernel *kernel;
const char *arguments;
Block *block;
Fiber *fiber;
char *shared;
size_t shared_bytes;
int threads;

void pause(State state) {
    fiber->state = state;
    if (!_setjmp(fiber->context)) _longjmp(scheduler, 1);
}

void fiber_main() {
    for (;;) {
        kernel->call(arguments);
        if (fiber->lock) thread::fault("a thread ended with the lock held");
        pause(DONE);
    }
}

void resume(Fiber &next) {
    fiber = &next;
    unsigned index = next.index;
    threadIdx = {index % blockDim.x, index / blockDim.x % blockDim.y, index / blockDim.x / blockDim.y};
    if (_setjmp(scheduler)) return;
    if (fiber->started) _longjmp(fiber->context, 1);
    fiber->started = true;
    if (!fiber->stack)
        fiber->stack = (char *)mmap(nullptr, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    static ucontext_t entry;
    getcontext(&entry);
    entry.uc_stack = {fiber->stack, 0, STACK};
    makecontext(&entry, fiber_main, 0);
    setcontext(&entry);
}

// Runs one warp as far ahead of the others as it can get.
void run_warp(Fiber *lanes, int count) {
    for (;;) {
        for (int i = 0; i < count; i++) {
            Fiber &lane = lanes[controls.reverse ? count - 1 - i : i];
            if (lane.state == READY) resume(lane);
        }
        auto in = [&](State state) {
            return std::count_if(lanes, lanes + count, [=](Fiber &f) { return f.state == state; });
        };
        if (in(AT_ATOMIC)) return;
        for (int i = 0; i < count; i++)
            if (lanes[i].uniform != lanes[0].uniform) thread::fault("the lanes of a warp differ in a wmma call");
        if (!in(AT_WARP)) return;
        if (in(AT_WARP) != 32) thread::fault("not all 32 lanes reached a warp-wide call");
        for (int i = 0; i < count; i++) lanes[i].state = READY;
    }
}

// Runs the block until it ends (true) or waits at atomics.
bool run_block() {
    Fiber *all = block->fibers;
    for (int i = 0; i < threads; i++)
        if (all[i].state == AT_ATOMIC) all[i].state = READY;
    for (int warps = (threads + 31) / 32;;) {
        for (int i = 0; i < warps; i++) {
            int first = 32 * (controls.reverse ? warps - 1 - i : i);
            run_warp(all + first, std::min(32, threads - first));
        }
        auto in = [&](State state) {
            return std::count_if(all, all + threads, [=](Fiber &f) { return f.state == state; });
        };
        if (in(AT_ATOMIC)) return false;
        if (in(DONE) == threads) return true;
        for (int i = 0; i < threads; i++) {
            if (all[i].state != AT_BARRIER || all[i].line != all[0].line)
                thread::fault("not all threads reached the same __syncthreads");
            all[i].state = READY;
        }
    }
}

void find_shared_memory() {
    dynamic_shared[0] = 0;  // the segment is made on first use
    dl_iterate_phdr([](dl_phdr_info *library, size_t, void *) {
        for (int i = 0; i < library->dlpi_phnum; i++) {
            const auto &segment = library->dlpi_phdr[i];
            if (segment.p_type != PT_TLS ||
                size_t((char *)dynamic_shared - (char *)library->dlpi_tls_data) >= segment.p_memsz)
                continue;
            shared = (char *)library->dlpi_tls_data;
            shared_bytes = segment.p_memsz;
        }
        return 0;
    }, nullptr);
}

void start_block(size_t number) {
    block->index = {unsigned(number % gridDim.x), unsigned(number / gridDim.x % gridDim.y),
                    unsigned(number / gridDim.x / gridDim.y)};
    block->active = true;
    block->turns = 0;
    for (int i = 0; i < threads; i++) {
        Fiber &each = block->fibers[i];
        each.state = READY;
        each.index = i;
        each.uniform = each.exchanges = 0;
        each.lock = nullptr;
    }
    memset(shared, POISON, shared_bytes);
}

void run_blocks(size_t dynamic_bytes) {
    size_t total = size_t(gridDim.x) * gridDim.y * gridDim.z, started = 0, ended = 0;
    for (auto &each : blocks) each.active = false;
    for (int turn = 0; ended < total;) {
        block = &blocks[turn % RESIDENT];
        if (block->active) {
            memcpy(shared, block->shared.data(), shared_bytes);
        } else if (started < total) {
            start_block(controls.reverse ? total - 1 - started : started);
            started++;
        } else {
            turn++;
            continue;
        }
        blockIdx = block->index;
        if (run_block()) {
            block->active = false;
            ended++;
            unsigned char *beyond = dynamic_shared + dynamic_bytes;
            if (*beyond != POISON || memcmp(beyond, beyond + 1, sizeof dynamic_shared - dynamic_bytes - 1))
                thread::fault("a write beyond the launch's shared memory");
        } else {
            if (++block->turns > MAX_TURNS) thread::fault("a block spins for ever");
            block->shared.assign(shared, shared + shared_bytes);
            turn++;
        }
    }
}
}  // namespace

std::string run_grid(const Kernel &which, const char *packed, uint3 grid, uint3 shape, size_t dynamic_bytes) {
    kernel = &which, arguments = packed, gridDim = grid, blockDim = shape;
    threads = shape.x * shape.y * shape.z;
    find_shared_memory();
    failure.clear();
    struct sigaction ours = {}, theirs;
    ours.sa_handler = [](int) { thread::fault("an access outside every allocation"); };
    sigaction(SIGSEGV, &ours, &theirs);
    if (!sigsetjmp(on_fault, 1)) {
        run_blocks(dynamic_bytes);
    } else {
        for (auto &each : blocks)
            for (auto &abandoned : each.fibers) abandoned.started = false;
    }
    sigaction(SIGSEGV, &theirs, nullptr);
    return failure;
}

namespace thread {
void fault(const std::string &why) {
    failure = why + " (block " + std::to_string(blockIdx.x) + ", thread " + std::to_string(threadIdx.x) + ")";
    siglongjmp(on_fault, 1);
}

int lane() { return fiber->index % 32; }

void block_barrier(int line) {
    fiber->line = line;
    pause(AT_BARRIER);
}

const uint64_t *warp_exchange(unsigned mask, uint64_t value) {
    if (mask != ~0u) fault("only whole warps are emulated");
    uint64_t *values = block->exchanged[fiber->exchanges++ % 2];
    values[fiber->index] = value;
    pause(AT_WARP);
    return values + fiber->index / 32 * 32;
}

void warp_uniform(uint64_t value) { fiber->uniform = fiber->uniform * 1000003 + value; }

void before_atomic(const void *address) {
    if (size_t((const char *)address - shared) >= shared_bytes) pause(AT_ATOMIC);
}

void fence() { fiber->fences++; }

void acquired(const void *lock) { fiber->lock = lock, fiber->fences = 0; }

void released(const void *lock) {
    if (fiber->lock != lock) return;
    if (fiber->fences < 2) fault("a lock needs __threadfence after it is taken and before it is released");
    fiber->lock = nullptr;
}
}  // namespace thread

// The kernels are compiled with -fsanitize=alignment,bounds,integer-divide-by-zero, which calls these.
struct SourceLine {
    const char *file;
    unsigned line;
    std::string text() const { return std::string(file) + ":" + std::to_string(line); }
};
extern "C" {
void __ubsan_handle_type_mismatch_v1(SourceLine *at) { thread::fault("a misaligned access at " + at->text()); }
void __ubsan_handle_out_of_bounds(SourceLine *at) { thread::fault("an index out of bounds at " + at->text()); }
void __ubsan_handle_divrem_overflow(SourceLine *at) { thread::fault("a division by zero at " + at->text()); }
}
