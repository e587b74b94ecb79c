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

/* An instruction's type is its result's. Integers are signed unless the name ends in _U. */
// clang-format off
#define CF_IR_OPS(X) /* id, operands */                                                            \
    X(CONST,   0) /* imm holds the bits; 0 or 1 for a MASK. */                                     \
    X(LOAD,    0) /* Of argument `arg`; `variant` is a cf_ir_memory, imm a cf_access. */           \
    X(STORE,   1) /* To argument `arg`; `variant` is a cf_ir_memory. Its type is its operand's. */ \
                  /* imm is 1 if clamping to a U8 or U16 would give the same as the low bits. */   \
    X(REDUCE,  1) /* Into argument `arg`; `variant` is ADD, MUL, MIN, MAX, MIN_U or MAX_U. */      \
    X(CHECK,   1) /* The loop reports a fault if the MASK is ever set. */                          \
    X(ADD,     2) /* Numbers. Integers wrap. */                                                    \
    X(SUB,     2)                                                                                  \
    X(MUL,     2)                                                                                  \
    X(DIV,     2) /* Numbers. Integers truncate, MIN / -1 wraps, and x / 0 is 0. */                \
    X(DIV_U,   2)                                                                                  \
    X(MIN,     2) /* Numbers. Floats carry NaN, and -0 is below +0. */                             \
    X(MAX,     2)                                                                                  \
    X(MIN_U,   2)                                                                                  \
    X(MAX_U,   2)                                                                                  \
    X(LESSER,  2) /* Floats: a < b ? a : b, so b if either is NaN. */                              \
    X(GREATER, 2) /* Floats: a > b ? a : b. */                                                     \
    X(FMA,     3) /* Floats: a * b + c, rounded once. */                                           \
    X(SQRT,    1)                                                                                  \
    X(ROUND,   1) /* Floats, to a whole number; `variant` is a cf_ir_rounding. */                  \
    X(SCALE,   2) /* F32: a * 2^b, rounded once, for a whole F32 b in [-252, 252] and an a in    */ \
                  /* [0.5, 2]; or NaN, if both are. */                                             \
    X(AND,     2) /* The bits of any type, MASK too. */                                            \
    X(OR,      2)                                                                                  \
    X(XOR,     2)                                                                                  \
    X(SHL,     2) /* Integers. A count, read as unsigned, of the width or more shifts all out. */  \
    X(SHR,     2)                                                                                  \
    X(SHR_U,   2)                                                                                  \
    X(EQ,      2) /* Numbers to a MASK. With a NaN, only NE holds. */                              \
    X(NE,      2)                                                                                  \
    X(LT,      2)                                                                                  \
    X(LE,      2)                                                                                  \
    X(LT_U,    2)                                                                                  \
    X(SELECT,  3) /* MASK ? b : c, for any type. */                                                \
    X(BITCAST, 1) /* I32 and F32, or I64 and F64. */                                               \
    X(CONVERT, 1) /* I32 and I64: extends the sign, or keeps the low half. F32 and F64, and any */ \
                  /* integer to any float: to nearest even. Any float to any integer: truncates, */ \
                  /* and gives MIN for NaN or a value out of range. */                             \
    X(TO_F16,  1) /* F32 to the bits of the nearest f16, in an I32. */                             \
    X(FROM_F16, 1) /* The inverse, for an I32 below 2^16. */                                       \
    X(ROUND_F16, 1) /* FROM_F16(TO_F16(a)). */                                                     \
    X(CALL1,   1) /* A function that only the portable executor has; `variant` is its cf_op. */    \
    X(CALL2,   2) /* Of F64; or POW of integers, which wraps and reads b as unsigned. */
// clang-format on

#define CF_IR_ENUM(id, operands) CF_IR_##id,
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
} cf_ir_op_info;

extern const cf_ir_op_info cf_ir_ops[CF_IR_OP_COUNT];

/* Lowers a loop's terms. Fails only for want of memory. */
cf_status cf_lower(const cf_term *terms, int count, cf_ir *ir);
void cf_ir_free(cf_ir *ir);

/* One line an instruction, for dumps. The caller frees it; NULL on failure. */
char *cf_ir_format(const cf_ir *ir);

#endif
