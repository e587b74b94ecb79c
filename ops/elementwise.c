/* Arithmetic, float functions, comparisons, masks and bits: the ops that are one primitive. */
#include "ops/strings.h"

#include <math.h>

/* Besides the CF_TAKES_ flags. */
enum {
    AS_FLOAT = 16, /* Integers and bool become f32. */
    SWAPPED = 32,  /* The primitive takes the operands the other way round. */
    FLOAT_FUNCTION = CF_TAKES_NO_STRING | AS_FLOAT
};

static cf_dtype operand_dtype(cf_dtype dtype, unsigned flags) {
    return (flags & AS_FLOAT) && !cf_is_float(dtype) ? CF_F32 : dtype;
}

static cf_tensor *unary(const char *name, cf_op op, unsigned flags, cf_tensor *x) {
    cf_tensor *failed = cf_reject(name, x, flags);
    if (failed) return failed;
    cf_dtype dtype = operand_dtype(x->dtype, flags);
    if (dtype == x->dtype) return cf_derive(op, 0, x, x->shape, CF_NO_DIMS);
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, cf_apply1(op, cf_cast(x, dtype)));
}

/* Checks operands that broadcast together. */
static cf_tensor *refuse_all(const char *name, cf_tensor *const *in, size_t count,
                             size_t first_value, unsigned takes, cf_common *common,
                             cf_extents *shape) {
    cf_tensor *failed = cf_reject_mix(name, in, count, first_value, takes, common);
    if (failed) return failed;
    return cf_broadcast_operands(name, in, count, shape) == CF_OK ? NULL : cf_poison_last();
}

/* As in NumPy, a sum of bools is their "or" and a product their "and". */
static cf_op op_on_bool(cf_op op) {
    if (op == CF_OP_ADD || op == CF_OP_MAX) return CF_OP_OR;
    return op == CF_OP_MUL || op == CF_OP_MIN ? CF_OP_AND : op;
}

static cf_tensor *record_binary(cf_op op, cf_tensor *a, cf_tensor *b, cf_dims shape) {
    if (a->dtype == CF_STRING) return cf_strings_compare(a, b, shape, op == CF_OP_EQUAL);
    return cf_record(&(cf_recipe){.op = a->dtype == CF_BOOL ? op_on_bool(op) : op,
                                  .dtype = cf_op_is(op, CF_COMPARES) ? CF_BOOL : a->dtype,
                                  .shape = shape,
                                  .in = (cf_tensor *[]){a, b},
                                  .input_count = 2});
}

/* The common case, in which there is nothing to promote, convert or broadcast. */
static bool are_alike(const cf_tensor *a, const cf_tensor *b, unsigned flags) {
    return a && b && a->device && a->device == b->device && a->dtype == b->dtype &&
           a->op != CF_OP_SEQUENCE && b->op != CF_OP_SEQUENCE && cf_is_taken(a->dtype, flags) &&
           operand_dtype(a->dtype, flags) == a->dtype && cf_dims_equal(a->shape, b->shape);
}

static cf_tensor *binary(const char *name, cf_op op, unsigned flags, cf_tensor *a, cf_tensor *b) {
    if (are_alike(a, b, flags))
        return flags & SWAPPED ? record_binary(op, b, a, a->shape)
                               : record_binary(op, a, b, a->shape);
    cf_tensor *in[] = {a, b};
    cf_common common;
    cf_extents shape;
    cf_tensor *failed = refuse_all(name, in, 2, 0, flags, &common, &shape);
    if (failed) return failed;
    common.dtype = operand_dtype(common.dtype, flags);
    cf_scope *scope = cf_scope_open();
    a = cf_operand_as(name, in[(flags & SWAPPED) != 0], common);
    b = cf_operand_as(name, in[(flags & SWAPPED) == 0], common);
    return cf_scope_return(scope, record_binary(op, a, b, cf_extents_dims(&shape)));
}

#define UNARY(name, op, flags)                                                                     \
    cf_tensor *cf_##name(cf_tensor *x) { return unary(#name, CF_OP_##op, flags, x); }
#define BINARY(name, op, flags)                                                                    \
    cf_tensor *cf_##name(cf_tensor *a, cf_tensor *b) {                                             \
        return binary(#name, CF_OP_##op, flags, a, b);                                             \
    }

// clang-format off
BINARY(add,           ADD,        CF_TAKES_NO_STRING)
BINARY(sub,           SUB,        CF_TAKES_NUMBERS)
BINARY(mul,           MUL,        CF_TAKES_NO_STRING)
BINARY(div,           DIV,        CF_TAKES_NUMBERS)
BINARY(remainder,     REMAINDER,  CF_TAKES_NUMBERS)
BINARY(fmod,          FMOD,       CF_TAKES_NUMBERS)
BINARY(minimum,       MIN,        CF_TAKES_NO_STRING)
BINARY(maximum,       MAX,        CF_TAKES_NO_STRING)
BINARY(atan2,         ATAN2,      FLOAT_FUNCTION)
BINARY(equal,         EQUAL,      CF_TAKES_ANY)
BINARY(not_equal,     NOT_EQUAL,  CF_TAKES_ANY)
BINARY(less,          LESS,       CF_TAKES_NO_STRING)
BINARY(less_equal,    LESS_EQUAL, CF_TAKES_NO_STRING)
BINARY(greater,       LESS,       CF_TAKES_NO_STRING | SWAPPED)
BINARY(greater_equal, LESS_EQUAL, CF_TAKES_NO_STRING | SWAPPED)
BINARY(bitwise_and,   AND,        CF_TAKES_BITS)
BINARY(bitwise_or,    OR,         CF_TAKES_BITS)
BINARY(bitwise_xor,   XOR,        CF_TAKES_BITS)
UNARY(bitwise_not,    NOT,        CF_TAKES_BITS)
UNARY(neg,            NEG,        CF_TAKES_NUMBERS)
UNARY(abs,            ABS,        CF_TAKES_NUMBERS)
UNARY(sign,           SIGN,       CF_TAKES_NUMBERS)
UNARY(sqrt,           SQRT,       FLOAT_FUNCTION)
UNARY(exp,            EXP,        FLOAT_FUNCTION)
UNARY(expm1,          EXPM1,      FLOAT_FUNCTION)
UNARY(log,            LOG,        FLOAT_FUNCTION)
UNARY(log1p,          LOG1P,      FLOAT_FUNCTION)
UNARY(log2,           LOG2,       FLOAT_FUNCTION)
UNARY(log10,          LOG10,      FLOAT_FUNCTION)
UNARY(sigmoid,        SIGMOID,    FLOAT_FUNCTION)
UNARY(erf,            ERF,        FLOAT_FUNCTION)
UNARY(sin,            SIN,        FLOAT_FUNCTION)
UNARY(cos,            COS,        FLOAT_FUNCTION)
UNARY(tan,            TAN,        FLOAT_FUNCTION)
UNARY(asin,           ASIN,       FLOAT_FUNCTION)
UNARY(acos,           ACOS,       FLOAT_FUNCTION)
UNARY(atan,           ATAN,       FLOAT_FUNCTION)
UNARY(sinh,           SINH,       FLOAT_FUNCTION)
UNARY(cosh,           COSH,       FLOAT_FUNCTION)
UNARY(tanh,           TANH,       FLOAT_FUNCTION)
UNARY(asinh,          ASINH,      FLOAT_FUNCTION)
UNARY(acosh,          ACOSH,      FLOAT_FUNCTION)
UNARY(atanh,          ATANH,      FLOAT_FUNCTION)
// clang-format on

static cf_tensor *to_whole(cf_op op, cf_tensor *x) {
    cf_tensor *failed = cf_reject(cf_ops[op].name, x, CF_TAKES_NUMBERS);
    if (failed) return failed;
    return cf_is_int(x->dtype) ? cf_result(x) : cf_derive(op, 0, x, x->shape, CF_NO_DIMS);
}

cf_tensor *cf_floor(cf_tensor *x) { return to_whole(CF_OP_FLOOR, x); }
cf_tensor *cf_ceil(cf_tensor *x) { return to_whole(CF_OP_CEIL, x); }
cf_tensor *cf_round(cf_tensor *x) { return to_whole(CF_OP_ROUND, x); }
cf_tensor *cf_trunc(cf_tensor *x) { return to_whole(CF_OP_TRUNC, x); }

cf_tensor *cf_clamp(cf_tensor *x, cf_tensor *low, cf_tensor *high) {
    cf_tensor *in[] = {x, low ? low : x, high ? high : x};
    cf_common common;
    cf_extents shape;
    cf_tensor *failed = refuse_all("clamp", in, 3, 0, CF_TAKES_NO_STRING, &common, &shape);
    if (failed) return failed;
    cf_scope *scope = cf_scope_open();
    x = cf_operand_as("clamp", x, common);
    if (low) x = cf_maximum(x, cf_operand_as("clamp", low, common));
    if (high) x = cf_minimum(x, cf_operand_as("clamp", high, common));
    return cf_scope_return(scope, x);
}

/* Powers */

/* Each float multiplication adds a rounding, and three keep the result within 3 ULP. */
enum { MOST_FLOAT_FACTORS = 4, MOST_INT_FACTORS = 64 };

/* The exponent if it is given as a small positive integer, and else 0. One that was computed does
 * not count, or the result's last bit would depend on whether it had been evaluated yet. */
static int small_exponent(const cf_tensor *exponent, cf_dtype dtype) {
    const cf_buffer *values = cf_tensor_buffer(exponent);
    if (exponent->size != 1 || exponent->op != CF_OP_DATA) return 0;
    uint64_t element;
    if (!cf_number_store(cf_number_load(exponent->dtype, values->data), dtype, CF_CAST_CHECKED,
                         &element))
        return 0;
    double value = cf_number_float(cf_number_load(dtype, &element));
    int most = cf_is_float(dtype) ? MOST_FLOAT_FACTORS : MOST_INT_FACTORS;
    return value >= 1 && value <= most && value == floor(value) ? (int)value : 0;
}

static cf_tensor *multiply_out(cf_tensor *base, int exponent) {
    cf_tensor *factor = cf_is_float(base->dtype) && exponent > 2 ? cf_widened(base) : base;
    cf_tensor *power = factor;
    for (int bit = 30 - __builtin_clz((unsigned)exponent); bit >= 0; bit--) {
        power = cf_apply2(CF_OP_MUL, power, power);
        if (exponent >> bit & 1) power = cf_apply2(CF_OP_MUL, power, factor);
    }
    return cf_as(power, base->dtype);
}

cf_tensor *cf_pow(cf_tensor *base, cf_tensor *exponent) {
    cf_common common;
    cf_extents shape;
    cf_tensor *failed =
        refuse_all("pow", (cf_tensor *[]){base, exponent}, 2, 0, CF_TAKES_NUMBERS, &common, &shape);
    if (failed) return failed;
    int factors = small_exponent(exponent, common.dtype);
    if (!factors) return binary("pow", CF_OP_POW, CF_TAKES_NUMBERS, base, exponent);
    cf_scope *scope = cf_scope_open();
    cf_tensor *power = multiply_out(cf_operand_as("pow", base, common), factors);
    return cf_scope_return(scope, cf_reshape(power, cf_extents_dims(&shape)));
}

/* Bits */

/* Any count means something, so a bare one that the dtype cannot hold is no error: all ones, which
 * is negative or past the width, shifts out just as much. */
static cf_tensor *shift(cf_op op, cf_tensor *x, cf_tensor *count) {
    const char *name = cf_ops[op].name;
    cf_tensor *failed = cf_unusable(name, (cf_tensor *[]){x, count}, 2);
    if (failed) return failed;
    cf_scope *scope = cf_scope_open();
    if (x->device && cf_is_int(x->dtype) && !count->device && cf_is_int(count->dtype)) {
        cf_i128 bits = cf_number_int(cf_number_load(count->dtype, cf_tensor_buffer(count)->data));
        count = cf_int_like(x, bits >= 0 && bits < cf_dtypes[x->dtype].bits ? bits : -1);
    }
    return cf_scope_return(scope, binary(name, op, CF_TAKES_INT, x, count));
}

cf_tensor *cf_shift_left(cf_tensor *x, cf_tensor *count) {
    return shift(CF_OP_SHIFT_LEFT, x, count);
}

cf_tensor *cf_shift_right(cf_tensor *x, cf_tensor *count) {
    return shift(CF_OP_SHIFT_RIGHT, x, count);
}

/* Masks */

cf_tensor *cf_is_nan(cf_tensor *x) {
    cf_tensor *failed = cf_reject("is_nan", x, CF_TAKES_NO_STRING);
    return failed ? failed : record_binary(CF_OP_NOT_EQUAL, x, x, x->shape);
}

cf_tensor *cf_is_inf(cf_tensor *x) {
    cf_tensor *failed = cf_reject("is_inf", x, CF_TAKES_NO_STRING);
    if (failed) return failed;
    /* False everywhere, and yet it depends on x. */
    if (!cf_dtype_has(x->dtype, CF_HAS_INF)) return record_binary(CF_OP_LESS, x, x, x->shape);
    cf_scope *scope = cf_scope_open();
    cf_tensor *size = cf_apply1(CF_OP_ABS, x);
    return cf_scope_return(scope, cf_apply2(CF_OP_EQUAL, size, cf_float_like(x, INFINITY)));
}

/* Each operand is read as `!= 0` on its own, so nothing promotes. */
static cf_tensor *logical(const char *name, cf_op op, cf_tensor *a, cf_tensor *b) {
    cf_tensor *in[] = {a, b};
    cf_common common;
    cf_extents shape;
    cf_tensor *failed = refuse_all(name, in, 2, 1, CF_TAKES_NO_STRING, &common, &shape);
    if (!failed && a->device) failed = cf_reject(name, a, CF_TAKES_NO_STRING);
    if (failed) return failed;
    common.dtype = CF_BOOL;
    cf_scope *scope = cf_scope_open();
    a = cf_operand_as(name, a, common);
    return cf_scope_return(scope, cf_apply2(op, a, cf_operand_as(name, b, common)));
}

cf_tensor *cf_logical_and(cf_tensor *a, cf_tensor *b) {
    return logical("logical_and", CF_OP_AND, a, b);
}

cf_tensor *cf_logical_or(cf_tensor *a, cf_tensor *b) {
    return logical("logical_or", CF_OP_OR, a, b);
}

cf_tensor *cf_logical_xor(cf_tensor *a, cf_tensor *b) {
    return logical("logical_xor", CF_OP_XOR, a, b);
}

cf_tensor *cf_logical_not(cf_tensor *x) {
    cf_tensor *failed = cf_reject("logical_not", x, CF_TAKES_NO_STRING);
    if (failed) return failed;
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, cf_apply1(CF_OP_NOT, cf_as(x, CF_BOOL)));
}

static cf_tensor *choose(const char *name, cf_tensor *condition, cf_tensor *a, cf_tensor *b) {
    cf_common common;
    cf_extents shape;
    cf_tensor *failed =
        refuse_all(name, (cf_tensor *[]){condition, a, b}, 3, 1, CF_TAKES_ANY, &common, &shape);
    if (failed) return failed;
    if (condition->dtype != CF_BOOL)
        return cf_poison(CF_ERR_DTYPE, "%s: the condition must be bool, not %s", name,
                         cf_describe(condition).text);
    cf_scope *scope = cf_scope_open();
    condition = cf_operand_as(name, condition, (cf_common){common.device, CF_BOOL});
    a = cf_operand_as(name, a, common);
    b = cf_operand_as(name, b, common);
    return cf_scope_return(scope, common.dtype == CF_STRING
                                      ? cf_strings_where(condition, a, b, cf_extents_dims(&shape))
                                      : cf_apply3(CF_OP_WHERE, condition, a, b));
}

cf_tensor *cf_where(cf_tensor *condition, cf_tensor *a, cf_tensor *b) {
    return choose("where", condition, a, b);
}

cf_tensor *cf_mask_fill(cf_tensor *x, cf_tensor *mask, cf_tensor *value) {
    const char *name = "mask_fill";
    cf_tensor *failed = cf_unusable(name, (cf_tensor *[]){x, mask, value}, 3);
    if (failed || (failed = cf_reject(name, x, CF_TAKES_ANY))) return failed;
    if (cf_check_broadcast(name, "the mask", mask, x->shape) != CF_OK ||
        cf_check_broadcast(name, "the value", value, x->shape) != CF_OK)
        return cf_poison_last();
    cf_scope *scope = cf_scope_open();
    value = cf_fill_as(name, value, (cf_common){x->device, x->dtype});
    return cf_scope_return(scope, choose(name, mask, value, x));
}
