// Add up the terms of a condition. Each kind of sum gives a whole number to test: see `Sum`.

#include "common/basics.cuh"

enum { EXACT, AS_UPLOADED, ROUNDED };
enum { I4, I8, F8 };  // the types of a column's cells

// A double's rank among all doubles, counted from 0 for either zero.
__device__ __forceinline__ i64 ordinal(f64 value) {
    const i64 bits = __double_as_longlong(value);
    return bits < 0 ? -(bits & 0x7fffffffffffffffll) : bits;
}

// A sum in doubles. It keeps about 14 digits of its terms, so that 0.1 + 0.2 is still 0.3.
struct RoundedSum {
    f64 sum, size;

    __device__ __forceinline__ void add(i64 factor_bits, f64 cell) {
        const f64 term = __longlong_as_double(factor_bits) * cell;
        sum += term, size += fabs(term);
    }

    __device__ __forceinline__ i64 kept() const {
        const i32 exponent = (i32)(__double_as_longlong(size) >> 52) - 1022;
        const u32 decimals = (47 - exponent) * 1233 >> 12;  // 1233 / 4096 is about log10(2)
        if (decimals > 22) return sum == sum ? ordinal(sum) : 0;  // infinities may cancel
        u64 fives = 1;
        ROLLED for (u32 bit = 0, power = 5; bit < 4; ++bit, power *= power) {
            if (decimals >> bit & 1) fives *= power;
        }
        const f64 scale = (f64)(decimals & 16 ? fives * 152587890625 : fives) * (1u << decimals);
        return ordinal(rint(sum * scale) / scale);
    }
};
