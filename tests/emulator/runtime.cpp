// Runs one block at a time, its threads as fibers.
//
// A thread runs until it has to wait, and a warp until none of its lanes can go on. Threads are
// thus as far out of step as CUDA allows, so a missing barrier shows as a wrong result.
//
// In an early kernel, what the previous kernel changed is undone while a warp runs that has neither
// waited for it nor met, at a barrier, one that has. The wait holds up no other warp, so that it
// cannot stand in for a barrier.

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "fibers.h"
#include "runtime.h"

using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = 128 * 1024 + 320;  // not a power of two, to spread over the cache
constexpr size_t MAX_SHARED_BYTES = 1 << 20, CANARY_BYTES = 4096;
constexpr unsigned long MAX_IDLE_NAPS = 1 << 21;
constexpr unsigned char POISON = 0xA5, CANARY = 0xC3;

enum Order : u32 { FORWARD, REVERSE, SHUFFLED };

struct Change {  // as a row of `_changes` in device.py
    u64* word;
    u64 flipped;
};

struct Grid {  // as `_Grid` in device.py
    void (*call)(const void*);
    const void* argument;
    char* const* static_shared;
    const u32* blocks;  // in the order to run them
    const Change* changes;  // by the previous kernel
    u64 change_count, seed;
    u32 blocks_x, blocks_y, threads, shared_bytes, order, is_early;
};

struct Warp {
    // Sets of lanes; the other live ones are at the barrier.
    u32 live, ready, napping, calling, awaiting;
    bool is_ahead;  // of the previous kernel
    WarpCall call[32];
    u32 mask[32], source[32];
    long long value[32], result[32];
};

extern "C" {
dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(1024) unsigned char emulator_dynamic_shared[MAX_SHARED_BYTES + CANARY_BYTES];
unsigned long emulator_idle_naps;
}

namespace {

Grid grid;
Warp warps[MAX_THREADS / 32];
Fiber scheduler, fibers[MAX_THREADS];
alignas(64) char stacks[MAX_THREADS][STACK_BYTES], signal_stack[1 << 16];
u32 votes, counted_votes;
bool is_undone;
sigjmp_buf on_fault;
char message[256];

#define EACH_LANE(lane, lanes) \
    for (u32 rest = (lanes), lane; rest && (lane = __builtin_ctz(rest), true); rest &= rest - 1)

u32 pick(u32 choices) {
    if (grid.order == FORWARD) return __builtin_ctz(choices);
    if (grid.order == REVERSE) return 31 - __builtin_clz(choices);
    grid.seed = grid.seed * 6364136223846793005ull + 1442695040888963407ull;
    const u32 turn = grid.seed >> 59;
    return (__builtin_ctz(choices >> turn | choices << (-turn & 31)) + turn) & 31;
}

void run_a_lane(u32 warp, Fiber* from) {
    const u32 lane = pick(warps[warp].ready);
    warps[warp].ready &= ~(1u << lane);
    threadIdx.x = warp * 32 + lane;
    if (from != &fibers[threadIdx.x]) switch_fiber(from, &fibers[threadIdx.x]);
}

void give_way() {
    const u32 thread = threadIdx.x;
    if (warps[thread / 32].ready) run_a_lane(thread / 32, &fibers[thread]);
    else switch_fiber(&fibers[thread], &scheduler);
}

long long combine(WarpCall call, long long total, long long value) {
    switch (call) {
        case WarpCall::add: return total + value;
        case WarpCall::and_: return total & value;
        case WarpCall::xor_: return total ^ value;
        case WarpCall::min: return value < total ? value : total;
        case WarpCall::max: return value > total ? value : total;
        default: return total | value;
    }
}

// Completes the call that `caller` waits in, if all of its lanes have come.
void try_to_finish(Warp& warp, u32 caller) {
    const u32 lanes = warp.mask[caller] & warp.live;
    const WarpCall call = warp.call[caller];
    if (lanes & ~warp.calling) return;
    EACH_LANE(lane, lanes) {
        if (warp.mask[lane] != warp.mask[caller] || warp.call[lane] != call) return;
    }
    if (call == WarpCall::shuffle) {
        EACH_LANE(lane, lanes) {
            const u32 source = warp.source[lane];
            warp.result[lane] = lanes >> source & 1 ? warp.value[source] : POISON * (~0ull / 255);
        }
    } else if (call == WarpCall::match) {
        EACH_LANE(lane, lanes) {
            u32 same = 0;
            EACH_LANE(other, lanes) same |= u32(warp.value[other] == warp.value[lane]) << other;
            warp.result[lane] = same;
        }
    } else if (call != WarpCall::sync) {
        long long total = warp.value[caller];
        EACH_LANE(lane, lanes & ~(1u << caller)) total = combine(call, total, warp.value[lane]);
        EACH_LANE(lane, lanes) warp.result[lane] = total;
    }
    warp.calling &= ~lanes;
    warp.ready |= lanes;
}

void thread_main() {
    grid.call(grid.argument);
    emulator_exit();
}

void undo_previous_kernel(bool undo) {
    if (undo == is_undone) return;
    is_undone = undo;
    const Change* const end = grid.changes + grid.change_count;
    for (const Change* at = grid.changes; at < end; at++) *at->word ^= at->flipped;
}

// Lanes get past the wait only when the rest of their warp has done all that it can without them.
void run_warp(u32 index) {
    Warp& warp = warps[index];
    while (warp.ready) {
        undo_previous_kernel(warp.is_ahead);
        run_a_lane(index, &scheduler);
        if (warp.awaiting) warp.ready = warp.awaiting, warp.awaiting = 0, warp.is_ahead = false;
    }
}

// Runs until every thread has ended or is at the barrier, and says whether any is at the barrier.
bool run_to_barrier(u32 warp_count) {
    for (u32 busy = ~0u >> (32 - warp_count); busy;) {
        for (u32 left = busy; left;) {
            const u32 index = pick(left);
            Warp& warp = warps[index];
            left &= ~(1u << index);
            warp.ready |= warp.napping;
            warp.napping = 0;
            run_warp(index);
            if (!warp.napping) busy &= ~(1u << index);
        }
    }
    bool any_live = false, all_ahead = true;
    for (u32 index = 0; index < warp_count; index++) {
        Warp& warp = warps[index];
        if (warp.calling) {
            threadIdx.x = index * 32 + __builtin_ctz(warp.calling);
            emulator_fault("deadlock: lanes of this warp-wide call's mask never make the same call");
        }
        any_live |= (warp.ready = warp.live) != 0;
        all_ahead &= warp.is_ahead;
    }
    if (all_ahead && !any_live) emulator_fault("the block ended without await_previous_kernel()");
    for (u32 index = 0; index < warp_count; index++) warps[index].is_ahead = all_ahead;
    counted_votes = votes;
    votes = 0;
    return any_live;
}

void run_block() {
    const u32 warp_count = (grid.threads + 31) / 32;
    memset(grid.static_shared[0], POISON, grid.static_shared[1] - grid.static_shared[0]);
    memset(emulator_dynamic_shared, POISON, grid.shared_bytes);
    for (u32 index = 0; index < warp_count; index++) {
        const u32 lanes = grid.threads - index * 32;
        warps[index].live = warps[index].ready = lanes < 32 ? (1u << lanes) - 1 : ~0u;
        warps[index].napping = warps[index].calling = warps[index].awaiting = 0;
        warps[index].is_ahead = grid.is_early;
    }
    for (u32 thread = 0; thread < grid.threads; thread++) {
        start_fiber(&fibers[thread], stacks[thread], STACK_BYTES, thread_main);
    }
    emulator_idle_naps = votes = 0;
    while (run_to_barrier(warp_count)) {}
}

void run_grid() {
    unsigned char* const canary = emulator_dynamic_shared + grid.shared_bytes;
    memset(canary, CANARY, CANARY_BYTES);
    blockDim = {grid.threads, 1, 1};
    gridDim = {grid.blocks_x, grid.blocks_y, 1};
    for (u32 turn = 0; turn < grid.blocks_x * grid.blocks_y; turn++) {
        blockIdx = {grid.blocks[turn] % grid.blocks_x, grid.blocks[turn] / grid.blocks_x, 0};
        run_block();
        if (canary[0] != CANARY || memcmp(canary, canary + 1, CANARY_BYTES - 1)) {
            emulator_fault("the block wrote past its dynamic shared memory");
        }
    }
}

void on_signal(int number) {
    emulator_fault(number == SIGFPE ? "division by zero" : "illegal address");
}

}  // namespace

long long emulator_warp_call(WarpCall call, u32 mask, long long value, u32 source) {
    Warp& warp = warps[threadIdx.x / 32];
    const u32 lane = threadIdx.x % 32;
    if (!(mask >> lane & 1)) emulator_fault("a lane is missing from its own mask");
    warp.call[lane] = call;
    warp.mask[lane] = mask;
    warp.source[lane] = source;
    warp.value[lane] = call == WarpCall::ballot ? value << lane : value;
    warp.calling |= 1u << lane;
    try_to_finish(warp, lane);
    give_way();
    return warp.result[lane];
}

int emulator_barrier(bool vote) {
    votes += vote;
    give_way();
    return counted_votes;
}

void emulator_exit() {
    Warp& warp = warps[threadIdx.x / 32];
    warp.live &= ~(1u << threadIdx.x % 32);
    EACH_LANE(lane, warp.calling) {
        if (warp.calling >> lane & 1) try_to_finish(warp, lane);
    }
    give_way();
    __builtin_unreachable();
}

void emulator_nap() {
    if (++emulator_idle_naps > MAX_IDLE_NAPS) {
        emulator_fault("deadlock: the block waits for something that no thread of it does");
    }
    warps[threadIdx.x / 32].napping |= 1u << threadIdx.x % 32;
    give_way();
}

void emulator_await_previous_kernel() {
    Warp& warp = warps[threadIdx.x / 32];
    if (!warp.is_ahead) return;
    warp.awaiting |= 1u << threadIdx.x % 32;
    give_way();
}

void emulator_fault(const char* what) {
    snprintf(message, sizeof message, "%s (block %u, %u; thread %u)", what, blockIdx.x, blockIdx.y,
             threadIdx.x);
    siglongjmp(on_fault, 1);
}

// Kernels are compiled with -fsanitize=alignment, which calls this.
extern "C" void __ubsan_handle_type_mismatch_v1_abort(void*, void*) {
    emulator_fault("misaligned address");
}

// Returns null, or what went wrong.
extern "C" const char* emulator_run(const Grid* launch) {
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE};
    static struct sigaction handler, before[3];
    static stack_t stack_before;
    const stack_t stack = {signal_stack, 0, sizeof signal_stack};
    handler.sa_handler = on_signal;
    handler.sa_flags = SA_ONSTACK | SA_NODEFER;
    sigaltstack(&stack, &stack_before);
    for (int index = 0; index < 3; index++) sigaction(signals[index], &handler, &before[index]);
    grid = *launch;
    message[0] = 0;
    if (!sigsetjmp(on_fault, 0)) run_grid();
    undo_previous_kernel(false);
    for (int index = 0; index < 3; index++) sigaction(signals[index], &before[index], nullptr);
    sigaltstack(&stack_before, nullptr);
    return message[0] ? message : nullptr;
}
