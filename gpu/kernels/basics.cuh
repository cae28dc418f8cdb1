// Types and warp-wide helpers for every kernel.

typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(name) extern __shared__ __align__(16) u8 name[]
#endif

// Most of a short kernel runs once, straight from a cold instruction cache, so smaller is faster.
#define ROLLED _Pragma("unroll 1")

constexpr u32 ALL_LANES = 0xffffffffu;
constexpr u32 M = 1000000;
constexpr u32 MAX = 0x7fffffffu;

__device__ inline u32 lane_id() { return threadIdx.x & 31; }
__device__ inline u32 warp_id() { return threadIdx.x >> 5; }

// A kernel in a graph may start before the one ahead of it has ended. It must call this before it
// touches anything that another kernel of the graph writes; the next one may then start in turn.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The sum of `value` over this lane and all lower ones.
template <typename T>
__device__ inline T running_sum(T value) {
#pragma unroll
    for (u32 distance = 1; distance < 32; distance *= 2) {
        const T below = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane_id() >= distance) value += below;
    }
    return value;
}
