// What a running kernel sees of the simulator.
#pragma once

struct Index { unsigned x, y, z; };
extern Index threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
float __shfl_xor_sync(unsigned lanes, float value, int mask, int width = 32);

struct Kernel {
    void (*call)(void** arguments);
    // Of its parameters, and then 0.
    const unsigned long* sizes;
};
