// The driver calls in use. Streams are queues that run only when the host waits, so a missing wait shows.
#include <cuda.h>
#include <elf.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "driver.h"

Controls controls;

std::map<std::string, Kernel> &kernels() {
    static std::map<std::string, Kernel> all;
    return all;
}

// One recording of an event.
struct Moment {
    CUstream stream;
    bool reached = false;
    std::chrono::steady_clock::time_point time = {};
};
struct Operation {
    std::function<void()> run;
    std::shared_ptr<Moment> after = nullptr;
};
struct CUstream_st {
    std::deque<Operation> queue;
};
struct CUevent_st {
    std::shared_ptr<Moment> moment;
    bool timed;
};
struct CUfunc_st {
    std::string name;
    size_t static_shared = 0, dynamic_limit = 0;
};
struct CUmod_st {
    std::map<std::string, CUfunc_st> functions;
};

namespace {
constexpr int POISON = 0xa7;
constexpr size_t GUARD = 1 << 20, ALIGNMENT = 32, DEFAULT_SHARED = 48 * 1024;

struct Allocation {
    char *mapping;
    size_t mapped, bytes;
    bool pinned;
};

std::mutex calls;
std::map<pthread_t, int> context_depth;
std::map<char *, Allocation> allocations;
std::vector<CUstream> streams;
CUresult sticky = CUDA_SUCCESS;  // a fault fails every later call, until the context is destroyed
const CUcontext primary = (CUcontext)&controls;

CUresult refuse(CUresult code, const std::string &why) {
    snprintf(controls.message, sizeof controls.message, "%s", why.c_str());
    controls.refusals++;
    return code;
}

#define LOCKED std::lock_guard<std::mutex> guard(calls)
#define IN_CONTEXT                                                        \
    LOCKED;                                                               \
    if (!controls.contexts || !context_depth[pthread_self()])             \
    return refuse(CUDA_ERROR_INVALID_CONTEXT, std::string(__func__) + " with no current context")
#define IN_SOUND_CONTEXT \
    IN_CONTEXT;          \
    if (sticky) return sticky

// Allocations end at a guard page, but for their alignment; the slack at both ends keeps its poison.
char *allocate(size_t bytes, bool pinned) {
    size_t page = getpagesize(), aligned = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    size_t usable = (aligned + page - 1) / page * page, mapped = usable + 2 * GUARD;
    char *mapping = (char *)mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(mapping + GUARD, usable, PROT_READ | PROT_WRITE);
    memset(mapping + GUARD, POISON, usable);
    char *start = mapping + GUARD + usable - aligned;
    allocations[start] = {mapping, mapped, bytes, pinned};
    controls.objects++;
    if (!pinned) controls.peak_memory = std::max(controls.peak_memory, controls.memory += bytes);
    return start;
}

bool guards_intact() {
    auto poisoned = [](char *from, char *to) { return std::count(from, to, char(POISON)) == to - from; };
    for (auto &[start, each] : allocations)
        if (!poisoned(each.mapping + GUARD, start) || !poisoned(start + each.bytes, each.mapping + each.mapped - GUARD))
            return false;
    return true;
}

bool inside(const void *address, size_t bytes, bool pinned) {
    auto found = allocations.upper_bound((char *)address);
    if (found == allocations.begin()) return false;
    --found;
    return found->second.pinned == pinned && (char *)address + bytes <= found->first + found->second.bytes;
}

void reach(const Moment &moment);

void step(CUstream stream) {
    Operation next = std::move(stream->queue.front());
    stream->queue.pop_front();
    if (next.after) reach(*next.after);
    next.run();
}

void reach(const Moment &moment) {
    while (!moment.reached) step(moment.stream);
}

void drain() {
    for (size_t i = streams.size(); i--;)
        while (!streams[i]->queue.empty()) step(streams[i]);
}

// In forward order only what the host waits for runs; in reverse, every stream runs as early as it may.
CUresult wait(const std::function<void()> &needed) {
    controls.waits++;
    if (controls.reverse) drain();
    needed();
    return sticky;
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
    if (!stream) return refuse(CUDA_ERROR_INVALID_HANDLE, "the default stream would serialise the others");
    stream->queue.push_back({[=] { if (!sticky) work(); }});
    return CUDA_SUCCESS;
}

CUresult release(void *address, bool pinned) {
    auto found = allocations.find((char *)address);
    if (found == allocations.end() || found->second.pinned != pinned)
        return refuse(CUDA_ERROR_INVALID_VALUE, "freeing what was not allocated");
    drain();
    munmap(found->second.mapping, found->second.mapped);
    if (!pinned) controls.memory -= found->second.bytes;
    allocations.erase(found);
    controls.objects--;
    return CUDA_SUCCESS;
}

CUresult check_copy(CUdeviceptr device, const void *pinned, size_t bytes) {
    if (!inside((void *)device, bytes, false)) return refuse(CUDA_ERROR_INVALID_VALUE, "a copy outside an allocation");
    if (pinned && !inside(pinned, bytes, true))
        return refuse(CUDA_ERROR_INVALID_VALUE, "an asynchronous copy of pageable memory");
    return CUDA_SUCCESS;
}
}  // namespace

CUresult cuGetErrorString(CUresult code, const char **text) {
    *text = code == CUDA_ERROR_NOT_SUPPORTED ? "not supported by the test driver" : controls.message;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
    return controls.visible ? CUDA_SUCCESS : refuse(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected");
}
CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    return *device = 0, ordinal ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}
CUresult cuDeviceGetName(char *name, int size, CUdevice) { return snprintf(name, size, "Test driver"), CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return *bytes = controls.memory_limit, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = controls.capability / 10; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = controls.capability % 10; break;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = controls.shared_limit; break;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = controls.multiprocessors; break;
        case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
        case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: *value = 1000000; break;
        case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = 64; break;
        default: return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
    LOCKED;
    controls.contexts++;
    context_depth[pthread_self()] = 0;  // thread ids are reused
    return *context = primary, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
    LOCKED;
    if (!controls.contexts) return refuse(CUDA_ERROR_INVALID_CONTEXT, "releasing a context that is not retained");
    if (!--controls.contexts) sticky = CUDA_SUCCESS;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    LOCKED;
    if (context != primary || !controls.contexts) return refuse(CUDA_ERROR_INVALID_CONTEXT, "pushing a dead context");
    return context_depth[pthread_self()]++, CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    IN_CONTEXT;
    return context_depth[pthread_self()]--, *context = primary, CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
    IN_SOUND_CONTEXT;
    return wait(drain);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    IN_SOUND_CONTEXT;
    if (!bytes) return refuse(CUDA_ERROR_INVALID_VALUE, "an empty allocation");
    if (controls.memory + int64_t(bytes) > controls.memory_limit)
        return refuse(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    return *address = (CUdeviceptr)allocate(bytes, false), CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned) {
    IN_SOUND_CONTEXT;
    if (!bytes) return refuse(CUDA_ERROR_INVALID_VALUE, "an empty allocation");
    return *address = allocate(bytes, true), CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    return release((void *)address, false);
}

CUresult cuMemFreeHost(void *address) {
    IN_CONTEXT;
    return release(address, true);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    IN_SOUND_CONTEXT;
    if (CUresult error = check_copy(to, nullptr, bytes)) return error;
    return wait(drain), memcpy((void *)to, from, bytes), controls.uploaded += bytes, sticky;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    IN_SOUND_CONTEXT;
    if (CUresult error = check_copy(from, nullptr, bytes)) return error;
    return wait(drain), memcpy(to, (void *)from, bytes), controls.downloaded += bytes, sticky;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    IN_SOUND_CONTEXT;
    if (CUresult error = check_copy(to, from, bytes)) return error;
    controls.uploaded += bytes;
    return enqueue(stream, [=] { memcpy((void *)to, from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    IN_SOUND_CONTEXT;
    if (CUresult error = check_copy(from, to, bytes)) return error;
    controls.downloaded += bytes;
    return enqueue(stream, [=] {
        memcpy(to, (void *)from, bytes);
        if (controls.corrupt_downloads) ((char *)to)[controls.corrupt_downloads] ^= 1;
    });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    IN_SOUND_CONTEXT;
    if (CUresult error = check_copy(to, nullptr, bytes)) return error;
    return enqueue(stream, [=] { memset((void *)to, value, bytes); });
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_SOUND_CONTEXT;
    if (flags) return CUDA_ERROR_NOT_SUPPORTED;
    streams.push_back(*stream = new CUstream_st);
    return controls.objects++, CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    IN_CONTEXT;
    drain();
    streams.erase(std::find(streams.begin(), streams.end(), stream));
    delete stream;
    return controls.objects--, CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    IN_SOUND_CONTEXT;
    stream->queue.push_back({[] {}, event->moment});
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_SOUND_CONTEXT;
    *event = new CUevent_st{nullptr, !(flags & CU_EVENT_DISABLE_TIMING)};
    return controls.objects++, CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    IN_CONTEXT;
    delete event;
    return controls.objects--, CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_SOUND_CONTEXT;
    if (!stream) return enqueue(stream, nullptr);
    auto moment = event->moment = std::make_shared<Moment>(Moment{stream});
    stream->queue.push_back({[=] { moment->reached = true, moment->time = std::chrono::steady_clock::now(); }});
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    IN_SOUND_CONTEXT;
    return wait([=] { if (event->moment) reach(*event->moment); });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    IN_SOUND_CONTEXT;
    for (CUevent each : {start, end}) {
        if (!each->moment || !each->timed) return refuse(CUDA_ERROR_INVALID_HANDLE, "timing an event that has no time");
        if (!each->moment->reached) return refuse(CUDA_ERROR_NOT_READY, "timing an event that has not happened");
    }
    *milliseconds = std::chrono::duration<float, std::milli>(end->moment->time - start->moment->time).count();
    return CUDA_SUCCESS;
}

// The image is nvcc's real cubin. It says which kernels exist, and how much static shared memory each has.
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
    IN_SOUND_CONTEXT;
    for (unsigned i = 0; i < count; i++)
        if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES || options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            values[i] = 0;
    auto *header = (const Elf64_Ehdr *)image;
    if (memcmp(image, ELFMAG, SELFMAG) || header->e_machine != EM_CUDA)
        return refuse(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid");
    auto *sections = (const Elf64_Shdr *)((const char *)image + header->e_shoff);
    std::map<std::string, size_t> sizes;
    for (int i = 0; i < header->e_shnum; i++)
        sizes[(const char *)image + sections[header->e_shstrndx].sh_offset + sections[i].sh_name] = sections[i].sh_size;
    *module = new CUmod_st;
    for (auto &[name, kernel] : kernels()) {
        size_t fixed = sizes[".nv.shared." + name];
        if (sizes.count(".text." + name))
            (*module)->functions[name] = {name, fixed, DEFAULT_SHARED - std::min(fixed, DEFAULT_SHARED)};
    }
    return controls.objects++, CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    IN_CONTEXT;
    drain();
    delete module;
    return controls.objects--, CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    IN_SOUND_CONTEXT;
    if (!module->functions.count(name)) return refuse(CUDA_ERROR_NOT_FOUND, std::string("no kernel ") + name);
    return *function = &module->functions[name], CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    IN_SOUND_CONTEXT;
    if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) return *value = function->static_shared, CUDA_SUCCESS;
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        return *value = kernels()[function->name].max_threads, CUDA_SUCCESS;
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    IN_SOUND_CONTEXT;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_NOT_SUPPORTED;
    if (int64_t(function->static_shared) + value > controls.shared_limit)
        return refuse(CUDA_ERROR_INVALID_VALUE, "more shared memory than the device has");
    return function->dynamic_limit = value, CUDA_SUCCESS;
}

CUresult cuFuncSetBlockShape(CUfunction, int, int, int) { return CUDA_SUCCESS; }

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **parameters, void **extra) {
    IN_SOUND_CONTEXT;
    const Kernel &kernel = kernels()[function->name];
    auto invalid = [&](const char *why) { return refuse(CUDA_ERROR_INVALID_VALUE, function->name + ": " + why); };
    if (!gx || !gy || !gz || gx > INT32_MAX || gy > 65535 || gz > 65535)
        return invalid("a grid beyond the device's limits");
    if (!bx || !by || !bz || bz > 64 || size_t(bx) * by * bz > kernel.max_threads)
        return invalid("a block beyond the kernel's limits");
    if (shared > function->dynamic_limit) return invalid("more shared memory than the kernel may have");
    if (parameters || extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER || extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (*(size_t *)extra[3] != kernel.argument_bytes) return invalid("arguments of the wrong size");
    std::string arguments((char *)extra[1], kernel.argument_bytes), name = function->name;
    bool fails = ++controls.launches == controls.failing_launch;
    return enqueue(stream, [=, &kernel] {
        std::string why =
            fails ? "an injected fault" : run_grid(kernel, arguments.data(), {gx, gy, gz}, {bx, by, bz}, shared);
        if (why.empty() && !guards_intact()) why = "a write outside an allocation";
        if (!why.empty()) sticky = refuse(CUDA_ERROR_ILLEGAL_ADDRESS, name + ": " + why);
    });
}
