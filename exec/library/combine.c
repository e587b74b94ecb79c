/* The arithmetic of scans and scatters. */
#include "exec/library/parts.h"

#include <math.h>

/* A loop uses just the one member that its dtype selects, which then lives in a register. */
typedef struct {
    int64_t word;
    float f32;
    double f64;
} element;

CF_SPECIALISED bool is_wide(cf_dtype dtype) { return dtype == CF_I64 || dtype == CF_U64; }

CF_SPECIALISED element get(cf_dtype dtype, const void *elements, int64_t index) {
    if (dtype == CF_F32) return (element){.f32 = ((const cf_loose_f32 *)elements)[index]};
    if (dtype == CF_F64) return (element){.f64 = ((const cf_loose_f64 *)elements)[index]};
    return (element){.word = cf_word_get(elements, index, is_wide(dtype))};
}

CF_SPECIALISED void set(cf_dtype dtype, void *elements, int64_t index, element x) {
    if (dtype == CF_F32)
        ((cf_loose_f32 *)elements)[index] = x.f32;
    else if (dtype == CF_F64)
        ((cf_loose_f64 *)elements)[index] = x.f64;
    else
        cf_word_set(elements, index, x.word, is_wide(dtype));
}

/* NaN always wins, and -0 is below +0. */
CF_SPECIALISED bool float_wins(cf_op op, double challenger, double holder) {
    if (op == CF_OP_MIN ? challenger > holder : challenger < holder) return false;
    if (challenger == holder) return (signbit(challenger) != 0) == (op == CF_OP_MIN);
    return !isnan(holder);
}

CF_SPECIALISED bool wins(cf_op op, cf_dtype dtype, element challenger, element holder) {
    if (dtype == CF_F32) return float_wins(op, challenger.f32, holder.f32);
    if (dtype == CF_F64) return float_wins(op, challenger.f64, holder.f64);
    /* Extending the sign of a u32 keeps the unsigned order. */
    bool below = dtype == CF_I32 || dtype == CF_I64
                     ? challenger.word < holder.word
                     : (uint64_t)challenger.word < (uint64_t)holder.word;
    return below == (op == CF_OP_MIN);
}

CF_SPECIALISED element combine(cf_op op, cf_dtype dtype, element a, element b) {
    uint64_t x = (uint64_t)a.word, y = (uint64_t)b.word;
    if (op == CF_OP_ADD) return (element){(int64_t)(x + y), a.f32 + b.f32, a.f64 + b.f64};
    if (op == CF_OP_MUL) return (element){(int64_t)(x * y), a.f32 * b.f32, a.f64 * b.f64};
    return wins(op, dtype, b, a) ? b : a;
}

/* Picks the float that wins by its bits, which as integers have the same order once a negative
 * number's are turned. A compiler would make branches of a comparison of floats. */
#define PICK(name, Float, Bits, magnitude)                                                         \
    CF_SPECIALISED Float name(cf_op op, Float holder, Float challenger) {                          \
        union {                                                                                    \
            Float number;                                                                          \
            Bits bits;                                                                             \
        } a = {holder}, b = {challenger};                                                          \
        Bits x = a.bits ^ (a.bits >> (8 * sizeof a - 1) & (magnitude));                            \
        Bits y = b.bits ^ (b.bits >> (8 * sizeof b - 1) & (magnitude));                            \
        Bits better = op == CF_OP_MIN ? y < x : y > x;                                             \
        Bits taken = (holder == holder) & (better | (challenger != challenger));                   \
        a.bits ^= (a.bits ^ b.bits) & -taken;                                                      \
        return a.number;                                                                           \
    }
PICK(pick_f32, float, int32_t, INT32_MAX)
PICK(pick_f64, double, int64_t, INT64_MAX)

/* As combine, with no branch. A running extreme seldom changes, but in a scatter either side may
 * win. */
CF_SPECIALISED element update(cf_op op, cf_dtype dtype, element a, element b) {
    if (op == CF_OP_ADD || op == CF_OP_MUL || (dtype != CF_F32 && dtype != CF_F64))
        return combine(op, dtype, a, b);
    return (element){0, pick_f32(op, a.f32, b.f32), pick_f64(op, a.f64, b.f64)};
}

CF_SPECIALISED void run_lines(cf_op op, cf_dtype dtype, cf_combination job, int64_t first,
                              int lines) {
    element totals[CF_LINES_AT_ONCE];
    int64_t at = first * job.pitch;
#pragma GCC unroll 4
    for (int line = 0; line < lines; line++) {
        totals[line] = get(dtype, job.in, at + line * job.pitch);
        set(dtype, job.out, at + line * job.pitch, totals[line]);
    }
    for (int64_t i = 1; i < job.count; i++) {
        at += job.step;
#pragma GCC unroll 4
        for (int line = 0; line < lines; line++) {
            totals[line] =
                combine(op, dtype, totals[line], get(dtype, job.in, at + line * job.pitch));
            set(dtype, job.out, at + line * job.pitch, totals[line]);
        }
    }
}

CF_SPECIALISED void run_at(cf_op op, cf_dtype dtype, cf_combination job, int64_t line) {
    for (int64_t i = 0; i < job.count; i++) {
        const int64_t at = job.offsets[i] + line;
        set(dtype, job.out, at,
            update(op, dtype, get(dtype, job.out, at),
                   get(dtype, job.in, line * job.pitch + i * job.step)));
    }
}

CF_SPECIALISED void run(cf_op op, cf_dtype dtype, cf_combination job) {
    if (job.form == CF_COMBINE_PAIRS) {
        for (int64_t i = 0; i < job.count; i++)
            set(dtype, job.out, i,
                update(op, dtype, get(dtype, job.earlier, i), get(dtype, job.in, i)));
    } else if (job.form == CF_COMBINE_AT) {
        for (int64_t line = 0; line < job.lines; line++)
            run_at(op, dtype, job, line);
    } else {
        int64_t line = 0;
        for (; line + CF_LINES_AT_ONCE <= job.lines; line += CF_LINES_AT_ONCE)
            run_lines(op, dtype, job, line, CF_LINES_AT_ONCE);
        if (job.lines & 2) run_lines(op, dtype, job, line, 2);
        if (job.lines & 1) run_lines(op, dtype, job, job.lines - 1, 1);
    }
}

CF_SPECIALISED void run_op(cf_op op, const cf_combination *job) {
    /* The sign makes no difference to a sum or a product that wraps. */
    bool orders = op == CF_OP_MIN || op == CF_OP_MAX;
    switch (job->dtype) {
    case CF_I32: run(op, CF_I32, *job); break;
    case CF_I64: run(op, CF_I64, *job); break;
    case CF_U32: run(op, orders ? CF_U32 : CF_I32, *job); break;
    case CF_U64: run(op, orders ? CF_U64 : CF_I64, *job); break;
    case CF_F64: run(op, CF_F64, *job); break;
    default: run(op, CF_F32, *job); break;
    }
}

void cf_combine(const cf_combination *job) {
    switch (job->op) {
    case CF_OP_ADD: run_op(CF_OP_ADD, job); break;
    case CF_OP_MUL: run_op(CF_OP_MUL, job); break;
    case CF_OP_MIN: run_op(CF_OP_MIN, job); break;
    default: run_op(CF_OP_MAX, job); break;
    }
}
