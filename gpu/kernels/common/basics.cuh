// Types and warp-wide helpers for every kernel.

typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef double f64;  // slow on GB300 and sm_120, so never used in a loop over draws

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

// The same address in shared memory, but the compiler can no longer add it up anew at each use.
__device__ __forceinline__ u8* opaque(u8* address) {
#ifdef __CUDA_ARCH__
    const u32 number = __cvta_generic_to_shared(address);
    return (u8*)__cvta_shared_to_generic(__shfl_sync(ALL_LANES, number, lane_id()));
#else
    return address;
#endif
}

// Return the same number, but hide how it was added up. The compiler then cannot put off one of
// those additions to a later sum, on which other work waits.
__device__ __forceinline__ u32 settled(u32 number) {
#ifdef __CUDA_ARCH__
    asm("" : "+r"(number));
#endif
    return number;
}

// A kernel in a graph may start while the one just ahead of it still runs, and must call this
// before it touches what that one writes. Only then may the next start, so at most two overlap.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#elif defined(EMULATED)
    emulator_await_previous_kernel();
#endif
}

// Begin a copy to shared memory with the whole block, and return the end of the copy.
__device__ __forceinline__ u8* stage(u8* target, const u8* source, u32 bytes) {
    ROLLED for (u32 at = 16 * threadIdx.x; at < bytes; at += 16 * blockDim.x) {
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                     ::"r"((u32)__cvta_generic_to_shared(target + at)), "l"(source + at)
                     : "memory");
#else
        *(uint4*)(target + at) = *(const uint4*)(source + at);
#endif
    }
    return target + bytes;
}

// Wait for this thread's share of those copies. A barrier must follow before any is read.
__device__ __forceinline__ void await_staged() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Exactly `ceil(part * 2^32 / whole)`, for `part <= whole` and a `whole` from 2^47 to 2^62. A float
// estimate is right to 21 bits, so a second one, of the remainder's top bits, leaves an error of
// at most one, and the exact remainder then shows which way. Both products may wrap round.
__device__ __forceinline__ u64 words_in_share(u64 part, u64 whole) {
    const float inverse = __fdividef(1.0f, (float)(whole >> 12));
    const u64 rough = (u64)((float)part * 1048576.0f * inverse);
    const i64 left = (part << 20) - rough * (whole >> 12);
    const i64 close = rough + __float2int_rd((float)left * inverse);
    const i64 rest = (part << 32) - close * whole;
    return close - (rest <= -(i64)whole) + (rest > 0) + (rest > (i64)whole);
}

// The paths that are in both of two quads. A quad has a bit for each of 128 paths.
__device__ __forceinline__ uint4 both(uint4 a, uint4 b) {
    return make_uint4(a.x & b.x, a.y & b.y, a.z & b.z, a.w & b.w);
}

__device__ __forceinline__ u32 hits_of(uint4 quad) {
    return __popc(quad.x) + __popc(quad.y) + __popc(quad.z) + __popc(quad.w);
}

// The sum over all lanes, of values below 2^46.
__device__ inline u64 sum_of_lanes(u64 value) {
    const u64 high = __reduce_add_sync(ALL_LANES, (u32)(value >> 20));
    return (high << 20) + __reduce_add_sync(ALL_LANES, (u32)value & 0xfffff);
}

__device__ inline u64 or_of_lanes(u64 value) {
    const u64 high = __reduce_or_sync(ALL_LANES, (u32)(value >> 32));
    return high << 32 | __reduce_or_sync(ALL_LANES, (u32)value);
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
