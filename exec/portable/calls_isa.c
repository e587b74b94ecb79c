/* The steps that call a function. SLEEF's cinz_ family uses no fused multiply-add, so unlike its
 * others it runs on every CPU, and gives the same bits at every vector width. */
#include "exec/portable/steps.h"

#include <fenv.h>
#include <sleef.h>

#ifdef SLEEF_TAKES_SCALARS
typedef f64 doubles;
#else
typedef vec_f64 doubles LOOSE;
#endif

/* A call is dear, so it stops at the last item that counts, and not at the end of a block. */
#define CALL(name, Lane, Item, formula)                                                            \
    static void name(const cf_tile_step *step, cf_lane_tile *tile) {                               \
        cf_slot x = tile->slots[step->in[0]], y = tile->slots[step->in[1]];                        \
        Item *out = (Item *)tile->slots[step->out].data;                                           \
        for (size_t i = 0; i * sizeof(Item) < sizeof(Lane) * tile->rows * tile->cols; i++) {       \
            __attribute__((unused)) const Item *a = (Item *)x.data + (i & x.pace),                 \
                                               *b = (Item *)y.data + (i & y.pace);                 \
            out[i] = formula;                                                                      \
        }                                                                                          \
    }

static uint64_t power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

/* Unlike pow, powl does not vary with the CPU. But on x86-64 it runs on the x87, whose rounding
 * mode and traps are still the caller's. */
static double long_power(double base, double exponent) {
    fenv_t saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    volatile double result = (double)powl(base, exponent); /* Rounded before the mode goes back. */
    fesetenv(&saved);
    return result;
}

/* SLEEF's overflows just short of the largest double. */
static doubles power_of_doubles(doubles base, doubles exponent) {
    doubles result = SLEEF_F64(pow)(base, exponent);
    f64 *lanes = (f64 *)&result;
    for (size_t i = 0; i < sizeof result / sizeof *lanes; i++)
        if (isinf(lanes[i])) lanes[i] = long_power(((f64 *)&base)[i], ((f64 *)&exponent)[i]);
    return result;
}

// clang-format off
#define SLEEF_CALLS(X) /* op, function, operands */                                                \
    X(EXPM1, expm1, *a) X(ERF, erf, *a)                                                            \
    X(LOG, log, *a)     X(LOG1P, log1p, *a) X(LOG2, log2, *a)   X(LOG10, log10, *a)                \
    X(SIN, sin, *a)     X(COS, cos, *a)     X(TAN, tan, *a)                                        \
    X(ASIN, asin, *a)   X(ACOS, acos, *a)   X(ATAN, atan, *a)   X(ATAN2, atan2, *a, *b)            \
    X(SINH, sinh, *a)   X(COSH, cosh, *a)                                                          \
    X(ASINH, asinh, *a) X(ACOSH, acosh, *a) X(ATANH, atanh, *a)

#define SLEEF_CALL(op, name, ...) CALL(name##_f64, f64, doubles, SLEEF_F64(name)(__VA_ARGS__))
SLEEF_CALLS(SLEEF_CALL)

/* An fmod is exact, so every libm agrees on it, while SLEEF's gives up on a large quotient. */
CALL(fmod_f64, f64, f64, fmod(*a, *b))
CALL(pow_f64, f64, doubles, power_of_doubles(*a, *b))
CALL(pow_i32, u32, u32, (uint32_t)power(*a, *b))
CALL(pow_i64, u64, u64, power(*a, *b))

#define SLEEF_ROW(op, name, ...) [CF_OP_##op][CF_IR_F64] = name##_f64,
const cf_call_table CF_ISA_NAME(cf_portable_calls) = {{
    SLEEF_CALLS(SLEEF_ROW)
    [CF_OP_FMOD][CF_IR_F64] = fmod_f64, [CF_OP_POW][CF_IR_F64] = pow_f64,
    [CF_OP_POW][CF_IR_I32] = pow_i32,   [CF_OP_POW][CF_IR_I64] = pow_i64,
}};
// clang-format on
