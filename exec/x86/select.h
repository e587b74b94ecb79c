/* What the files that choose instructions share. `wide` always means 64-bit lanes. */
#ifndef CF_EXEC_X86_SELECT_H
#define CF_EXEC_X86_SELECT_H

#include "exec/x86/program.h"

#include <string.h>

/* One step of an IR value. Wide lanes fill two registers, and narrow ones leave part[1] as 0. A
 * mask is wide or narrow as the values were that it came from. */
typedef struct {
    vreg part[2];
} x86_step;

/* Which lanes of the tail lie inside the row. */
typedef struct {
    x86_step narrow, wide;
} x86_tail;

typedef struct {
    vreg regs[CF_IR_REDUCE_BYTES / 32];
    int count;
} x86_accumulators;

/* The predicates of vcmpps. */
enum { FLOAT_EQ = 0, FLOAT_UNORDERED = 3, FLOAT_NE = 4, FLOAT_ORDERED = 7 };
enum { FLOAT_LT = 17, FLOAT_LE = 18 };

/* arithmetic.c: each works on one register of lanes. */
vreg cf_x86_binary(x86_program *p, cf_ir_op op, cf_ir_type type, vreg a, vreg b);
vreg cf_x86_fma(x86_program *p, bool wide, vreg a, vreg b, vreg c);
vreg cf_x86_round(x86_program *p, bool wide, cf_ir_rounding rounding, vreg a);

/* masks.c */
vreg cf_x86_compare(x86_program *p, cf_ir_op op, cf_ir_type type, vreg a, vreg b);
vreg cf_x86_compare_floats(x86_program *p, bool wide, int predicate, vreg a, vreg b);
vreg cf_x86_mask_logic(x86_program *p, cf_ir_op op, vreg a, vreg b);
vreg cf_x86_blend(x86_program *p, bool wide, vreg mask, vreg yes, vreg no);
x86_step cf_x86_mask_as(x86_program *p, x86_step mask, bool wide);

/* convert.c */
x86_step cf_x86_convert(x86_program *p, cf_ir_type from, cf_ir_type to, x86_step a);
x86_step cf_x86_divide_i32(x86_program *p, bool is_signed, x86_step a, x86_step b);
vreg cf_x86_u64_to_f64(x86_program *p, vreg a);
vreg cf_x86_to_halves(x86_program *p, vreg floats);
vreg cf_x86_low_words(x86_program *p, vreg integers);

/* divide.c */
vreg cf_x86_divide_i64(x86_program *p, bool is_signed, vreg a, vreg b);

/* access.c: `tail` is NULL outside the tail. */
x86_step cf_x86_load(x86_program *p, const cf_inst *load, int step, const x86_tail *tail);
vreg cf_x86_broadcast(x86_program *p, int arg, int offset, int bytes);
void cf_x86_store(x86_program *p, const cf_inst *store, const x86_step *steps, int count,
                  const x86_tail *tail);

/* reduce.c */
x86_accumulators cf_x86_reduce_start(x86_program *p, const cf_inst *reduce);
void cf_x86_reduce(x86_program *p, const cf_inst *reduce, const x86_accumulators *sums,
                   const x86_step *steps, int count, const x86_tail *tail);
void cf_x86_reduce_finish(x86_program *p, const cf_inst *reduce, const x86_accumulators *sums);

static inline bool is_wide(cf_ir_type type) { return type == CF_IR_I64 || type == CF_IR_F64; }
static inline bool is_float(cf_ir_type type) { return type == CF_IR_F32 || type == CF_IR_F64; }
static inline uint64_t sign_bit(bool wide) { return UINT64_C(1) << (wide ? 63 : 31); }

static inline vreg constant(x86_program *p, bool wide, uint64_t bits) {
    return cf_x86_splat(p, wide ? bits : (bits & UINT32_MAX) * UINT64_C(0x100000001), false);
}

static inline vreg constant_f64(x86_program *p, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return constant(p, true, bits);
}

static inline bool is_splat_of(const x86_program *p, vreg value, uint64_t bits) {
    return p->values[value].splat && p->values[value].bits == bits;
}

static inline vreg emit(x86_program *p, x86_op op) {
    op.out = cf_x86_value(p, false);
    return cf_x86_append(p, op);
}

static inline vreg emit_mask(x86_program *p, x86_op op) {
    op.out = cf_x86_value(p, p->avx512);
    return cf_x86_append(p, op);
}

static inline vreg op1(x86_program *p, ZydisMnemonic mnemonic, vreg a) {
    return emit(p, (x86_op){.mnemonic = mnemonic, .in = {a}});
}

static inline vreg op2(x86_program *p, ZydisMnemonic mnemonic, vreg a, vreg b) {
    return emit(p, (x86_op){.mnemonic = mnemonic, .in = {a, b}});
}

/* With an immediate; b may be 0. */
static inline x86_op immediate_op(ZydisMnemonic mnemonic, vreg a, vreg b, int immediate) {
    return (x86_op){.mnemonic = mnemonic,
                    .flags = OP_IMMEDIATE | (b ? 0 : OP_NO_FOLD),
                    .in = {a, b},
                    .immediate = immediate};
}

static inline vreg op_imm(x86_program *p, ZydisMnemonic mnemonic, vreg a, vreg b, int immediate) {
    return emit(p, immediate_op(mnemonic, a, b, immediate));
}

/* Reads the low half of a register, and fills a whole one. */
static inline vreg widening(x86_program *p, ZydisMnemonic mnemonic, vreg a) {
    return emit(p, (x86_op){.mnemonic = mnemonic, .in = {a}, .last_bytes = p->vector_bytes / 2});
}

#endif
