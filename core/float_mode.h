/* A caller's rounding mode, flush-to-zero flags and traps must change no result, and must be as
 * they were afterwards. Whatever computes with floats runs between these two calls. */
#ifndef CF_CORE_FLOAT_MODE_H
#define CF_CORE_FLOAT_MODE_H

/* A compiler feels free to move arithmetic across them, but not out of a function with this mark.
 */
#define CF_IN_FLOAT_MODE __attribute__((noinline))

#include <stdbool.h>

/* cf_overflow_swap sets the thread's sticky flag of overflow, and says what it was. */

#ifdef __x86_64__
#include <xmmintrin.h>

typedef unsigned cf_float_mode;

enum { CF_MXCSR_OVERFLOW = 0x08, CF_MXCSR_FLAGS = 0x3f, CF_MXCSR_DEFAULT = 0x1f80 };

/* Writing the register stalls the pipeline, so it is left alone when it can be. */
static inline cf_float_mode cf_float_mode_enter(void) {
    cf_float_mode saved = _mm_getcsr();
    if ((saved & ~(unsigned)CF_MXCSR_FLAGS) != CF_MXCSR_DEFAULT) _mm_setcsr(CF_MXCSR_DEFAULT);
    return saved;
}

static inline void cf_float_mode_leave(cf_float_mode saved) {
    if ((saved & ~(unsigned)CF_MXCSR_FLAGS) != CF_MXCSR_DEFAULT) _mm_setcsr(saved);
}

static inline bool cf_overflow_swap(bool raised) {
    unsigned state = _mm_getcsr();
    bool before = state & CF_MXCSR_OVERFLOW;
    if (before != raised) _mm_setcsr(state ^ CF_MXCSR_OVERFLOW);
    return before;
}
#else
#include <fenv.h>

typedef fenv_t cf_float_mode;

static inline cf_float_mode cf_float_mode_enter(void) {
    cf_float_mode saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static inline void cf_float_mode_leave(cf_float_mode saved) { fesetenv(&saved); }

static inline bool cf_overflow_swap(bool raised) {
    bool before = fetestexcept(FE_OVERFLOW);
    if (before != raised) (raised ? feraiseexcept : feclearexcept)(FE_OVERFLOW);
    return before;
}
#endif

#endif
