#include "fusion/lower/builder.h"

#include "core/error.h"
#include "core/memory.h"

#include <string.h>

enum { FIRST_CAPACITY = 128, NONE = -1 };

/* A store may come between two loads of one argument, so loads are never shared. */
static bool may_share(cf_ir_op op) {
    return op != CF_IR_LOAD && op != CF_IR_STORE && op != CF_IR_REDUCE;
}

static bool same(const cf_draft *x, const cf_draft *y) {
    return x->op == y->op && x->type == y->type && x->variant == y->variant && x->imm == y->imm &&
           memcmp(x->in, y->in, sizeof x->in) == 0;
}

/* The table entry that holds an equal instruction, or the empty one where it belongs. */
static cf_val *find(const cf_ir_builder *b, const cf_draft *draft) {
    const uint64_t odd = 0x9E3779B97F4A7C15;
    uint64_t hash = (draft->imm ^ draft->imm >> 32) * odd + draft->op;
    for (int i = 0; i < 3; i++)
        hash = (hash + (uint64_t)draft->in[i]) * odd;
    for (size_t probe = hash >> 40;; probe++) {
        cf_val *entry = &b->table[probe & (2 * (size_t)b->capacity - 1)];
        if (!*entry || same(&b->drafts[*entry - 1], draft)) return entry;
    }
}

static void grow(cf_ir_builder *b) {
    b->capacity = b->capacity ? 2 * b->capacity : FIRST_CAPACITY;
    cf_draft *drafts = CF_NEW(&b->arena, cf_draft, b->capacity);
    if (b->count) memcpy(drafts, b->drafts, b->count * sizeof *drafts);
    b->drafts = drafts;
    b->table = CF_NEW(&b->arena, cf_val, 2 * b->capacity);
    for (cf_val i = 0; i < b->count; i++)
        if (may_share(drafts[i].op)) *find(b, &drafts[i]) = i + 1;
}

static bool is_constant(const cf_ir_builder *b, cf_val x, uint64_t bits) {
    return b->drafts[x].op == CF_IR_CONST && b->drafts[x].imm == bits;
}

static uint64_t all_ones(cf_ir_type type) {
    return type == CF_IR_MASK ? 1 : UINT64_MAX >> (64 - cf_ir_width(type));
}

/* A value that is already there and equals the instruction's, or NONE. */
static cf_val fold(const cf_ir_builder *b, const cf_draft *draft) {
    cf_val x = draft->in[0], y = draft->in[1];
    switch (draft->op) {
    case CF_IR_BITCAST: return b->drafts[x].op == CF_IR_BITCAST ? b->drafts[x].in[0] : NONE;
    case CF_IR_CONVERT: return b->drafts[x].type == draft->type ? x : NONE;
    case CF_IR_AND: return x == y || is_constant(b, y, all_ones(draft->type)) ? x : NONE;
    case CF_IR_OR:
    case CF_IR_XOR:
    case CF_IR_SHL:
    case CF_IR_SHR:
    case CF_IR_SHR_U: return is_constant(b, y, 0) ? x : NONE;
    case CF_IR_SELECT:
        if (is_constant(b, x, 0)) return draft->in[2];
        return y == draft->in[2] || is_constant(b, x, 1) ? y : NONE;
    default: return NONE;
    }
}

static cf_access access_of(const cf_ir_builder *b, const cf_draft *draft) {
    if (draft->op == CF_IR_LOAD) return (cf_access)draft->imm;
    if (draft->op == CF_IR_STORE || draft->op == CF_IR_REDUCE) return CF_ACCESS_VECTOR;
    cf_access access = CF_ACCESS_SCALAR;
    for (int i = 0; i < cf_ir_ops[draft->op].operands; i++)
        if (b->drafts[draft->in[i]].access < access) access = b->drafts[draft->in[i]].access;
    return access;
}

cf_val cf_ir_emit(cf_ir_builder *b, cf_draft draft) {
    cf_val folded = fold(b, &draft);
    if (folded != NONE) return folded;
    if (b->count == b->capacity) grow(b);
    if (may_share(draft.op)) {
        cf_val *entry = find(b, &draft);
        if (*entry) return *entry - 1;
        *entry = b->count + 1;
    }
    draft.access = access_of(b, &draft);
    b->drafts[b->count] = draft;
    return b->count++;
}

static int mark_live(const cf_ir_builder *b, bool *live) {
    int count = 0;
    for (cf_val i = b->count - 1; i >= 0; i--) {
        const cf_draft *draft = &b->drafts[i];
        if (!live[i] && !cf_ir_op_is(draft->op, CF_IR_EFFECT)) continue;
        live[i] = true;
        count++;
        for (int k = 0; k < cf_ir_ops[draft->op].operands; k++)
            live[draft->in[k]] = true;
    }
    return count;
}

cf_status cf_ir_finish(cf_ir_builder *b, cf_ir *ir) {
    bool *live = CF_NEW(&b->arena, bool, b->count + 1);
    uint16_t *place = CF_NEW(&b->arena, uint16_t, b->count + 1);
    int count = mark_live(b, live);
    if (count > UINT16_MAX)
        return cf_fail(CF_ERR_MEMORY, "a kernel of %d instructions is too large", count);
    ir->insts = cf_calloc((size_t)count + 1, sizeof *ir->insts);
    if (!ir->insts) return CF_ERR_MEMORY;
    for (cf_val i = 0; i < b->count; i++) {
        if (!live[i]) continue;
        const cf_draft *draft = &b->drafts[i];
        place[i] = (uint16_t)ir->count;
        cf_inst *inst = &ir->insts[ir->count++];
        inst->op = draft->op;
        inst->type = draft->type;
        inst->variant = draft->variant;
        inst->access = draft->access;
        inst->arg = draft->arg;
        inst->imm = draft->imm;
        for (int k = 0; k < cf_ir_ops[draft->op].operands; k++)
            inst->in[k] = place[draft->in[k]];
    }
    return CF_OK;
}

cf_val cf_ir_bits(cf_ir_builder *b, cf_ir_type type, uint64_t bits) {
    return cf_ir_emit(b, (cf_draft){.op = CF_IR_CONST, .type = type, .imm = bits & all_ones(type)});
}

cf_val cf_ir_number(cf_ir_builder *b, cf_ir_type type, double value) {
    union {
        float f32;
        double f64;
        uint32_t bits32;
        uint64_t bits64;
    } pun = {.f64 = value};
    if (type == CF_IR_F64) return cf_ir_bits(b, type, pun.bits64);
    if (type != CF_IR_F32) return cf_ir_bits(b, type, (uint64_t)(int64_t)value);
    pun.f32 = (float)value;
    return cf_ir_bits(b, type, pun.bits32);
}

cf_val cf_ir_binary(cf_ir_builder *b, cf_ir_op op, cf_val x, cf_val y) {
    cf_ir_type type = cf_ir_op_is(op, CF_IR_COMPARES) ? CF_IR_MASK : cf_ir_type_of(b, x);
    return cf_ir_emit(b, (cf_draft){.op = op, .type = type, .in = {x, y}});
}

cf_val cf_ir_with(cf_ir_builder *b, cf_ir_op op, cf_val x, double value) {
    return cf_ir_binary(b, op, x, cf_ir_number(b, cf_ir_type_of(b, x), value));
}

cf_val cf_ir_with_bits(cf_ir_builder *b, cf_ir_op op, cf_val x, uint64_t bits) {
    return cf_ir_binary(b, op, x, cf_ir_bits(b, cf_ir_type_of(b, x), bits));
}

cf_val cf_ir_unary(cf_ir_builder *b, cf_ir_op op, cf_ir_type type, cf_val x) {
    return cf_ir_emit(b, (cf_draft){.op = op, .type = type, .in = {x}});
}

cf_val cf_ir_fma(cf_ir_builder *b, cf_val x, cf_val y, cf_val z) {
    return cf_ir_emit(b, (cf_draft){.op = CF_IR_FMA, .type = cf_ir_type_of(b, x), .in = {x, y, z}});
}

cf_val cf_ir_select(cf_ir_builder *b, cf_val mask, cf_val yes, cf_val no) {
    cf_ir_type type = cf_ir_type_of(b, yes);
    return cf_ir_emit(b, (cf_draft){.op = CF_IR_SELECT, .type = type, .in = {mask, yes, no}});
}

cf_val cf_ir_replace(cf_ir_builder *b, cf_val mask, double value, cf_val x) {
    return cf_ir_select(b, mask, cf_ir_number(b, cf_ir_type_of(b, x), value), x);
}

cf_val cf_ir_above(cf_ir_builder *b, cf_val x, double value) {
    return cf_ir_binary(b, CF_IR_LT, cf_ir_number(b, cf_ir_type_of(b, x), value), x);
}

cf_val cf_ir_not(cf_ir_builder *b, cf_val x) {
    return cf_ir_with_bits(b, CF_IR_XOR, x, UINT64_MAX);
}

cf_val cf_ir_reinterpret(cf_ir_builder *b, cf_val x) {
    static const cf_ir_type twins[] = {[CF_IR_I32] = CF_IR_F32,
                                       [CF_IR_I64] = CF_IR_F64,
                                       [CF_IR_F32] = CF_IR_I32,
                                       [CF_IR_F64] = CF_IR_I64};
    return cf_ir_unary(b, CF_IR_BITCAST, twins[cf_ir_type_of(b, x)], x);
}

cf_val cf_ir_is_nan(cf_ir_builder *b, cf_val x) { return cf_ir_binary(b, CF_IR_NE, x, x); }

cf_val cf_ir_abs(cf_ir_builder *b, cf_val x) {
    return cf_ir_with_bits(b, CF_IR_AND, x, all_ones(cf_ir_type_of(b, x)) >> 1);
}

cf_val cf_ir_negate(cf_ir_builder *b, cf_val x) { return cf_ir_with(b, CF_IR_XOR, x, -0.0); }

cf_val cf_ir_round(cf_ir_builder *b, cf_ir_rounding rounding, cf_val x) {
    cf_ir_type type = cf_ir_type_of(b, x);
    return cf_ir_emit(b,
                      (cf_draft){.op = CF_IR_ROUND, .type = type, .variant = rounding, .in = {x}});
}

cf_val cf_ir_at_most(cf_ir_builder *b, cf_val x, double bound) {
    return cf_ir_binary(b, CF_IR_LESSER, cf_ir_number(b, cf_ir_type_of(b, x), bound), x);
}

cf_val cf_ir_at_least(cf_ir_builder *b, cf_val x, double bound) {
    return cf_ir_binary(b, CF_IR_GREATER, cf_ir_number(b, cf_ir_type_of(b, x), bound), x);
}

cf_val cf_ir_with_sign_of(cf_ir_builder *b, cf_val magnitude, cf_val x) {
    return cf_ir_binary(b, CF_IR_OR, magnitude, cf_ir_with(b, CF_IR_AND, x, -0.0));
}
