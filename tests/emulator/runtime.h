// What compiled kernels (cuda.h) ask of the scheduler (runtime.cpp).

#pragma GCC visibility push(default)
extern "C" {

struct dim3 {
    unsigned x, y, z;
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
extern unsigned char emulator_dynamic_shared[];
extern unsigned long emulator_idle_naps;  // since an atomic last changed memory

enum class WarpCall { sync, shuffle, ballot, match, add, or_, and_, xor_, min, max };

// Waits for the live lanes of `mask`. Only a shuffle reads `source`.
long long emulator_warp_call(WarpCall call, unsigned mask, long long value, unsigned source);
// Waits for the block's live threads, and counts those that passed true.
int emulator_barrier(bool vote);
void emulator_nap();
void emulator_await_previous_kernel();
[[noreturn]] void emulator_exit();  // of this thread
[[noreturn]] void emulator_fault(const char* what);
}
#pragma GCC visibility pop
