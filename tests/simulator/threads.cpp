// Runs a grid: one block after another, with a coroutine for each of its threads.

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>

#include "simulator.h"

Index threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned MOST_THREADS = 1024, WARP = 32, STACK_BYTES = 1 << 16;

struct Thread {
    jmp_buf place;
    bool exists, is_done;
    float offered;
} threads[MOST_THREADS];

struct Barrier {
    unsigned expected, arrived, round;
} of_block, of_warps[MOST_THREADS / WARP];

jmp_buf scheduler;
unsigned own;
bool has_moved;
void (*call)(void**);
void** given;

void pause() {
    if (!_setjmp(threads[own].place)) _longjmp(scheduler, 1);
}

void open_if_full(Barrier& barrier) {
    has_moved = true;
    if (barrier.arrived == barrier.expected) barrier.arrived = 0, barrier.round++;
}

void wait_at(Barrier& barrier) {
    unsigned round = barrier.round;
    barrier.arrived++;
    open_if_full(barrier);
    while (barrier.round == round) pause();
}

void live() {
    for (;; pause()) {
        call(given);
        threads[own].is_done = true;
        of_block.expected--;
        open_if_full(of_block);
    }
}

// Switching with `swapcontext` would take a system call each time.
void resume() {
    if (_setjmp(scheduler)) return;
    if (threads[own].exists) _longjmp(threads[own].place, 1);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {new char[STACK_BYTES], 0, STACK_BYTES};
    makecontext(&context, live, 0);
    threads[own].exists = true;
    setcontext(&context);
}

void run_block(unsigned count) {
    of_block = {count};
    for (unsigned first = 0; first < count; first += WARP) of_warps[first / WARP] = {std::min(WARP, count - first)};
    for (own = 0; own < count; own++) threads[own].is_done = false;
    while (of_block.expected > 0) {
        has_moved = false;
        for (own = count; own-- > 0;) {
            threadIdx = {own % blockDim.x, own / blockDim.x, 0};
            if (!threads[own].is_done) resume();
        }
        require(has_moved, "the threads of a block wait for each other in vain");
    }
}

}  // namespace

void __syncthreads() { wait_at(of_block); }

float __shfl_xor_sync(unsigned, float value, int mask, int) {
    threads[own].offered = value;
    wait_at(of_warps[own / WARP]);
    value = threads[own ^ mask].offered;
    wait_at(of_warps[own / WARP]);
    return value;
}

void run_grid(const Kernel& kernel, void** arguments, Index grid, Index block) {
    call = kernel.call, given = arguments, gridDim = grid, blockDim = block;
    for (size_t at = (size_t)grid.x * grid.y; at-- > 0;) {
        blockIdx = {unsigned(at % grid.x), unsigned(at / grid.x), 0};
        run_block(block.x * block.y);
    }
}
