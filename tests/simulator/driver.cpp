// The driver's devices, memory, streams and graphs.

#include <sys/mman.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <string>

#include "simulator.h"

std::recursive_mutex machine;

struct CUctx_st {
    size_t used_bytes;
    std::vector<CUstream> streams;
};

struct CUevent_st {
    CUstream stream;
    size_t length;
};

struct CUgraphExec_st {
    std::shared_ptr<CUgraph_st> graph;
};

namespace {

constexpr size_t PAGE = 4096, GPU_BYTES = size_t(2) << 30, MOST_SPOILED_BYTES = 1 << 22;
constexpr int HOST = -1;

CUctx_st contexts[GPUS];
thread_local CUcontext context;

struct Allocation {
    size_t bytes;
    int owner;
    bool is_pooled = true;
};
std::map<size_t, Allocation> allocations;

size_t round_up(size_t number, size_t unit) { return (number + unit - 1) / unit * unit; }

size_t allocate(size_t bytes, int owner) {
    size_t room = round_up(bytes, PAGE);
    char* pages = (char*)mmap(nullptr, room + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED && mprotect(pages + room, PAGE, PROT_NONE) == 0, "the host has no more memory");
    memset(pages, 0xff, room > MOST_SPOILED_BYTES ? 0 : room);
    size_t start = (size_t)pages + room - round_up(bytes, 16);
    allocations[start] = {bytes, owner};
    return start;
}

// From now on its address is refused, though work that is waiting may use it until the result is called.
Work release(size_t start) {
    size_t bytes = allocations.at(start).bytes;
    allocations.erase(start);
    return [=] { munmap((void*)(start / PAGE * PAGE), round_up(bytes, PAGE) + PAGE); };
}

bool is_in(int owner, const void* start, size_t bytes) {
    auto found = allocations.upper_bound((size_t)start);
    return found != allocations.begin() && (--found)->second.owner == owner &&
           (size_t)start + bytes <= found->first + found->second.bytes;
}

void run_node(CUgraphNode node) {
    if (std::exchange(node->is_done, true)) return;
    for (auto need = node->needs.rbegin(); need != node->needs.rend(); need++) run_node(*need);
    node->work();
}

}  // namespace

void fail(const char* what) {
    fprintf(stderr, "simulated GPU: %s\n", what);
    abort();
}

int current_gpu() {
    require(context, "this thread has no context");
    return context - contexts;
}

void require_on_gpu(const void* start, size_t bytes) {
    require(bytes == 0 || is_in(current_gpu(), start, bytes), "this memory is not the current GPU's");
}

bool is_pooled(const void* address) { return (--allocations.upper_bound((size_t)address))->second.is_pooled; }

void CUstream_st::add(Work work) {
    require(gpu == current_gpu(), "the stream is of another GPU");
    if (graph) frontier = {&graph->nodes.emplace_back(CUgraphNode_st{std::move(work), frontier})};
    else waiting.push_back(std::move(work));
}

void CUstream_st::run_until(size_t length) {
    while (done < length) {
        Work work = std::move(waiting.front());
        waiting.pop_front(), done++;
        work();
    }
}

#define SUCCEED(...) { ENTER; __VA_ARGS__; return CUDA_SUCCESS; }

CUresult cuInit(unsigned) SUCCEED()
CUresult cuDeviceGetCount(int* count) SUCCEED(*count = GPUS)
CUresult cuDeviceGet(CUdevice* device, int number) { return (*device = number) < GPUS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE; }
CUresult cuDeviceGetName(char* name, int room, CUdevice) SUCCEED(snprintf(name, room, "simulated GPU"))
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) SUCCEED(memset(uuid, device, sizeof *uuid))
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) SUCCEED(*bytes = GPU_BYTES)
CUresult cuDevicePrimaryCtxRetain(CUcontext* own, CUdevice device) SUCCEED(*own = contexts + device)
CUresult cuDevicePrimaryCtxRelease(CUdevice) SUCCEED()
CUresult cuCtxGetCurrent(CUcontext* own) SUCCEED(*own = context)
CUresult cuCtxSetCurrent(CUcontext own) SUCCEED(context = own)
CUresult cuCtxSynchronize() SUCCEED(for (CUstream stream : contexts[current_gpu()].streams) cuStreamSynchronize(stream))
CUresult cuGetErrorString(CUresult, const char** text) SUCCEED(*text = "simulated")

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    static const std::map<int, int> values = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                                              {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
                                              {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
                                              {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1}};
    *value = values.at(attribute);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) SUCCEED(*total = GPU_BYTES, *free = *total - contexts[current_gpu()].used_bytes)
CUresult cuMemHostAlloc(void** start, size_t bytes, unsigned) SUCCEED(current_gpu(), *start = (void*)allocate(bytes, HOST))
CUresult cuMemFreeHost(void* start) SUCCEED(current_gpu(), release((size_t)start)())

CUresult cuMemAllocAsync(CUdeviceptr* start, size_t bytes, CUstream) {
    ENTER;
    if (bytes > GPU_BYTES - contexts[current_gpu()].used_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    context->used_bytes += bytes;
    *start = bytes ? allocate(bytes, current_gpu()) : 0;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* start, size_t bytes) {
    ENTER;
    CUresult result = bytes ? cuMemAllocAsync(start, bytes, nullptr) : CUDA_ERROR_INVALID_VALUE;
    if (result == CUDA_SUCCESS) allocations[*start].is_pooled = false;
    return result;
}

CUresult cuMemFree(CUdeviceptr start) SUCCEED(contexts[current_gpu()].used_bytes -= allocations.at(start).bytes, release(start)())

CUresult cuMemFreeAsync(CUdeviceptr start, CUstream stream) {
    ENTER;
    if (!start) return CUDA_SUCCESS;
    contexts[stream->gpu].used_bytes -= allocations.at(start).bytes;
    // This call takes its context from the stream.
    stream->waiting.push_back(release(start));
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr start, unsigned char value, size_t bytes, CUstream stream) {
    ENTER;
    require_on_gpu((void*)start, bytes);
    // Large scratch areas are cleared without being touched.
    bool is_whole = value == 0 && bytes > MOST_SPOILED_BYTES && allocations.count(start) && allocations[start].bytes == bytes;
    if (is_whole) stream->add([=] { madvise((void*)(start / PAGE * PAGE), round_up(bytes, PAGE), MADV_DONTNEED); });
    else stream->add([=] { memset((void*)start, value, bytes); });
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER;
    require_on_gpu((void*)to, bytes), require_on_gpu((void*)from, bytes);
    stream->add([=] { memcpy((void*)to, (void*)from, bytes); });
    return CUDA_SUCCESS;
}

// Only pinned memory is read or written after the call has returned.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
    ENTER;
    require_on_gpu((void*)to, bytes);
    if (is_in(HOST, from, bytes)) stream->add([=] { memcpy((void*)to, from, bytes); });
    else stream->add([to, copy = std::string((const char*)from, bytes)] { copy.copy((char*)to, copy.size()); });
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER;
    require_on_gpu((void*)from, bytes);
    stream->add([=] { memcpy(to, (void*)from, bytes); });
    return is_in(HOST, to, bytes) ? CUDA_SUCCESS : cuStreamSynchronize(stream);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) SUCCEED(*stream = new CUstream_st{current_gpu()}, context->streams.push_back(*stream))
CUresult cuStreamDestroy(CUstream stream) { return cuStreamSynchronize(stream); }
CUresult cuStreamSynchronize(CUstream stream) SUCCEED(stream->run_until(stream->length()))
CUresult cuEventCreate(CUevent* event, unsigned) SUCCEED(*event = new CUevent_st{})
CUresult cuEventDestroy(CUevent event) SUCCEED(delete event)
CUresult cuEventRecord(CUevent event, CUstream stream) SUCCEED(*event = {stream, stream->length()})
CUresult cuEventSynchronize(CUevent event) SUCCEED(if (event->stream) event->stream->run_until(event->length))
CUresult cuEventQuery(CUevent event) { return cuEventSynchronize(event); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned)
    SUCCEED(stream->add([now = *event]() mutable { cuEventSynchronize(&now); }))

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) SUCCEED(stream->graph = new CUgraph_st, stream->frontier = {})
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) SUCCEED(*graph = std::exchange(stream->graph, nullptr))
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) SUCCEED(*status = CUstreamCaptureStatus(!!stream->graph))
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long)
    SUCCEED(*ready = new CUgraphExec_st{std::shared_ptr<CUgraph_st>(graph)})
CUresult cuGraphDestroy(CUgraph) SUCCEED()
CUresult cuGraphExecDestroy(CUgraphExec ready) SUCCEED(delete ready)

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*, CUgraph*,
                                const CUgraphNode** nodes, const CUgraphEdgeData**, size_t* count) {
    *nodes = stream->frontier.data(), *count = stream->frontier.size();
    return cuStreamIsCapturing(stream, status);
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* nodes, const CUgraphEdgeData*, size_t count,
                                           unsigned flags) {
    require(stream->graph && flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES, "these are not a capture's new dependencies");
    stream->frontier.assign(nodes, nodes + count);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    ENTER;
    stream->add([graph = ready->graph] {
        for (auto& node : graph->nodes) node.is_done = false;
        for (auto node = graph->nodes.rbegin(); node != graph->nodes.rend(); node++) run_node(&*node);
    });
    return CUDA_SUCCESS;
}
