// Simulated GPUs behind the interfaces of NVIDIA's driver and libraries.
//
// They are as unkind as the interfaces allow. Work is done as late as it may be, a graph's nodes and a grid's threads
// run last first, new memory holds NaNs and ends at a guard page, and a handle or an address of another GPU is fatal.
#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "threads.h"

constexpr int GPUS = 3;
using Work = std::function<void()>;

struct CUgraphNode_st {
    Work work;
    std::vector<CUgraphNode> needs;
    bool is_done = false;
};

struct CUgraph_st {
    std::deque<CUgraphNode_st> nodes;
};

struct CUstream_st {
    int gpu;
    std::deque<Work> waiting;
    size_t done = 0;
    // While it is captured: the graph, and what the next node needs.
    CUgraph graph = nullptr;
    std::vector<CUgraphNode> frontier;

    size_t length() const { return done + waiting.size(); }
    void add(Work work);
    void run_until(size_t length);
};

// One thread at a time is in the simulator.
extern std::recursive_mutex machine;
#define ENTER std::lock_guard<std::recursive_mutex> entered(machine)

[[noreturn]] void fail(const char* what);
inline void require(bool holds, const char* otherwise) { if (!holds) fail(otherwise); }
// That of this thread's context.
int current_gpu();
// Requires that all these bytes are in one allocation of the current GPU.
void require_on_gpu(const void* start, size_t bytes);
// Whether it is from `cuMemAllocAsync`, and so closed to other GPUs.
bool is_pooled(const void* address);
void run_grid(const Kernel& kernel, void** arguments, Index grid, Index block);
