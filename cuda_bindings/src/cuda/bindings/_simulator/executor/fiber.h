// SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
// SPDX-License-Identifier: Apache-2.0

// User-space context switching that avoids the system call in swapcontext.
// fiber_start suspends `from` and calls `body` on a new stack. `body` must not return.

#include <stddef.h>

#if defined(__x86_64__) && !defined(PORTABLE_FIBERS)

// Unlike setjmp and longjmp, this keeps calls and returns paired, so the CPU's return prediction stays correct.
typedef struct {
    void *resume, *stack, *frame;
} Fiber;

static inline void fiber_switch(Fiber *from, Fiber *to) {
    __asm__ volatile("lea 1f(%%rip), %%rax; mov %%rax, (%0); mov %%rsp, 8(%0); mov %%rbp, 16(%0);"
                     "mov 8(%1), %%rsp; mov 16(%1), %%rbp; jmp *(%1); 1:"
                     : "+D"(from), "+S"(to)
                     :
                     : "memory", "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
                       "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
                       "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}

static inline void fiber_start(Fiber *from, void *stack, size_t size, void (*body)(void)) {
    // The stack is aligned as if a call had just pushed its return address.
    Fiber initial = {(void *)body, (void *)((((size_t)stack + size) & ~(size_t)15) - 8), NULL};
    fiber_switch(from, &initial);
}

#else

#include <setjmp.h>
#include <ucontext.h>

typedef struct {
    jmp_buf registers;
} Fiber;

// Declared by its symbol name, because _FORTIFY_SOURCE substitutes a version that aborts on a jump between stacks.
extern void fiber_jump(jmp_buf, int) __asm__("_longjmp") __attribute__((noreturn));

static __attribute__((noinline)) void fiber_switch(Fiber *from, Fiber *to) {
    if (!_setjmp(from->registers)) fiber_jump(to->registers, 1);
}

static __attribute__((noinline)) void fiber_start(Fiber *from, void *stack, size_t size, void (*body)(void)) {
    ucontext_t context;
    if (_setjmp(from->registers)) return;
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = size;
    context.uc_link = NULL;
    makecontext(&context, body, 0);
    setcontext(&context);
}

#endif
