/* Conversions between lane types, with those of 64-bit integers that AVX2 lacks. */
#include "exec/x86/select.h"

enum { ODD_DWORDS = 0xaa, EVEN_DWORDS_OF_BOTH = 0x88, MIDDLE_QWORDS_SWAPPED = 0xd8 };

static vreg narrowing(x86_program *p, x86_op op) {
    op.out_bytes = p->vector_bytes / 2;
    op.flags |= OP_NO_FOLD;
    return emit(p, op);
}

static x86_step widen(x86_program *p, ZydisMnemonic mnemonic, vreg a) {
    vreg low = widening(p, mnemonic, a);
    vreg high =
        narrowing(p, immediate_op(p->avx512 ? X86(VEXTRACTF64X4) : X86(VEXTRACTF128), a, 0, 1));
    return (x86_step){{low, widening(p, mnemonic, high)}};
}

static x86_step narrow(x86_program *p, ZydisMnemonic mnemonic, x86_step a) {
    vreg low = narrowing(p, (x86_op){.mnemonic = mnemonic, .in = {a.part[0]}});
    vreg high = narrowing(p, (x86_op){.mnemonic = mnemonic, .in = {a.part[1]}});
    x86_op join = immediate_op(p->avx512 ? X86(VINSERTF64X4) : X86(VINSERTF128), low, high, 1);
    join.last_bytes = p->vector_bytes / 2;
    return (x86_step){{emit(p, join)}};
}

static x86_step low_halves(x86_program *p, x86_step a) {
    if (!p->avx512) {
        vreg mixed = op_imm(p, X86(VSHUFPS), a.part[0], a.part[1], EVEN_DWORDS_OF_BOTH);
        return (x86_step){{op_imm(p, X86(VPERMQ), mixed, 0, MIDDLE_QWORDS_SWAPPED)}};
    }
    int32_t evens[16];
    for (int i = 0; i < 16; i++)
        evens[i] = 2 * i;
    x86_op pick = {.mnemonic = X86(VPERMT2D),
                   .flags = OP_TIED,
                   .in = {a.part[0], cf_x86_table(p, evens), a.part[1]}};
    return (x86_step){{emit(p, pick)}};
}

/* Each half goes into the significand of a power of two. Taking the powers away is exact, so the
 * sum is the one rounding. */
static vreg word_to_f64_avx2(x86_program *p, vreg a, double sign_weight) {
    vreg low = op_imm(p, X86(VPBLENDD), a, constant_f64(p, 0x1p52), ODD_DWORDS);
    vreg high =
        op2(p, X86(VPXOR), op_imm(p, X86(VPSRLQ), a, 0, 32), constant_f64(p, 0x1p84 + sign_weight));
    high = op2(p, X86(VSUBPD), high, constant_f64(p, 0x1p84 + sign_weight + 0x1p52));
    return op2(p, X86(VADDPD), high, low);
}

static vreg i64_to_f64(x86_program *p, vreg a) {
    return p->avx512 ? op1(p, X86(VCVTQQ2PD), a) : word_to_f64_avx2(p, a, 0x1p63);
}

vreg cf_x86_u64_to_f64(x86_program *p, vreg a) {
    return p->avx512 ? op1(p, X86(VCVTUQQ2PD), a) : word_to_f64_avx2(p, a, 0);
}

/* Rounds to odd what an f64 could not hold, so that rounding on to f32 is as good as once. */
static vreg i64_to_sticky_f64(x86_program *p, vreg a) {
    vreg lost = constant(p, true, 0x7ff);
    vreg carry = op2(p, X86(VPADDQ), op2(p, X86(VPAND), a, lost), lost);
    vreg odd = op2(p, X86(VPAND), op2(p, X86(VPOR), a, carry), constant(p, true, ~UINT64_C(0x7ff)));
    vreg excess =
        op_imm(p, X86(VPSRLQ), op2(p, X86(VPADDQ), a, constant(p, true, UINT64_C(1) << 53)), 0, 54);
    vreg exact = op2(p, X86(VPCMPEQQ), excess, constant(p, true, 0));
    return i64_to_f64(p, cf_x86_blend(p, true, exact, a, odd));
}

/* Splits the whole part at 2^32. Adding 1.5 * 2^52 leaves each piece in the low bits. */
static vreg f64_to_i64(x86_program *p, vreg a) {
    if (p->avx512) return op1(p, X86(VCVTTPD2QQ), a);
    vreg whole = cf_x86_round(p, true, CF_IR_TRUNC, a), magic = constant_f64(p, 0x1.8p52);
    vreg high =
        cf_x86_round(p, true, CF_IR_FLOOR, op2(p, X86(VMULPD), whole, constant_f64(p, 0x1p-32)));
    vreg low =
        op2(p, X86(VADDPD), cf_x86_fma(p, true, high, constant_f64(p, -0x1p32), whole), magic);
    high = op_imm(p, X86(VPSLLQ), op2(p, X86(VADDPD), high, magic), 0, 32);
    vreg joined = op_imm(p, X86(VPBLENDD), low, high, ODD_DWORDS);
    vreg magnitude = op2(p, X86(VANDPD), a, constant(p, true, INT64_MAX));
    vreg fits = cf_x86_compare_floats(p, true, FLOAT_LT, magnitude, constant_f64(p, 0x1p63));
    return cf_x86_blend(p, true, fits, joined, constant(p, true, sign_bit(true)));
}

static x86_step each_part(x86_program *p, vreg (*convert)(x86_program *, vreg), x86_step a) {
    for (int i = 0; i < 2; i++)
        a.part[i] = convert(p, a.part[i]);
    return a;
}

#define PAIR(from, to) ((from)*CF_IR_MASK + (to))

x86_step cf_x86_convert(x86_program *p, cf_ir_type from, cf_ir_type to, x86_step a) {
    switch (PAIR(from, to)) {
    case PAIR(CF_IR_I32, CF_IR_I64): return widen(p, X86(VPMOVSXDQ), a.part[0]);
    case PAIR(CF_IR_I32, CF_IR_F32): return (x86_step){{op1(p, X86(VCVTDQ2PS), a.part[0])}};
    case PAIR(CF_IR_I32, CF_IR_F64): return widen(p, X86(VCVTDQ2PD), a.part[0]);
    case PAIR(CF_IR_I64, CF_IR_I32): return low_halves(p, a);
    case PAIR(CF_IR_I64, CF_IR_F32):
        if (p->avx512) return narrow(p, X86(VCVTQQ2PS), a);
        return narrow(p, X86(VCVTPD2PS), each_part(p, i64_to_sticky_f64, a));
    case PAIR(CF_IR_I64, CF_IR_F64): return each_part(p, i64_to_f64, a);
    case PAIR(CF_IR_F32, CF_IR_I32): return (x86_step){{op1(p, X86(VCVTTPS2DQ), a.part[0])}};
    case PAIR(CF_IR_F32, CF_IR_I64):
        if (p->avx512) return widen(p, X86(VCVTTPS2QQ), a.part[0]);
        return each_part(p, f64_to_i64, widen(p, X86(VCVTPS2PD), a.part[0]));
    case PAIR(CF_IR_F32, CF_IR_F64): return widen(p, X86(VCVTPS2PD), a.part[0]);
    case PAIR(CF_IR_F64, CF_IR_I32): return narrow(p, X86(VCVTTPD2DQ), a);
    case PAIR(CF_IR_F64, CF_IR_I64): return each_part(p, f64_to_i64, a);
    case PAIR(CF_IR_F64, CF_IR_F32): return narrow(p, X86(VCVTPD2PS), a);
    default: return a;
    }
}

static x86_step dividend_as_f64(x86_program *p, bool is_signed, vreg a) {
    if (is_signed) return widen(p, X86(VCVTDQ2PD), a);
    x86_step wide = widen(p, X86(VPMOVZXDQ), a);
    vreg magic = constant_f64(p, 0x1p52);
    for (int i = 0; i < 2; i++)
        wide.part[i] = op2(p, X86(VSUBPD), op2(p, X86(VORPD), wide.part[i], magic), magic);
    return wide;
}

/* An f64 quotient of 32-bit integers is never rounded up to the next whole number. */
x86_step cf_x86_divide_i32(x86_program *p, bool is_signed, x86_step a, x86_step b) {
    x86_step quotient = dividend_as_f64(p, is_signed, a.part[0]);
    x86_step divisor = dividend_as_f64(p, is_signed, b.part[0]);
    for (int i = 0; i < 2; i++) {
        vreg exact = op2(p, X86(VDIVPD), quotient.part[i], divisor.part[i]);
        vreg whole = cf_x86_round(p, true, CF_IR_TRUNC, exact);
        quotient.part[i] = op2(p, X86(VADDPD), whole, constant_f64(p, 0x1.8p52));
    }
    vreg zero = constant(p, false, 0);
    vreg undefined = cf_x86_compare(p, CF_IR_EQ, CF_IR_I32, b.part[0], zero);
    return (x86_step){{cf_x86_blend(p, false, undefined, zero, low_halves(p, quotient).part[0])}};
}

vreg cf_x86_to_halves(x86_program *p, vreg floats) {
    return narrowing(p, immediate_op(X86(VCVTPS2PH), floats, 0, CF_IR_NEAREST));
}

vreg cf_x86_low_words(x86_program *p, vreg integers) {
    if (p->avx512) return narrowing(p, (x86_op){.mnemonic = X86(VPMOVDW), .in = {integers}});
    vreg packed = op2(p, X86(VPSHUFB), integers, constant(p, true, 0x0d0c090805040100));
    return op_imm(p, X86(VPERMQ), packed, 0, MIDDLE_QWORDS_SWAPPED);
}
