/* Division of 64-bit integers, which no instruction set has for vectors. */
#include "exec/x86/select.h"

static vreg on_words(x86_program *p, cf_ir_op op, vreg a, vreg b) {
    return cf_x86_binary(p, op, CF_IR_I64, a, b);
}

static vreg on_reals(x86_program *p, cf_ir_op op, vreg a, vreg b) {
    return cf_x86_binary(p, op, CF_IR_F64, a, b);
}

/* The whole part of a number below 2^52, in the low bits of that power. */
static vreg whole_bits(x86_program *p, vreg real) {
    return on_reals(p, CF_IR_ADD, cf_x86_round(p, true, CF_IR_FLOOR, real),
                    constant_f64(p, 0x1p52));
}

/* An estimate rounds four times, which the reciprocal's bias outweighs: it is never too large, and
 * short by under 2^-49 of itself. So the first leaves a quotient below 2^17, and the second 0 or 1.
 */
static vreg divide_unsigned(x86_program *p, vreg a, vreg b) {
    vreg reciprocal = on_reals(p, CF_IR_DIV, constant_f64(p, 1 - 0x1p-50), cf_x86_u64_to_f64(p, b));
    vreg estimate = on_reals(p, CF_IR_MUL, cf_x86_u64_to_f64(p, a), reciprocal);
    vreg high = whole_bits(p, on_reals(p, CF_IR_MUL, estimate, constant_f64(p, 0x1p-16)));
    high = on_words(p, CF_IR_SHL, high, constant(p, true, 16));
    vreg rest = on_words(p, CF_IR_SUB, a, on_words(p, CF_IR_MUL, high, b));

    vreg low = whole_bits(p, on_reals(p, CF_IR_MUL, cf_x86_u64_to_f64(p, rest), reciprocal));
    low = on_words(p, CF_IR_XOR, low, constant_f64(p, 0x1p52));
    rest = on_words(p, CF_IR_SUB, rest, on_words(p, CF_IR_MUL, low, b));

    vreg quotient = on_words(p, CF_IR_ADD, high, low);
    vreg next = on_words(p, CF_IR_ADD, quotient, constant(p, true, 1));
    return cf_x86_blend(p, true, cf_x86_compare(p, CF_IR_LT_U, CF_IR_I64, rest, b), quotient, next);
}

static vreg with_sign_turned(x86_program *p, vreg value, vreg if_negative) {
    vreg zero = constant(p, true, 0), negated = on_words(p, CF_IR_SUB, zero, value);
    return cf_x86_blend(p, true, cf_x86_compare(p, CF_IR_LT, CF_IR_I64, if_negative, zero), negated,
                        value);
}

static vreg divide_signed(x86_program *p, vreg a, vreg b) {
    vreg dividend = with_sign_turned(p, a, a), divisor = with_sign_turned(p, b, b);
    vreg quotient = divide_unsigned(p, dividend, divisor);
    return with_sign_turned(p, quotient, on_words(p, CF_IR_XOR, a, b));
}

vreg cf_x86_divide_i64(x86_program *p, bool is_signed, vreg a, vreg b) {
    vreg quotient = is_signed ? divide_signed(p, a, b) : divide_unsigned(p, a, b);
    vreg zero = constant(p, true, 0);
    return cf_x86_blend(p, true, cf_x86_compare(p, CF_IR_EQ, CF_IR_I64, b, zero), zero, quotient);
}
