/* Builds kernel IR. Equal instructions are shared, and those that nothing needs are dropped at the
 * end, so a lowering may offer a value in several forms and pay only for the ones that are used. */
#ifndef CF_FUSION_LOWER_BUILDER_H
#define CF_FUSION_LOWER_BUILDER_H

#include "core/arena.h"
#include "fusion/ir.h"

/* An instruction's place in its builder. */
typedef int32_t cf_val;

/* A cf_inst with wider operands: before the dead ones go, there may be too many for 16 bits. */
typedef struct {
    uint8_t op, type, variant, access;
    uint16_t arg;
    cf_val in[3];
    uint64_t imm;
} cf_draft;

/* Zero it, and give the arena an escape: no function here returns when memory runs out. */
typedef struct {
    cf_arena arena;
    cf_draft *drafts;
    cf_val *table; /* Open addressing, twice the capacity. An entry is a cf_val plus 1, or 0. */
    int count, capacity;
} cf_ir_builder;

static inline cf_ir_type cf_ir_type_of(const cf_ir_builder *b, cf_val x) {
    return b->drafts[x].type;
}
static inline bool cf_ir_is_float(cf_ir_type type) {
    return type == CF_IR_F32 || type == CF_IR_F64;
}
static inline int cf_ir_width(cf_ir_type type) {
    return type == CF_IR_I64 || type == CF_IR_F64 ? 64 : 32;
}

/* Any instruction. The builder works out its access. */
cf_val cf_ir_emit(cf_ir_builder *b, cf_draft draft);

/* Moves the live instructions into `ir`. */
cf_status cf_ir_finish(cf_ir_builder *b, cf_ir *ir);

/* Constants, by their bits or by their value. */
cf_val cf_ir_bits(cf_ir_builder *b, cf_ir_type type, uint64_t bits);
cf_val cf_ir_number(cf_ir_builder *b, cf_ir_type type, double value);

/* A result has the type of its first operand, or is a MASK for a comparison. */
cf_val cf_ir_binary(cf_ir_builder *b, cf_ir_op op, cf_val x, cf_val y);
/* These two make the second operand a constant of x's type. */
cf_val cf_ir_with(cf_ir_builder *b, cf_ir_op op, cf_val x, double value);
cf_val cf_ir_with_bits(cf_ir_builder *b, cf_ir_op op, cf_val x, uint64_t bits);

cf_val cf_ir_unary(cf_ir_builder *b, cf_ir_op op, cf_ir_type type, cf_val x);
cf_val cf_ir_fma(cf_ir_builder *b, cf_val x, cf_val y, cf_val z);
cf_val cf_ir_select(cf_ir_builder *b, cf_val mask, cf_val yes, cf_val no);
/* mask ? value : x */
cf_val cf_ir_replace(cf_ir_builder *b, cf_val mask, double value, cf_val x);
/* x > value */
cf_val cf_ir_above(cf_ir_builder *b, cf_val x, double value);
cf_val cf_ir_not(cf_ir_builder *b, cf_val x);
/* A float as the integer with its bits, or the other way round. */
cf_val cf_ir_reinterpret(cf_ir_builder *b, cf_val x);

/* On floats. The bounds let a NaN through. */
cf_val cf_ir_is_nan(cf_ir_builder *b, cf_val x);
cf_val cf_ir_abs(cf_ir_builder *b, cf_val x);
cf_val cf_ir_negate(cf_ir_builder *b, cf_val x);
cf_val cf_ir_round(cf_ir_builder *b, cf_ir_rounding rounding, cf_val x);
cf_val cf_ir_at_most(cf_ir_builder *b, cf_val x, double bound);
cf_val cf_ir_at_least(cf_ir_builder *b, cf_val x, double bound);
/* `magnitude`, whose own sign bit must be clear, with the sign of x. */
cf_val cf_ir_with_sign_of(cf_ir_builder *b, cf_val magnitude, cf_val x);

#endif
