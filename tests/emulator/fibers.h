// Cooperative threads. `swapcontext` makes a system call per switch, so x86-64 has its own.

#if defined(__x86_64__) && !defined(PORTABLE_FIBERS)

struct Fiber {
    void* stack_pointer;
};

extern "C" __attribute__((visibility("hidden"))) void switch_fiber(Fiber* from, Fiber* to);
asm(R"(
    .pushsection .text
switch_fiber:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

inline void start_fiber(Fiber* fiber, char* stack, size_t bytes, void (*entry)()) {
    void** top = reinterpret_cast<void**>(stack + bytes);
    top[-1] = nullptr;  // where `entry` would return to
    top[-2] = reinterpret_cast<void*>(entry);
    fiber->stack_pointer = top - 8;  // below the six saved registers
}

#else

#include <ucontext.h>

using Fiber = ucontext_t;

inline void switch_fiber(Fiber* from, Fiber* to) { swapcontext(from, to); }

inline void start_fiber(Fiber* fiber, char* stack, size_t bytes, void (*entry)()) {
    getcontext(fiber);
    fiber->uc_stack = {stack, 0, bytes};
    fiber->uc_link = nullptr;
    makecontext(fiber, entry, 0);
}

#endif
