/* Comparisons and masks: k registers on AVX-512, and lanes of all ones on AVX2. */
#include "exec/x86/select.h"

static vreg invert(x86_program *p, vreg mask) {
    vreg inverse =
        p->avx512
            ? emit_mask(p, (x86_op){.mnemonic = X86(KNOTW), .flags = OP_NO_FOLD, .in = {mask}})
            : op2(p, X86(VPXOR), mask, constant(p, true, UINT64_MAX));
    p->values[inverse].complement = mask;
    return inverse;
}

vreg cf_x86_compare_floats(x86_program *p, bool wide, int predicate, vreg a, vreg b) {
    return emit_mask(p, immediate_op(wide ? X86(VCMPPD) : X86(VCMPPS), a, b, predicate));
}

static vreg compare_integers_avx2(x86_program *p, cf_ir_op op, bool wide, vreg a, vreg b) {
    ZydisMnemonic equal = wide ? X86(VPCMPEQQ) : X86(VPCMPEQD);
    ZydisMnemonic greater = wide ? X86(VPCMPGTQ) : X86(VPCMPGTD);
    switch (op) {
    case CF_IR_EQ: return op2(p, equal, a, b);
    case CF_IR_NE: return invert(p, op2(p, equal, a, b));
    case CF_IR_LT: return op2(p, greater, b, a);
    case CF_IR_LE: return invert(p, op2(p, greater, a, b));
    default: break;
    }
    vreg biased[] = {a, b}, bias = constant(p, wide, sign_bit(wide));
    for (int i = 0; i < 2; i++) {
        const x86_value *value = &p->values[biased[i]];
        biased[i] = value->splat ? constant(p, wide, value->bits ^ sign_bit(wide))
                                 : op2(p, X86(VPXOR), biased[i], bias);
    }
    return op2(p, greater, biased[1], biased[0]);
}

vreg cf_x86_compare(x86_program *p, cf_ir_op op, cf_ir_type type, vreg a, vreg b) {
    static const struct {
        uint8_t floats, integers;
    } predicates[] = {[CF_IR_EQ] = {FLOAT_EQ, 0},
                      [CF_IR_NE] = {FLOAT_NE, 4},
                      [CF_IR_LT] = {FLOAT_LT, 1},
                      [CF_IR_LE] = {FLOAT_LE, 2},
                      [CF_IR_LT_U] = {FLOAT_LT, 1}};
    static const uint16_t mnemonics[2][2] = {{X86(VPCMPD), X86(VPCMPQ)},
                                             {X86(VPCMPUD), X86(VPCMPUQ)}};
    bool wide = is_wide(type);
    if (is_float(type)) return cf_x86_compare_floats(p, wide, predicates[op].floats, a, b);
    if (!p->avx512) return compare_integers_avx2(p, op, wide, a, b);
    return emit_mask(
        p, immediate_op(mnemonics[op == CF_IR_LT_U][wide], a, b, predicates[op].integers));
}

vreg cf_x86_mask_logic(x86_program *p, cf_ir_op op, vreg a, vreg b) {
    static const uint16_t mnemonics[][2] = {[CF_IR_AND] = {X86(VPAND), X86(KANDW)},
                                            [CF_IR_OR] = {X86(VPOR), X86(KORW)},
                                            [CF_IR_XOR] = {X86(VPXOR), X86(KXORW)}};
    if (op == CF_IR_XOR && is_splat_of(p, a, UINT64_MAX)) return invert(p, b);
    if (op == CF_IR_XOR && is_splat_of(p, b, UINT64_MAX)) return invert(p, a);
    return emit_mask(p, (x86_op){.mnemonic = mnemonics[op][p->avx512],
                                 .flags = p->avx512 ? OP_NO_FOLD : OP_COMMUTES,
                                 .in = {a, b}});
}

vreg cf_x86_blend(x86_program *p, bool wide, vreg mask, vreg yes, vreg no) {
    if (p->values[mask].complement) {
        vreg swapped = yes;
        mask = p->values[mask].complement, yes = no, no = swapped;
    }
    if (p->avx512)
        return emit(p, (x86_op){.mnemonic = wide ? X86(VBLENDMPD) : X86(VBLENDMPS),
                                .in = {no, yes},
                                .mask = mask});
    if (is_splat_of(p, no, 0)) return op2(p, X86(VANDPS), mask, yes);
    if (is_splat_of(p, yes, 0)) return op2(p, X86(VANDNPS), mask, no);
    return emit(p,
                (x86_op){.mnemonic = X86(VBLENDVPS), .flags = OP_NO_FOLD, .in = {no, yes, mask}});
}

x86_step cf_x86_mask_as(x86_program *p, x86_step mask, bool wide) {
    if (wide == (mask.part[1] != 0)) return mask;
    /* Every lane of a hoisted mask is the same. */
    if (p->values[mask.part[0]].block <= BLOCK_ROW && !p->avx512)
        return (x86_step){{mask.part[0], wide ? mask.part[0] : 0}};
    if (!p->avx512)
        return cf_x86_convert(p, wide ? CF_IR_I32 : CF_IR_I64, wide ? CF_IR_I64 : CF_IR_I32, mask);
    /* The high byte of a wide mask's part holds anything. */
    if (wide)
        return (x86_step){
            {mask.part[0], emit_mask(p, immediate_op(X86(KSHIFTRW), mask.part[0], 0, 8))}};
    x86_op join = {
        .mnemonic = X86(KUNPCKBW), .flags = OP_NO_FOLD, .in = {mask.part[1], mask.part[0]}};
    return (x86_step){{emit_mask(p, join)}};
}
