/* Lane arithmetic: one instruction where the set has it, and an exact sequence where not. */
#include "exec/x86/select.h"

typedef struct {
    uint16_t mnemonics[4]; /* By cf_ir_type. */
    uint16_t flags;
} direct_op;

#define INTEGERS(name) X86(name##D), X86(name##Q)
#define FLOATS(name) X86(name##PS), X86(name##PD)

static const direct_op direct_ops[CF_IR_OP_COUNT] = {
    [CF_IR_ADD] = {{INTEGERS(VPADD), FLOATS(VADD)}, OP_COMMUTES},
    [CF_IR_SUB] = {{INTEGERS(VPSUB), FLOATS(VSUB)}, 0},
    [CF_IR_MUL] = {{INTEGERS(VPMULL), FLOATS(VMUL)}, OP_COMMUTES},
    [CF_IR_DIV] = {{0, 0, FLOATS(VDIV)}, 0},
    [CF_IR_MIN] = {{INTEGERS(VPMINS)}, OP_COMMUTES},
    [CF_IR_MAX] = {{INTEGERS(VPMAXS)}, OP_COMMUTES},
    [CF_IR_MIN_U] = {{INTEGERS(VPMINU)}, OP_COMMUTES},
    [CF_IR_MAX_U] = {{INTEGERS(VPMAXU)}, OP_COMMUTES},
    [CF_IR_LESSER] = {{0, 0, FLOATS(VMIN)}, 0},
    [CF_IR_GREATER] = {{0, 0, FLOATS(VMAX)}, 0},
    [CF_IR_AND] = {{FLOATS(VAND), FLOATS(VAND)}, OP_COMMUTES},
    [CF_IR_OR] = {{FLOATS(VOR), FLOATS(VOR)}, OP_COMMUTES},
    [CF_IR_XOR] = {{FLOATS(VXOR), FLOATS(VXOR)}, OP_COMMUTES},
    [CF_IR_SHL] = {{INTEGERS(VPSLLV)}, 0},
    [CF_IR_SHR] = {{INTEGERS(VPSRAV)}, 0},
    [CF_IR_SHR_U] = {{INTEGERS(VPSRLV)}, 0},
};

static vreg direct(x86_program *p, cf_ir_op op, cf_ir_type type, vreg a, vreg b) {
    return emit(p, (x86_op){.mnemonic = direct_ops[op].mnemonics[type],
                            .flags = direct_ops[op].flags | OP_LANEWISE,
                            .in = {a, b}});
}

vreg cf_x86_fma(x86_program *p, bool wide, vreg a, vreg b, vreg c) {
    return emit(p, (x86_op){.mnemonic = wide ? X86(VFMADD231PD) : X86(VFMADD231PS),
                            .flags = OP_FMA,
                            .in = {a, b, c}});
}

vreg cf_x86_round(x86_program *p, bool wide, cf_ir_rounding rounding, vreg a) {
    enum { QUIETLY = 8 }; /* The low two bits of the immediate are in cf_ir_rounding's order. */
    static const uint16_t mnemonics[2][2] = {{FLOATS(VROUND)}, {FLOATS(VRNDSCALE)}};
    return op_imm(p, mnemonics[p->avx512][wide], a, 0, QUIETLY | (int)rounding);
}

static vreg shift(x86_program *p, cf_ir_op op, cf_ir_type type, vreg a, vreg count) {
    static const uint16_t by_immediate[][2] = {[CF_IR_SHL] = {INTEGERS(VPSLL)},
                                               [CF_IR_SHR] = {INTEGERS(VPSRA)},
                                               [CF_IR_SHR_U] = {INTEGERS(VPSRL)}};
    if (!p->values[count].splat) return direct(p, op, type, a, count);
    uint64_t places = p->values[count].bits & (is_wide(type) ? UINT64_MAX : UINT32_MAX);
    x86_op shifted = immediate_op(by_immediate[op][type], a, 0, places < 64 ? (int)places : 64);
    shifted.flags |= OP_LANEWISE;
    return emit(p, shifted);
}

/* Complementing a negative number before and after makes the zeros that come in ones. */
static vreg shift_right_i64_avx2(x86_program *p, vreg a, vreg count) {
    vreg negative = op2(p, X86(VPCMPGTQ), constant(p, true, 0), a);
    vreg shifted = shift(p, CF_IR_SHR_U, CF_IR_I64, op2(p, X86(VPXOR), a, negative), count);
    return op2(p, X86(VPXOR), shifted, negative);
}

static vreg multiply_i64_avx2(x86_program *p, vreg a, vreg b) {
    vreg high_a = op2(p, X86(VPMULUDQ), op_imm(p, X86(VPSRLQ), a, 0, 32), b);
    vreg high_b = op2(p, X86(VPMULUDQ), op_imm(p, X86(VPSRLQ), b, 0, 32), a);
    vreg high = op_imm(p, X86(VPSLLQ), op2(p, X86(VPADDQ), high_a, high_b), 0, 32);
    return op2(p, X86(VPADDQ), high, op2(p, X86(VPMULUDQ), a, b));
}

static vreg extreme_i64_avx2(x86_program *p, cf_ir_op op, vreg a, vreg b) {
    bool is_signed = op == CF_IR_MIN || op == CF_IR_MAX,
         least = op == CF_IR_MIN || op == CF_IR_MIN_U;
    vreg less = cf_x86_compare(p, is_signed ? CF_IR_LT : CF_IR_LT_U, CF_IR_I64, a, b);
    return cf_x86_blend(p, true, less, least ? a : b, least ? b : a);
}

/* Two powers whose biased exponents add up to b + 254. The first product is exact unless the
 * result is zero anyway, so only the second rounds. */
static vreg scale_avx2(x86_program *p, vreg a, vreg b) {
    vreg sum = op2(p, X86(VADDPS), b, constant(p, false, 0x4b400000 + 254)); /* In the low bits. */
    vreg first =
        op2(p, X86(VPAND), op_imm(p, X86(VPSLLD), sum, 0, 22), constant(p, false, 0x7f800000));
    vreg second = op2(p, X86(VPSUBD), op_imm(p, X86(VPSLLD), sum, 0, 23), first);
    return op2(p, X86(VMULPS), op2(p, X86(VMULPS), a, first), second);
}

/* vscalefps takes a microcode assist for any underflow, so lanes that must give 0 are left out. */
static vreg scale_avx512(x86_program *p, vreg a, vreg b) {
    enum { NOT_LESS = 5 };
    vreg least = constant(p, false, 0xC3170000); /* -151 */
    vreg useful = cf_x86_compare_floats(p, false, NOT_LESS, b, least);
    return emit(
        p, (x86_op){.mnemonic = X86(VSCALEFPS), .flags = OP_ZEROING, .in = {a, b}, .mask = useful});
}

static bool is_invariant(const x86_program *p, vreg id) {
    const x86_value *value = &p->values[id];
    return !value->variable && value->block <= BLOCK_ROW && value->block < p->current;
}

/* NaN where the bound is, and elsewhere a zero of its sign; made beside the bound, once. */
static vreg nan_or_sign(x86_program *p, cf_ir_type type, vreg bound) {
    if (p->values[bound].nan_or_sign) return p->values[bound].nan_or_sign;
    bool wide = is_wide(type);
    x86_block_id resume = p->current;
    p->current = p->values[bound].block;
    vreg sign = direct(p, CF_IR_AND, type, bound, constant(p, wide, sign_bit(wide)));
    vreg nan = cf_x86_compare_floats(p, wide, FLOAT_UNORDERED, bound, bound);
    vreg result = cf_x86_blend(p, wide, nan, bound, sign);
    p->current = resume;
    return p->values[bound].nan_or_sign = result;
}

/* vminps and vmaxps give their second operand on a tie or a NaN. That is right for x, so what is
 * left to mend depends on the bound alone: its being NaN, or the zero that should win a tie. */
static vreg bounded(x86_program *p, bool least, cf_ir_type type, vreg x, vreg bound) {
    bool wide = is_wide(type);
    vreg result = direct(p, least ? CF_IR_LESSER : CF_IR_GREATER, type, bound, x);
    cf_ir_op mend = least ? CF_IR_OR : CF_IR_ADD;
    if (!p->values[bound].splat) return direct(p, mend, type, result, nan_or_sign(p, type, bound));
    uint64_t bits = p->values[bound].bits & (wide ? UINT64_MAX : UINT32_MAX);
    if ((bits & ~sign_bit(wide)) > (wide ? 0x7ff0000000000000 : 0x7f800000)) return bound;
    return bits == (least ? sign_bit(wide) : 0) ? direct(p, mend, type, result, bound) : result;
}

static vreg float_extreme(x86_program *p, bool least, cf_ir_type type, vreg a, vreg b) {
    if (is_invariant(p, b)) return bounded(p, least, type, a, b);
    if (is_invariant(p, a)) return bounded(p, least, type, b, a);
    bool wide = is_wide(type);
    if (p->avx512) { /* vrangeps orders the zeros, but it drops a quiet NaN. */
        enum { RANGE_MIN = 4, RANGE_MAX = 5 };
        vreg ordered = cf_x86_compare_floats(p, wide, FLOAT_ORDERED, a, b);
        return emit(p, (x86_op){.mnemonic = wide ? X86(VRANGEPD) : X86(VRANGEPS),
                                .flags = OP_IMMEDIATE | OP_TIED,
                                .in = {constant(p, true, UINT64_MAX), a, b},
                                .mask = ordered,
                                .immediate = least ? RANGE_MIN : RANGE_MAX});
    }
    /* The two orders differ only for a NaN or for zeros of both signs. */
    cf_ir_op pick = least ? CF_IR_LESSER : CF_IR_GREATER;
    vreg one = direct(p, pick, type, a, b), other = direct(p, pick, type, b, a);
    if (least) return direct(p, CF_IR_OR, type, one, other);
    vreg both = direct(p, CF_IR_AND, type, one, other);
    return direct(p, CF_IR_OR, type, both, cf_x86_compare_floats(p, wide, FLOAT_UNORDERED, a, b));
}

vreg cf_x86_binary(x86_program *p, cf_ir_op op, cf_ir_type type, vreg a, vreg b) {
    if (type == CF_IR_MASK) return cf_x86_mask_logic(p, op, a, b);
    bool emulated = type == CF_IR_I64 && !p->avx512;
    switch (op) {
    case CF_IR_MUL:
        if (emulated) return multiply_i64_avx2(p, a, b);
        break;
    case CF_IR_MIN:
    case CF_IR_MAX:
    case CF_IR_MIN_U:
    case CF_IR_MAX_U:
        if (is_float(type)) return float_extreme(p, op == CF_IR_MIN, type, a, b);
        if (emulated) return extreme_i64_avx2(p, op, a, b);
        break;
    case CF_IR_SCALE: return p->avx512 ? scale_avx512(p, a, b) : scale_avx2(p, a, b);
    case CF_IR_SHR: return emulated ? shift_right_i64_avx2(p, a, b) : shift(p, op, type, a, b);
    case CF_IR_SHL:
    case CF_IR_SHR_U: return shift(p, op, type, a, b);
    default: break;
    }
    return direct(p, op, type, a, b);
}
