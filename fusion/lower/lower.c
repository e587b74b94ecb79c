/* Lowers a loop's terms, one at a time, and moves values to and from memory. */
#include "fusion/lower/value.h"

#include "core/float_mode.h"

#include <math.h>

static cf_ir_memory memory_of(cf_dtype dtype) {
    bool extends_sign = cf_is_int(dtype) && cf_dtype_has(dtype, CF_HAS_SIGN);
    switch (cf_dtypes[dtype].size) {
    case 1: return extends_sign ? CF_MEM_I8 : CF_MEM_U8;
    case 2: return extends_sign ? CF_MEM_I16 : CF_MEM_U16;
    case 4: return CF_MEM_BITS32;
    default: return CF_MEM_BITS64;
    }
}

static bool is_sub_byte(cf_dtype dtype) { return dtype != CF_BOOL && cf_dtypes[dtype].bits < 8; }

static cf_val emit_load(cf_ir_builder *b, const cf_term *term, cf_ir_type type,
                        cf_ir_memory memory) {
    cf_draft load = {
        .op = CF_IR_LOAD, .type = type, .variant = memory, .arg = term->arg, .imm = term->mode};
    return cf_ir_emit(b, load);
}

static cf_value lower_load(cf_ir_builder *b, const cf_term *term) {
    cf_dtype dtype = term->dtype;
    if (cf_dtypes[dtype].size >= 4 || (cf_is_int(dtype) && !is_sub_byte(dtype)))
        return cf_value_of_number(b, dtype,
                                  emit_load(b, term, cf_lane_of(dtype), memory_of(dtype)));
    cf_val bits = emit_load(b, term, CF_IR_I32, memory_of(dtype));
    if (dtype == CF_BOOL) return cf_value_of_number(b, dtype, cf_ir_with(b, CF_IR_NE, bits, 0));
    cf_value value = cf_value_of_bits(b, dtype, bits);
    if (dtype == CF_F16) value.number = emit_load(b, term, CF_IR_F32, CF_MEM_F16);
    if (dtype == CF_BF16) value.number = emit_load(b, term, CF_IR_F32, CF_MEM_BF16);
    return value;
}

static void lower_store(cf_ir_builder *b, const cf_term *term, cf_value x) {
    cf_ir_memory memory = memory_of(x.dtype);
    cf_val lane = cf_dtypes[x.dtype].size >= 4 ? x.number : x.bits;
    /* The 16-bit floats have stores that do the last step of encoding. */
    cf_draft last = b->drafts[lane];
    if (x.dtype == CF_F16 && last.op == CF_IR_TO_F16) {
        memory = CF_MEM_F16;
        lane = last.in[0];
    } else if (x.dtype == CF_BF16 && last.op == CF_IR_SHR_U &&
               last.in[1] == cf_ir_bits(b, CF_IR_I32, 16)) {
        memory = CF_MEM_BF16;
        lane = cf_ir_reinterpret(b, last.in[0]);
    } else if (is_sub_byte(x.dtype)) {
        lane = cf_ir_with(b, CF_IR_AND, lane, (1 << cf_dtypes[x.dtype].bits) - 1);
    }
    cf_draft store = {.op = CF_IR_STORE, .variant = memory, .arg = term->arg, .in = {lane}};
    store.type = cf_ir_type_of(b, lane);
    store.imm = (memory == CF_MEM_U8 || memory == CF_MEM_U16) &&
                (x.clamps || x.bits == x.number || x.dtype == CF_BOOL);
    cf_ir_emit(b, store);
}

static void lower_reduce(cf_ir_builder *b, const cf_term *term, cf_value x) {
    cf_draft reduce = {.op = CF_IR_REDUCE, .arg = term->arg, .in = {x.number}};
    reduce.type = cf_lane_of(x.dtype);
    reduce.variant = cf_instruction_for(term->op, x.dtype);
    cf_ir_emit(b, reduce);
}

static cf_value lower_where(cf_ir_builder *b, cf_val mask, cf_value yes, cf_value no) {
    cf_value value = yes;
    value.whole = 0;
    value.number = cf_ir_select(b, mask, yes.number, no.number);
    if (cf_is_float(yes.dtype) && cf_dtypes[yes.dtype].size < 4)
        value.bits = cf_ir_select(b, mask, yes.bits, no.bits);
    else
        value = cf_value_of_number(b, yes.dtype, value.number);
    value.long_nan = yes.long_nan || no.long_nan;
    return value;
}

static cf_value lower_bitcast(cf_ir_builder *b, cf_value x, cf_dtype to, bool canonical) {
    cf_val bits = canonical ? cf_canonical_bits(b, x) : x.bits;
    if (cf_dtypes[x.dtype].bits < cf_dtypes[to].bits)
        bits = cf_ir_with(b, CF_IR_AND, bits, (1 << cf_dtypes[x.dtype].bits) - 1);
    return cf_value_of_bits(b, to, bits);
}

static cf_value lower_round_half(cf_ir_builder *b, cf_value x) {
    cf_val narrow = cf_lower_cast(b, x, CF_F16, CF_CAST_DEFAULT).value.number;
    cf_val wide = cf_lower_cast(b, x, CF_F32, CF_CAST_DEFAULT).value.number;
    cf_val overflowed = cf_ir_with(b, CF_IR_EQ, cf_ir_abs(b, narrow), INFINITY);
    return cf_value_of_number(b, CF_F32, cf_ir_select(b, overflowed, wide, narrow));
}

static cf_outcome lower_op(cf_ir_builder *b, const cf_term *term, const cf_value *values) {
    cf_value in[3];
    for (int i = 0; i < 3; i++)
        in[i] = values[term->in[i < cf_ops[term->op].arity ? i : 0]];
    switch (term->op) {
    case CF_OP_COPY: return cf_faultless(b, in[0]);
    case CF_OP_CAST: return cf_lower_cast(b, in[0], term->dtype, term->mode);
    case CF_OP_BITCAST: return cf_faultless(b, lower_bitcast(b, in[0], term->dtype, term->mode));
    case CF_OP_ROUND_HALF: return cf_faultless(b, lower_round_half(b, in[0]));
    case CF_OP_WHERE: return cf_faultless(b, lower_where(b, in[0].number, in[1], in[2]));
    default: return cf_lower_arithmetic(b, term->op, in);
    }
}

static cf_value checked(cf_ir_builder *b, cf_outcome outcome) {
    if (b->drafts[outcome.fault].op != CF_IR_CONST)
        cf_ir_unary(b, CF_IR_CHECK, CF_IR_MASK, outcome.fault);
    return outcome.value;
}

static cf_status lower_terms(cf_ir_builder *b, const cf_term *terms, int count, cf_ir *ir) {
    cf_value *values = CF_NEW(&b->arena, cf_value, count + 1);
    for (int i = 0; i < count; i++) {
        const cf_term *term = &terms[i];
        switch (term->kind) {
        case CF_TERM_OP: values[i] = checked(b, lower_op(b, term, values)); continue;
        case CF_TERM_FAULT:
            values[i] = cf_value_of_number(b, CF_BOOL, lower_op(b, term, values).fault);
            continue;
        case CF_TERM_LOAD: values[i] = lower_load(b, term); break;
        case CF_TERM_STORE: lower_store(b, term, values[term->in[0]]); break;
        default: lower_reduce(b, term, values[term->in[0]]); break;
        }
        if (term->arg >= ir->arg_count) ir->arg_count = term->arg + 1;
    }
    return cf_ir_finish(b, ir);
}

/* The builder lives in the caller's frame, where a longjmp cannot leave it stale. */
static cf_status lower_or_escape(cf_ir_builder *b, const cf_term *terms, int count, cf_ir *ir) {
    if (setjmp(*b->arena.escape)) return CF_ERR_MEMORY;
    return lower_terms(b, terms, count, ir);
}

cf_status cf_lower(const cf_term *terms, int count, cf_ir *ir) {
    jmp_buf escape;
    cf_ir_builder builder = {.arena.escape = &escape};
    *ir = (cf_ir){0};
    cf_float_mode saved = cf_float_mode_enter(); /* Constants are rounded as they are made. */
    cf_status status = lower_or_escape(&builder, terms, count, ir);
    cf_float_mode_leave(saved);
    cf_arena_free(&builder.arena);
    return status;
}
