/* What the IR's instructions do to one lane, for the files that are built for each instruction set.
 * Nothing here branches, so the compiler can vectorise the loops around it. */
#ifndef CF_EXEC_PORTABLE_STEPS_H
#define CF_EXEC_PORTABLE_STEPS_H

#include "exec/portable/program.h"
#include "exec/vector.h"

#include <math.h>
#include <string.h>

enum { BLOCK = VECTOR_BYTES > 32 ? VECTOR_BYTES : 32 };

_Static_assert(BLOCK * 4 >= CF_IR_REDUCE_BYTES, "a block must fill a reduction's accumulators");

/* Arguments may lie anywhere, and a slot is read as any type of its width. */
#define LOOSE __attribute__((aligned(1), may_alias))
typedef int8_t i8;
typedef uint8_t u8;
typedef int16_t i16 LOOSE;
typedef uint16_t u16 LOOSE;
typedef int32_t i32 LOOSE;
typedef uint32_t u32 LOOSE;
typedef int64_t i64 LOOSE;
typedef uint64_t u64 LOOSE;
typedef float f32 LOOSE;
typedef double f64 LOOSE;
typedef vec floats LOOSE;

#define LANE_FUNCTION static inline __attribute__((always_inline))
#define REINTERPRET(from, to, x)                                                                   \
    ((union {                                                                                      \
         from source;                                                                              \
         to target;                                                                                \
     }){x}                                                                                         \
         .target)

LANE_FUNCTION uint32_t bits32(float x) { return REINTERPRET(float, uint32_t, x); }
LANE_FUNCTION uint64_t bits64(double x) { return REINTERPRET(double, uint64_t, x); }
LANE_FUNCTION float float32(uint32_t x) { return REINTERPRET(uint32_t, float, x); }
LANE_FUNCTION double float64(uint64_t x) { return REINTERPRET(uint64_t, double, x); }

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

/* The two orders differ only for a NaN or two zeros, and then OR keeps the NaN or the minus. */
LANE_FUNCTION float min32(float a, float b) {
    return float32(bits32(LESSER(a, b)) | bits32(LESSER(b, a)));
}
LANE_FUNCTION double min64(double a, double b) {
    return float64(bits64(LESSER(a, b)) | bits64(LESSER(b, a)));
}
LANE_FUNCTION float max32(float a, float b) { return -min32(-a, -b); }
LANE_FUNCTION double max64(double a, double b) { return -min64(-a, -b); }

LANE_FUNCTION float fma32(float a, float b, float c) {
#if defined(VECTOR_FUSES) || defined(SCALAR_FUSES)
    return fmaf(a, b, c);
#else
    /* The product is exact in a double. Rounding the sum to odd then lets it round again safely. */
    double product = (double)a * b, sum = product + c, from_c = sum - product;
    double error = (product - (sum - from_c)) + (c - from_c);
    uint64_t inexact = bits64(fabs(error) > 0 ? 0x1p-1074 : 0);
    uint64_t too_large = (bits64(error) ^ bits64(sum)) >> 63 & inexact;
    return (float)float64((bits64(sum) - too_large) | inexact);
#endif
}

/* In two halves, since 2^b itself may be no float. Only the second product rounds. */
LANE_FUNCTION float scale32(float a, float b) {
    uint32_t biased_twice = bits32(b + (0x1.8p23f + 2 * 127)), half = biased_twice >> 1;
    return a * float32(half << 23) * float32((biased_twice - half) << 23);
}

/* These two give what F16C does, NaN payloads included. */
LANE_FUNCTION float from_f16(uint32_t half) {
    uint32_t magnitude = half & 0x7FFF;
    uint32_t normal = (magnitude << 13) + ((127 - 15) << 23);
    uint32_t subnormal = bits32((float)(int32_t)magnitude * 0x1p-24f);
    uint32_t tiny = -(uint32_t)(magnitude < 0x400);
    uint32_t special = (-(uint32_t)(magnitude >= 0x7C00) & 0x7F800000) |
                       (-(uint32_t)(magnitude > 0x7C00) & 0x400000);
    return float32((subnormal & tiny) | (normal & ~tiny) | special | (half & 0x8000) << 16);
}

LANE_FUNCTION uint32_t to_f16(float x) {
    int32_t magnitude = (int32_t)(bits32(x) & 0x7FFFFFFF);
    int32_t normal = (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    uint32_t subnormal = bits32(fabsf(x) + 0.5f) - bits32(0.5f);
    uint32_t tiny = -(uint32_t)(magnitude < (127 - 14) << 23);
    uint32_t payload = -(uint32_t)(magnitude > 0x7F800000) & (0x200 | (magnitude >> 13 & 0x3FF));
    return (subnormal & tiny) | (LESSER(normal, 0x7C00) & ~tiny) | payload |
           (bits32(x) >> 16 & 0x8000);
}

/* A step's place in a slot, which moves on a block at a time. */
typedef struct {
    char *at;
    intptr_t stride;
} cursor;

LANE_FUNCTION cursor cursor_of(const cf_lane_tile *tile, int slot, size_t lane_bytes) {
    return (cursor){tile->slots[slot].data,
                    tile->slots[slot].pace & (intptr_t)(BLOCK * lane_bytes)};
}

/* Says that a loop's lanes are independent, though its result may lie over an operand. */
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#endif
