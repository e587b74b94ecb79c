/* The kernel IR: a loop's body in SSA form, on 32- and 64-bit lanes. Both executors run it, and
 * neither holds any math of its own, so they agree by construction. term.h describes loops.
 *
 * Narrow integers ride in I32 lanes, extended by their sign. Narrow floats ride as F32. Lanes past
 * the end of a row hold anything: they are never stored, reduced or checked, and nothing traps. */
#ifndef CF_FUSION_IR_H
#define CF_FUSION_IR_H

#include "fusion/term.h"

typedef enum { CF_IR_I32, CF_IR_I64, CF_IR_F32, CF_IR_F64, CF_IR_MASK } cf_ir_type;

/* How an argument lies in memory, with no promise of alignment. A narrow integer load extends into
 * I32, and its store keeps the low bits. F16 loads into F32, and its store rounds to nearest even.
 * BF16 loads into F32, and its store keeps the high half. BITS32 and BITS64 suit any lane of that
 * width. */
typedef enum {
    CF_MEM_U8,
    CF_MEM_I8,
    CF_MEM_U16,
    CF_MEM_I16,
    CF_MEM_F16,
    CF_MEM_BF16,
    CF_MEM_BITS32,
    CF_MEM_BITS64
} cf_ir_memory;

/* A REDUCE keeps this many bytes of accumulators, 32 or 16 of them, whatever the instruction set.
 * They start at the identity (-0 for a float sum), and column c goes into accumulator c modulo
 * their count. Then, for h = count / 2 down to 1, acc[i] = acc[i] op acc[i + h]. Last, the
 * argument's element for the row becomes element op acc[0]. */
enum { CF_IR_REDUCE_BYTES = 128 };

/* An op's traits. */
enum {
    CF_IR_EFFECT = 1 << 0,     /* It has no result, and is never dead. */
    CF_IR_ARITHMETIC = 1 << 1, /* Its operands and its result have one type. */
    CF_IR_COMPARES = 1 << 2,   /* Two numbers to a MASK. */
    CF_IR_CONVERTS = 1 << 3,   /* To another type, or by way of one. */
    CF_IR_CALLS = 1 << 4,      /* The portable executor's f64 function for the cf_op `variant`. */
    CF_IR_INT_ONLY = 1 << 5,
    CF_IR_FLOAT_ONLY = 1 << 6,
    CF_IR_BITWISE = 1 << 7, /* On the bits of any type, MASK too. */

    CF_IR_NUMBER_OP = CF_IR_ARITHMETIC,
    CF_IR_INT_OP = CF_IR_ARITHMETIC | CF_IR_INT_ONLY,
    CF_IR_FLOAT_OP = CF_IR_ARITHMETIC | CF_IR_FLOAT_ONLY,
    CF_IR_BITWISE_OP = CF_IR_ARITHMETIC | CF_IR_BITWISE
};

/* An instruction's type is its result's. Integers are signed unless the name ends in _U. */
// clang-format off
#define CF_IR_OPS(X) /* id, operands, traits */                                                    \
    /* imm holds the bits; 0 or 1 for a MASK. */                                                   \
    X(CONST,     0, 0)                                                                             \
    /* Of argument `arg`; `variant` is a cf_ir_memory, imm a cf_access. */                         \
    X(LOAD,      0, 0)                                                                             \
    /* To argument `arg`; `variant` is a cf_ir_memory. Its type is its operand's. imm is 1 if */   \
    /* clamping to a U8 or U16 would give the same as the low bits. */                             \
    X(STORE,     1, CF_IR_EFFECT)                                                                  \
    /* Into argument `arg`; `variant` is ADD, MUL, MIN, MAX, MIN_U or MAX_U. */                    \
    X(REDUCE,    1, CF_IR_EFFECT)                                                                  \
    X(CHECK,     1, CF_IR_EFFECT)    /* The loop reports a fault if the MASK is ever set. */       \
    X(ADD,       2, CF_IR_NUMBER_OP) /* Integers wrap. */                                          \
    X(SUB,       2, CF_IR_NUMBER_OP)                                                               \
    X(MUL,       2, CF_IR_NUMBER_OP)                                                               \
    X(DIV,       2, CF_IR_NUMBER_OP) /* Integers truncate, MIN / -1 wraps, and x / 0 is 0. */      \
    X(DIV_U,     2, CF_IR_INT_OP)                                                                  \
    X(MIN,       2, CF_IR_NUMBER_OP) /* Floats carry NaN, and -0 is below +0. */                   \
    X(MAX,       2, CF_IR_NUMBER_OP)                                                               \
    X(MIN_U,     2, CF_IR_INT_OP)                                                                  \
    X(MAX_U,     2, CF_IR_INT_OP)                                                                  \
    X(LESSER,    2, CF_IR_FLOAT_OP)  /* a < b ? a : b, so b if either is NaN. */                   \
    X(GREATER,   2, CF_IR_FLOAT_OP)  /* a > b ? a : b. */                                          \
    X(FMA,       3, CF_IR_FLOAT_OP)  /* a * b + c, rounded once. */                                \
    X(SQRT,      1, CF_IR_FLOAT_OP)                                                                \
    X(ROUND,     1, CF_IR_FLOAT_OP)  /* To a whole number; `variant` is a cf_ir_rounding. */       \
    /* F32: a * 2^b, rounded once, for a whole F32 b in [-254, 252] and an a in [0.5, 2]; or */    \
    /* NaN, if both are. */                                                                        \
    X(SCALE,     2, CF_IR_FLOAT_OP)                                                                \
    X(AND,       2, CF_IR_BITWISE_OP)                                                              \
    X(OR,        2, CF_IR_BITWISE_OP)                                                              \
    X(XOR,       2, CF_IR_BITWISE_OP)                                                              \
    /* A count, read as unsigned, of the width or more shifts all out. */                          \
    X(SHL,       2, CF_IR_INT_OP)                                                                  \
    X(SHR,       2, CF_IR_INT_OP)                                                                  \
    X(SHR_U,     2, CF_IR_INT_OP)                                                                  \
    X(EQ,        2, CF_IR_COMPARES)  /* With a NaN, only NE holds. */                              \
    X(NE,        2, CF_IR_COMPARES)                                                                \
    X(LT,        2, CF_IR_COMPARES)                                                                \
    X(LE,        2, CF_IR_COMPARES)                                                                \
    X(LT_U,      2, CF_IR_COMPARES | CF_IR_INT_ONLY)                                               \
    X(SELECT,    3, 0)               /* MASK ? b : c, for any type. */                             \
    X(BITCAST,   1, CF_IR_CONVERTS)  /* I32 and F32, or I64 and F64. */                            \
    /* I32 and I64: extends the sign, or keeps the low half. F32 and F64, and any integer to */    \
    /* any float: to nearest even. Any float to any integer: truncates, and gives MIN for NaN */   \
    /* or a value out of range. */                                                                 \
    X(CONVERT,   1, CF_IR_CONVERTS)                                                                \
    X(TO_F16,    1, CF_IR_CONVERTS)  /* F32 to the bits of the nearest f16, in an I32. */          \
    X(FROM_F16,  1, CF_IR_CONVERTS)  /* The inverse, for an I32 below 2^16. */                     \
    X(ROUND_F16, 1, CF_IR_CONVERTS)  /* FROM_F16(TO_F16(a)). */                                    \
    X(CALL1,     1, CF_IR_CALLS)                                                                   \
    X(CALL2,     2, CF_IR_CALLS)     /* Or POW of integers, which wraps and reads b as unsigned. */
// clang-format on

#define CF_IR_ENUM(id, ...) CF_IR_##id,
typedef enum { CF_IR_OPS(CF_IR_ENUM) CF_IR_OP_COUNT } cf_ir_op;

typedef enum { CF_IR_NEAREST, CF_IR_FLOOR, CF_IR_CEIL, CF_IR_TRUNC } cf_ir_rounding;

typedef struct {
    uint8_t op, type, variant;
    uint8_t access; /* A cf_access: how often its value changes, so how far it may be hoisted. */
    uint16_t arg;
    uint16_t in[3]; /* Earlier instructions. */
    uint64_t imm;
} cf_inst;

/* Every instruction is live. A STORE may write the very element that an earlier LOAD read through
 * the same or another argument, in this row or in the one before; arguments overlap in no other
 * way. So rows run in order, and no element is computed twice. */
typedef struct {
    cf_inst *insts;
    int count;
    int arg_count;
} cf_ir;

typedef struct {
    const char *name;
    int operands;
    unsigned traits;
} cf_ir_op_info;

extern const cf_ir_op_info cf_ir_ops[CF_IR_OP_COUNT];

static inline bool cf_ir_op_is(cf_ir_op op, unsigned traits) {
    return cf_ir_ops[op].traits & traits;
}

/* Lowers a loop's terms. Fails only for want of memory. */
cf_status cf_lower(const cf_term *terms, int count, cf_ir *ir);
void cf_ir_free(cf_ir *ir);

/* One line an instruction, for dumps. The caller frees it; NULL on failure. */
char *cf_ir_format(const cf_ir *ir);

#endif
