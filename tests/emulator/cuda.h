// CUDA's device vocabulary for a host compiler. Like NVRTC, it includes no system header.

#include "runtime.h"

#define EMULATED
#define __global__ __attribute__((visibility("default")))
#define __device__
#define __host__
#define __constant__ const
#define __grid_constant__
#define __shared__ static  // lands in .bss, which is poisoned before each block
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(fact) ((fact) ? void() : emulator_fault("an assumption is false"))
#define DYNAMIC_SHARED(name) unsigned char* const name = emulator_dynamic_shared

constexpr int warpSize = 32;

#define EMULATOR_VECTORS(name, T)                                           \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                      \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }              \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(uchar, unsigned char)
EMULATOR_VECTORS(ushort, unsigned short)
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(longlong, long long)
EMULATOR_VECTORS(ulonglong, unsigned long long)

namespace emulator {
using u32 = unsigned;
using u64 = unsigned long long;

template <typename T>
struct Exactly {
    using Type = T;
};

inline u32 lane() { return threadIdx.x & 31; }

template <typename T>
inline long long bits_of(T value) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8);
    long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return bits;
}

template <typename T>
inline T shuffle(u32 mask, T value, u32 source) {
    const long long bits = emulator_warp_call(WarpCall::shuffle, mask, bits_of(value), source);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename T>
inline T exchange(T* address, T value) {
    const T old = *address;
    if (old != value) emulator_idle_naps = 0;
    *address = value;
    return old;
}

inline u64 pair(u32 low, u32 high) { return u64(high) << 32 | low; }

template <typename Test>
inline u32 compare_bytes(u32 a, u32 b, Test test) {
    u32 mask = 0;
    for (u32 at = 0; at < 32; at += 8) mask |= test(a >> at & 255, b >> at & 255) ? 255u << at : 0;
    return mask;
}
}  // namespace emulator

// Barriers, fences and memory

inline void __syncthreads() { emulator_barrier(false); }
inline int __syncthreads_count(int vote) { return emulator_barrier(vote); }
inline int __syncthreads_or(int vote) { return emulator_barrier(vote) != 0; }
inline int __syncthreads_and(int vote) { return emulator_barrier(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { emulator_warp_call(WarpCall::sync, mask, 0, 0); }
inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __nanosleep(unsigned) { emulator_nap(); }
[[noreturn]] inline void __trap() { emulator_fault("the kernel trapped"); }

#define EMULATOR_LOAD(name) \
    template <typename T>   \
    inline T name(const T* address) { return *address; }
EMULATOR_LOAD(__ldg) EMULATOR_LOAD(__ldca) EMULATOR_LOAD(__ldcg) EMULATOR_LOAD(__ldcs) EMULATOR_LOAD(__ldcv)
#define EMULATOR_STORE(name) \
    template <typename T>    \
    inline void name(T* address, typename emulator::Exactly<T>::Type value) { *address = value; }
EMULATOR_STORE(__stcg) EMULATOR_STORE(__stcs) EMULATOR_STORE(__stwt)

// Arithmetic

template <typename A, typename B>
inline auto min(A a, B b) { return decltype(a + b)(a < b ? a : b); }
template <typename A, typename B>
inline auto max(A a, B b) { return decltype(a + b)(a > b ? a : b); }
inline int abs(int x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }
inline long long llabs(long long x) { return abs(x); }
inline double fabs(double x) { return __builtin_fabs(x); }
inline double fmax(double a, double b) { return __builtin_fmax(a, b); }
inline double fmin(double a, double b) { return __builtin_fmin(a, b); }
inline double floor(double x) { return __builtin_floor(x); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline double rint(double x) { return __builtin_rint(x); }
inline long long __double_as_longlong(double x) { return emulator::bits_of(x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline float sqrtf(float x) { return __builtin_sqrtf(x); }
inline double sqrt(double x) { return __builtin_sqrt(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline int __float2int_rd(float x) { return (int)__builtin_floorf(x); }
inline float __frcp_rn(float x) { return 1 / x; }
inline long long __double2ll_rn(double x) { return __builtin_llrint(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(emulator::u64 x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __brev(unsigned x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}
inline emulator::u64 __brevll(emulator::u64 x) { return emulator::pair(__brev(x >> 32), __brev(x)); }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double(emulator::pair(low, high));
}
inline unsigned __umulhi(unsigned a, unsigned b) { return emulator::u64(a) * b >> 32; }
inline emulator::u64 __umul64hi(emulator::u64 a, emulator::u64 b) {
    return static_cast<unsigned __int128>(a) * b >> 64;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
    return emulator::pair(low, high) << min(shift, 32u) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
    return emulator::pair(low, high) >> min(shift, 32u);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_lc(low, high, shift & 31);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_rc(low, high, shift & 31);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned picked = 0;
    for (unsigned byte = 0; byte < 4; byte++) {
        const unsigned from = selector >> 4 * byte & 7;
        picked |= unsigned(emulator::pair(low, high) >> 8 * from & 255) << 8 * byte;
    }
    return picked;
}
inline unsigned __vcmpeq4(unsigned a, unsigned b) {
    return emulator::compare_bytes(a, b, [](unsigned x, unsigned y) { return x == y; });
}
inline unsigned __vcmpltu4(unsigned a, unsigned b) {
    return emulator::compare_bytes(a, b, [](unsigned x, unsigned y) { return x < y; });
}

// Atomics. One thread runs at a time, so a plain update is atomic.

#define EMULATOR_ATOMIC(name, updated)                                         \
    template <typename T>                                                      \
    inline T name(T* address, typename emulator::Exactly<T>::Type value) {     \
        static_assert(sizeof(T) == 4 || sizeof(T) == 8);                       \
        const T old = *address;                                                \
        return emulator::exchange<T>(address, updated);                        \
    }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicOr, old | value)
EMULATOR_ATOMIC(atomicAnd, old & value)
EMULATOR_ATOMIC(atomicXor, old ^ value)
EMULATOR_ATOMIC(atomicMin, min(old, value))
EMULATOR_ATOMIC(atomicMax, max(old, value))
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)

template <typename T>
inline T atomicCAS(T* address, typename emulator::Exactly<T>::Type expected,
                   typename emulator::Exactly<T>::Type value) {
    return emulator::exchange<T>(address, *address == expected ? value : *address);
}

// Warp-wide calls. Unary plus promotes narrow values, as CUDA's overloads do.

inline unsigned __activemask() { return 1u << emulator::lane(); }  // lanes never move in step
inline unsigned __ballot_sync(unsigned mask, int vote) {
    return emulator_warp_call(WarpCall::ballot, mask, vote != 0, 0);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <typename T>
inline unsigned __match_any_sync(unsigned mask, T value) {
    return emulator_warp_call(WarpCall::match, mask, emulator::bits_of(+value), 0);
}
template <typename T>
inline auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return emulator::shuffle(mask, +value, (emulator::lane() & -width) | (source & (width - 1)));
}
template <typename T>
inline auto __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
    const unsigned lane = emulator::lane(), step = distance & 31;
    return emulator::shuffle(mask, +value, (lane & (width - 1)) >= step ? lane - step : lane);
}
template <typename T>
inline auto __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32) {
    const unsigned lane = emulator::lane(), other = lane + (distance & 31);
    return emulator::shuffle(mask, +value, other <= (lane | (width - 1)) ? other : lane);
}
template <typename T>
inline auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    const unsigned lane = emulator::lane(), other = lane ^ (flip & 31);
    return emulator::shuffle(mask, +value, other <= (lane | (width - 1)) ? other : lane);
}

#define EMULATOR_REDUCE(name, call, T) \
    inline T name(unsigned mask, T value) { return emulator_warp_call(WarpCall::call, mask, value, 0); }
EMULATOR_REDUCE(__reduce_add_sync, add, unsigned)
EMULATOR_REDUCE(__reduce_add_sync, add, int)
EMULATOR_REDUCE(__reduce_min_sync, min, unsigned)
EMULATOR_REDUCE(__reduce_min_sync, min, int)
EMULATOR_REDUCE(__reduce_max_sync, max, unsigned)
EMULATOR_REDUCE(__reduce_max_sync, max, int)
EMULATOR_REDUCE(__reduce_or_sync, or_, unsigned)
EMULATOR_REDUCE(__reduce_and_sync, and_, unsigned)
EMULATOR_REDUCE(__reduce_xor_sync, xor_, unsigned)

// What the Python side reads from a compiled file.

extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
extern "C" __global__ char* const emulator_static_shared[2] = {__bss_start, _end};

template <typename Argument>
constexpr unsigned long emulator_argument_bytes(void (*)(Argument)) { return sizeof(Argument); }

template <typename Argument>
inline void emulator_call(void (*kernel)(Argument), const void* argument) {
    kernel(*static_cast<const Argument*>(argument));
}

#define EMULATOR_DEFINE(name) extern "C" { __global__ int name = -1; }
#define EMULATOR_KERNEL(name)                                                                        \
    extern "C" __global__ const unsigned long emulator_bytes_##name = emulator_argument_bytes(name); \
    extern "C" __global__ void emulator_call_##name(const void* argument) { emulator_call(name, argument); }
