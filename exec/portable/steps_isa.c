/* The elementwise steps: one formula each, in a loop that the compiler vectorises. */
#include "exec/portable/steps.h"

/* A step that makes items of type R from a[i] of type A, and b[i] and c[i] of type B. An item is a
 * lane, or else a vector of `lanes`. */
#define STEP_BY(lanes, name, R, A, B, formula)                                                     \
    static void name(const cf_tile_step *step, cf_lane_tile *tile) {                               \
        R *out = (R *)tile->slots[step->out].data;                                                 \
        cursor x = cursor_of(tile, step->in[0], sizeof(A) / (lanes));                              \
        cursor y = cursor_of(tile, step->in[1], sizeof(B) / (lanes));                              \
        cursor z = cursor_of(tile, step->in[2], sizeof(B) / (lanes));                              \
        __attribute__((unused)) int count = step->count & 31;                                      \
        for (int left = tile->blocks; left > 0; left--) {                                          \
            const A *a = (A *)x.at;                                                                \
            __attribute__((unused)) const B *b = (B *)y.at, *c = (B *)z.at;                        \
            INDEPENDENT for (int i = 0; i < BLOCK / (lanes); i++) out[i] = formula;                \
            out += BLOCK / (lanes), x.at += x.stride, y.at += y.stride, z.at += z.stride;          \
        }                                                                                          \
    }
#define STEP(name, R, A, B, formula) STEP_BY(1, name, R, A, B, formula)
#define SAME(name, T, formula) STEP(name, T, T, T, formula)
#define FROM(name, R, A, formula) STEP(name, R, A, A, formula)
#define COMPARE(name, T, relation) FROM(name, i32, T, -(a[i] relation b[i]))

/* Any quotient of 32-bit integers is far enough from a whole number for a double to truncate it
 * rightly, and unlike theirs, its division has a vector form. */
LANE_FUNCTION uint32_t divide_i32(int32_t a, int32_t b) {
    int32_t special = (b == 0) | (b == -1);
    int32_t quotient = (int32_t)((double)a / (b + 2 * special));
    return special ? (uint32_t)a * (uint32_t)b : (uint32_t)quotient;
}

LANE_FUNCTION uint64_t divide_u64(uint64_t a, uint64_t b) {
    if (b == 0) return 0;
    return (a | b) >> 32 ? a / b : (uint32_t)a / (uint32_t)b;
}

LANE_FUNCTION uint64_t divide_i64(int64_t a, int64_t b) {
    if ((a | b) >= 0) return divide_u64((uint64_t)a, (uint64_t)b);
    return b == 0 || b == -1 ? (uint64_t)a * (uint64_t)b : (uint64_t)(a / b);
}

/* C leaves a conversion out of range undefined. */
#define IN_RANGE(x, limit) ((x) < (limit) ? GREATER(x, -(limit)) : -(limit))

// clang-format off
#define INTEGER_STEPS(n, I, U)                                                                     \
    SAME(add_i##n, U, a[i] + b[i])                                                                 \
    SAME(sub_i##n, U, a[i] - b[i])                                                                 \
    SAME(mul_i##n, U, a[i] * b[i])                                                                 \
    FROM(div_i##n, U, I, divide_i##n(a[i], b[i]))                                                  \
    SAME(div_u##n, U, (U)divide_u64(a[i], b[i]))                                                   \
    SAME(min_i##n, I, LESSER(a[i], b[i]))                                                          \
    SAME(max_i##n, I, GREATER(a[i], b[i]))                                                         \
    SAME(min_u##n, U, LESSER(a[i], b[i]))                                                          \
    SAME(max_u##n, U, GREATER(a[i], b[i]))                                                         \
    SAME(copy_##n, U, a[i])                                                                        \
    SAME(and_##n, U, a[i] & b[i])                                                                  \
    SAME(or_##n, U, a[i] | b[i])                                                                   \
    SAME(xor_##n, U, a[i] ^ b[i])                                                                  \
    SAME(shl_i##n, U, a[i] << (b[i] & (n - 1)) & -(U)(b[i] < n))                                   \
    SAME(shr_u##n, U, a[i] >> (b[i] & (n - 1)) & -(U)(b[i] < n))                                   \
    STEP(shr_i##n, I, I, U, a[i] >> LESSER(b[i], n - 1))                                           \
    STEP(select_##n, I, i32, I, ((b[i] ^ c[i]) & a[i]) ^ c[i])                                     \
    COMPARE(eq_i##n, I, ==)                                                                        \
    COMPARE(ne_i##n, I, !=)                                                                        \
    COMPARE(lt_i##n, I, <)                                                                         \
    COMPARE(le_i##n, I, <=)                                                                        \
    COMPARE(lt_u##n, U, <)                                                                         \
    FROM(i##n##_to_f32, f32, I, (float)a[i])                                                       \
    FROM(i##n##_to_f64, f64, I, (double)a[i])

/* `s` is the suffix of the type's functions and literals. */
#define FLOAT_STEPS(n, F, s)                                                                       \
    SAME(add_f##n, F, a[i] + b[i])                                                                 \
    SAME(sub_f##n, F, a[i] - b[i])                                                                 \
    SAME(mul_f##n, F, a[i] * b[i])                                                                 \
    SAME(div_f##n, F, a[i] / b[i])                                                                 \
    SAME(min_f##n, F, min##n(a[i], b[i]))                                                          \
    SAME(max_f##n, F, max##n(a[i], b[i]))                                                          \
    SAME(lesser_f##n, F, LESSER(a[i], b[i]))                                                       \
    SAME(greater_f##n, F, GREATER(a[i], b[i]))                                                     \
    SAME(sqrt_f##n, F, sqrt##s(a[i]))                                                              \
    SAME(nearest_f##n, F, rint##s(a[i]))                                                           \
    SAME(floor_f##n, F, floor##s(a[i]))                                                            \
    SAME(ceil_f##n, F, ceil##s(a[i]))                                                              \
    SAME(trunc_f##n, F, trunc##s(a[i]))                                                            \
    COMPARE(eq_f##n, F, ==)                                                                        \
    COMPARE(ne_f##n, F, !=)                                                                        \
    COMPARE(lt_f##n, F, <)                                                                         \
    COMPARE(le_f##n, F, <=)                                                                        \
    FROM(f##n##_to_i32, i32, F, (int32_t)IN_RANGE(a[i], 0x1p31##s))                                \
    FROM(f##n##_to_i64, i64, F, (int64_t)IN_RANGE(a[i], 0x1p63##s))

INTEGER_STEPS(32, i32, u32)
INTEGER_STEPS(64, i64, u64)
FLOAT_STEPS(32, f32, f)
FLOAT_STEPS(64, f64, )

SAME(fma_f32, f32, fma32(a[i], b[i], c[i]))
SAME(fma_f64, f64, fma(a[i], b[i], c[i]))
SAME(shl_by_constant, u32, a[i] << count)
SAME(shr_by_constant, i32, a[i] >> count)
SAME(shr_u_by_constant, u32, a[i] >> count)
FROM(i32_to_i64, i64, i32, a[i])
FROM(i64_to_i32, u32, u64, (uint32_t)a[i])
FROM(f32_to_f64, f64, f32, a[i])
FROM(f64_to_f32, f32, f64, (float)a[i])
FROM(write_8, u8, u32, (uint8_t)a[i])
FROM(write_16, u16, u32, (uint16_t)a[i])
FROM(write_bf16, u16, u32, (uint16_t)(a[i] >> 16))

#ifdef VECTOR_CONVERTS
/* Compilers do not find the f16 conversions, and widen in several steps where one would do. */
typedef half_vec halves LOOSE;
typedef struct { char at[LANES]; } bytes;
#define CONVERT(name, R, A, formula) STEP_BY(LANES, name, R, A, A, formula)
CONVERT(read_u8, floats, bytes, (vec)load_bytes(a[i].at, false))
CONVERT(read_i8, floats, bytes, (vec)load_bytes(a[i].at, true))
CONVERT(read_u16, floats, halves, (vec)widen_u16(a[i]))
CONVERT(read_i16, floats, halves, (vec)widen_i16(a[i]))
CONVERT(read_bf16, floats, halves, (vec)(widen_u16(a[i]) << 16))
CONVERT(read_f16, floats, halves, widen_f16(a[i]))
CONVERT(write_f16, halves, floats, narrow_f16(a[i]))
CONVERT(encode_f16, floats, floats, (vec)widen_u16(narrow_f16(a[i])))
CONVERT(round_f16, floats, floats, widen_f16(narrow_f16(a[i])))
#else
FROM(read_u8, u32, u8, a[i])
FROM(read_i8, i32, i8, a[i])
FROM(read_u16, u32, u16, a[i])
FROM(read_i16, i32, i16, a[i])
FROM(read_bf16, u32, u16, (uint32_t)a[i] << 16)
FROM(read_f16, f32, u16, from_f16(a[i]))
FROM(write_f16, u16, f32, (uint16_t)to_f16(a[i]))
FROM(encode_f16, u32, f32, to_f16(a[i]))
FROM(round_f16, f32, f32, from_f16(to_f16(a[i])))
#endif
FROM(decode_f16, f32, u32, from_f16(a[i]))

#ifdef VECTOR_SCALES
STEP_BY(LANES, scale_f32, floats, floats, floats, scale_by_power(a[i], b[i]))
#else
SAME(scale_f32, f32, scale32(a[i], b[i]))
#endif

/* A step is bound by its store, so a second instruction in it is nearly free. */
#define PAIRS(X) /* name, type, lane, first, second, position, formula */                          \
    X(add_add,  F32, f32, ADD,    ADD,     0, (a[i] + b[i]) + c[i])                                \
    X(add_mul,  F32, f32, ADD,    MUL,     0, (a[i] + b[i]) * c[i])                                \
    X(sub_mul,  F32, f32, SUB,    MUL,     0, (a[i] - b[i]) * c[i])                                \
    X(mul_add,  F32, f32, MUL,    ADD,     0, a[i] * b[i] + c[i])                                  \
    X(mul_sub,  F32, f32, MUL,    SUB,     0, a[i] * b[i] - c[i])                                  \
    X(mul_from, F32, f32, MUL,    SUB,     1, c[i] - a[i] * b[i])                                  \
    X(mul_mul,  F32, f32, MUL,    MUL,     0, (a[i] * b[i]) * c[i])                                \
    X(add_into, F32, f32, ADD,    DIV,     1, c[i] / (a[i] + b[i]))                                \
    X(div_mul,  F32, f32, DIV,    MUL,     0, (a[i] / b[i]) * c[i])                                \
    X(clamp,    F32, f32, LESSER, GREATER, 1, GREATER(c[i], LESSER(a[i], b[i])))                   \
    X(and_or_f, F32, u32, AND,    OR,      0, (a[i] & b[i]) | c[i])                                \
    X(and_add,  I32, u32, AND,    ADD,     0, (a[i] & b[i]) + c[i])                                \
    X(add_add_i, I32, u32, ADD,   ADD,     0, (a[i] + b[i]) + c[i])
// clang-format on

#define PAIR_STEP(name, type, lane, first, second, position, formula) SAME(name, lane, formula)
#define PAIR_ROW(name, type, lane, first, second, position, formula)                               \
    {CF_IR_##type, CF_IR_##first, CF_IR_##second, position, name},
PAIRS(PAIR_STEP)
static const cf_step_pair pairs[] = {PAIRS(PAIR_ROW){0}};

/* Horner's rule, with a block's sums in registers all the way. */
static void polynomial(const cf_tile_step *step, cf_lane_tile *tile) {
    f32 *out = (f32 *)tile->slots[step->out].data;
    cursor in = cursor_of(tile, step->in[0], sizeof(float));
    for (int left = tile->blocks; left > 0; left--, out += BLOCK, in.at += in.stride) {
#ifdef VECTOR_FUSES
        enum { VECTORS = BLOCK / LANES };
        vec sums[VECTORS], x[VECTORS];
        for (int i = 0; i < VECTORS; i++) {
            x[i] = ((floats *)in.at)[i];
            sums[i] = splat(step->coefficients[0]);
        }
        for (int k = 1; k < step->count; k++)
            for (int i = 0; i < VECTORS; i++)
                sums[i] = multiply_add_f32(sums[i], x[i], splat(step->coefficients[k]));
        for (int i = 0; i < VECTORS; i++)
            ((floats *)out)[i] = sums[i];
#else
        float sums[BLOCK];
        for (int i = 0; i < BLOCK; i++)
            sums[i] = step->coefficients[0];
        for (int k = 1; k < step->count; k++)
            for (int i = 0; i < BLOCK; i++)
                sums[i] = fma32(sums[i], ((f32 *)in.at)[i], step->coefficients[k]);
        memcpy(out, sums, sizeof sums);
#endif
    }
}

static void check(const cf_tile_step *step, cf_lane_tile *tile) {
    cf_slot mask = tile->slots[step->in[0]];
    int lanes = mask.pace ? tile->rows * tile->cols : 1;
    uint32_t any = 0;
    for (int i = 0; i < lanes; i++)
        any |= ((u32 *)mask.data)[i];
    tile->fault |= any != 0;
}

#define INTEGERS(name) [CF_IR_I32] = name##32, [CF_IR_I64] = name##64
#define FLOATS(name) [CF_IR_F32] = name##32, [CF_IR_F64] = name##64
#define NUMBERS(name) INTEGERS(name##_i), FLOATS(name##_f)
#define ANY_BITS(name) INTEGERS(name##_), FLOATS(name##_), [CF_IR_MASK] = name##_32

// clang-format off
const cf_step_table CF_ISA_NAME(cf_portable_steps) = {
    .plain = {
        [CF_IR_ADD] = {NUMBERS(add)},         [CF_IR_SUB] = {NUMBERS(sub)},
        [CF_IR_MUL] = {NUMBERS(mul)},         [CF_IR_FMA] = {FLOATS(fma_f)},
        [CF_IR_DIV] = {NUMBERS(div)},         [CF_IR_DIV_U] = {INTEGERS(div_u)},
        [CF_IR_MIN] = {NUMBERS(min)},         [CF_IR_MIN_U] = {INTEGERS(min_u)},
        [CF_IR_MAX] = {NUMBERS(max)},         [CF_IR_MAX_U] = {INTEGERS(max_u)},
        [CF_IR_LESSER] = {FLOATS(lesser_f)},  [CF_IR_GREATER] = {FLOATS(greater_f)},
        [CF_IR_SQRT] = {FLOATS(sqrt_f)},      [CF_IR_SCALE] = {[CF_IR_F32] = scale_f32},
        [CF_IR_AND] = {ANY_BITS(and)},        [CF_IR_OR] = {ANY_BITS(or)},
        [CF_IR_XOR] = {ANY_BITS(xor)},        [CF_IR_SELECT] = {ANY_BITS(select)},
        [CF_IR_SHL] = {INTEGERS(shl_i)},      [CF_IR_CHECK] = {[CF_IR_MASK] = check},
        [CF_IR_SHR] = {INTEGERS(shr_i)},      [CF_IR_SHR_U] = {INTEGERS(shr_u)},
        [CF_IR_EQ] = {NUMBERS(eq)},           [CF_IR_NE] = {NUMBERS(ne)},
        [CF_IR_LT] = {NUMBERS(lt)},           [CF_IR_LT_U] = {INTEGERS(lt_u)},
        [CF_IR_LE] = {NUMBERS(le)},
        [CF_IR_TO_F16] = {[CF_IR_F32] = encode_f16},
        [CF_IR_FROM_F16] = {[CF_IR_I32] = decode_f16},
        [CF_IR_ROUND_F16] = {[CF_IR_F32] = round_f16},
    },
    .convert = {
        [CF_IR_I32] = {FLOATS(i32_to_f), [CF_IR_I64] = i32_to_i64},
        [CF_IR_I64] = {FLOATS(i64_to_f), [CF_IR_I32] = i64_to_i32},
        [CF_IR_F32] = {INTEGERS(f32_to_i), [CF_IR_F64] = f32_to_f64},
        [CF_IR_F64] = {INTEGERS(f64_to_i), [CF_IR_F32] = f64_to_f32},
    },
    .round = {
        [CF_IR_NEAREST] = {FLOATS(nearest_f)}, [CF_IR_FLOOR] = {FLOATS(floor_f)},
        [CF_IR_CEIL] = {FLOATS(ceil_f)},       [CF_IR_TRUNC] = {FLOATS(trunc_f)},
    },
    .load = {
        [CF_MEM_U8] = read_u8,   [CF_MEM_I8] = read_i8,   [CF_MEM_U16] = read_u16,
        [CF_MEM_I16] = read_i16, [CF_MEM_F16] = read_f16, [CF_MEM_BF16] = read_bf16,
    },
    .store = {
        [CF_MEM_U8] = write_8,     [CF_MEM_I8] = write_8,    [CF_MEM_U16] = write_16,
        [CF_MEM_I16] = write_16,   [CF_MEM_F16] = write_f16, [CF_MEM_BF16] = write_bf16,
        [CF_MEM_BITS32] = copy_32, [CF_MEM_BITS64] = copy_64,
    },
    .shift_by_constant = {
        [CF_IR_SHL] = shl_by_constant, [CF_IR_SHR] = shr_by_constant,
        [CF_IR_SHR_U] = shr_u_by_constant,
    },
    .polynomial = polynomial,
    .pairs = pairs,
};
// clang-format on
