/* Arithmetic, comparisons, logic and bits. */
#include "onnx/ops/fold.h"

#include <float.h>
#include <math.h>

/* The engine would give f32 for a float function of integers, and ONNX never changes a dtype. */
typedef enum { ANY, FLOATS, BOOLS } operand_kind;

#define UNARY_OPS(X) /* name, first opset, op, its fold, operands */                               \
    X(Abs, 1, cf_abs, ABS, ANY)                                                                    \
    X(Neg, 1, cf_neg, NEG, ANY)                                                                    \
    X(Sign, 9, cf_sign, NEVER, ANY)                                                                \
    X(Floor, 1, cf_floor, FLOOR, ANY)                                                              \
    X(Ceil, 1, cf_ceil, CEIL, ANY)                                                                 \
    X(Round, 11, cf_round, NEVER, ANY)                                                             \
    X(Relu, 1, cf_relu, NEVER, ANY)                                                                \
    X(Sqrt, 1, cf_sqrt, SQRT, FLOATS)                                                              \
    X(Reciprocal, 1, cf_reciprocal, NEVER, FLOATS)                                                 \
    X(Exp, 1, cf_exp, NEVER, FLOATS)                                                               \
    X(Log, 1, cf_log, NEVER, FLOATS)                                                               \
    X(Expm1, 29, cf_expm1, NEVER, FLOATS)                                                          \
    X(Log1p, 29, cf_log1p, NEVER, FLOATS)                                                          \
    X(Erf, 9, erf_in_own_dtype, NEVER, ANY)                                                        \
    X(Sin, 7, cf_sin, NEVER, FLOATS)                                                               \
    X(Cos, 7, cf_cos, NEVER, FLOATS)                                                               \
    X(Tan, 7, cf_tan, NEVER, FLOATS)                                                               \
    X(Asin, 7, cf_asin, NEVER, FLOATS)                                                             \
    X(Acos, 7, cf_acos, NEVER, FLOATS)                                                             \
    X(Atan, 7, cf_atan, NEVER, FLOATS)                                                             \
    X(Sinh, 9, cf_sinh, NEVER, FLOATS)                                                             \
    X(Cosh, 9, cf_cosh, NEVER, FLOATS)                                                             \
    X(Tanh, 1, cf_tanh, NEVER, FLOATS)                                                             \
    X(Asinh, 9, cf_asinh, NEVER, FLOATS)                                                           \
    X(Acosh, 9, cf_acosh, NEVER, FLOATS)                                                           \
    X(Atanh, 9, cf_atanh, NEVER, FLOATS)                                                           \
    X(Sigmoid, 1, cf_sigmoid, NEVER, FLOATS)                                                       \
    X(Softplus, 1, cf_softplus, NEVER, FLOATS)                                                     \
    X(IsNaN, 9, cf_is_nan, NEVER, FLOATS)                                                          \
    X(Not, 1, cf_logical_not, NOT, BOOLS)                                                          \
    X(BitwiseNot, 18, cf_bitwise_not, NEVER, ANY)

/* Before opset 7 these broadcast only on request, and could start at any axis. */
#define OLD_BINARY_OPS(X)                                                                          \
    X(Add, 7, cf_add, ADD, ANY)                                                                    \
    X(Sub, 7, cf_sub, SUB, ANY)                                                                    \
    X(Mul, 7, cf_mul, MUL, ANY)                                                                    \
    X(Div, 7, cf_div, DIV, ANY)                                                                    \
    X(Equal, 7, cf_equal, EQUAL, ANY)                                                              \
    X(Less, 7, cf_less, LESS, ANY)                                                                 \
    X(Greater, 7, cf_greater, GREATER, ANY)                                                        \
    X(And, 7, cf_logical_and, AND, BOOLS)                                                          \
    X(Or, 7, cf_logical_or, OR, BOOLS)                                                             \
    X(Xor, 7, cf_logical_xor, NEVER, BOOLS)

#define BINARY_OPS(X)                                                                              \
    OLD_BINARY_OPS(X)                                                                              \
    X(LessOrEqual, 12, cf_less_equal, LESS_EQUAL, ANY)                                             \
    X(GreaterOrEqual, 12, cf_greater_equal, GREATER_EQUAL, ANY)                                    \
    X(BitwiseAnd, 18, cf_bitwise_and, NEVER, ANY)                                                  \
    X(BitwiseOr, 18, cf_bitwise_or, NEVER, ANY)                                                    \
    X(BitwiseXor, 18, cf_bitwise_xor, NEVER, ANY)

#define VARIADIC_OPS(X)                                                                            \
    X(Min, 1, cf_minimum, MIN, ANY)                                                                \
    X(Max, 1, cf_maximum, MAX, ANY)                                                                \
    X(Sum, 1, cf_add, ADD, ANY)                                                                    \
    X(Mean, 1, cf_add, NEVER, FLOATS)

/* Opsets 9 to 12 allow integers. */
static cf_tensor *erf_in_own_dtype(cf_tensor *x) {
    return converted(cf_erf(x), cf_tensor_dtype(x));
}

#define ID(name, ...) OP_##name,
enum { UNARY_OPS(ID) BINARY_OPS(ID) VARIADIC_OPS(ID) };

#define UNARY(name, since, op, fold, kind) [OP_##name] = {op, NULL, CF_FOLD_##fold, kind},
#define BINARY(name, since, op, fold, kind) [OP_##name] = {NULL, op, CF_FOLD_##fold, kind},
static const struct elementwise_op {
    cf_tensor *(*unary)(cf_tensor *x);
    cf_tensor *(*binary)(cf_tensor *a, cf_tensor *b);
    cf_fold fold;
    operand_kind operands;
} ops[] = {UNARY_OPS(UNARY) BINARY_OPS(BINARY) VARIADIC_OPS(BINARY)};

static bool expect_operands(cf_import *node, operand_kind kind) {
    cf_dtype dtype = cf_input_dtype(node, 0);
    if (kind == FLOATS ? !cf_dtype_is_float(dtype) : kind == BOOLS && dtype != CF_BOOL)
        cf_refuse(node, CF_ERR_DTYPE, "it takes %s, not %s", kind == FLOATS ? "floats" : "bools",
                  cf_dtype_name(dtype));
    return cf_expect_one_dtype(node, 0, cf_input_count(node));
}

static cf_tensor *import_unary(cf_import *node) {
    const struct elementwise_op *op = &ops[cf_variant(node)];
    if (!expect_operands(node, op->operands)) return NULL;
    const cf_onnx_value *x = cf_input_value(node, 0);
    cf_onnx_value *folded = cf_fold_elementwise(node, op->fold, x, x);
    return folded ? cf_give(node, folded) : op->unary(cf_input(node, 0));
}

/* The second operand, lined up as the attributes of opsets 1 to 6 ask. */
static cf_onnx_value *right_operand(cf_import *node) {
    cf_onnx_value *b = cf_input_value(node, 1);
    if (cf_opset(node) >= 7 || !cf_attr_flag(node, "broadcast", false) ||
        !cf_has_attr(node, "axis"))
        return b;
    int rank = cf_input_shape(node, 0).count;
    int axis = axis_attr(node, 0);
    if (axis + b->shape.count > rank && b->size != 1)
        cf_refuse(node, CF_ERR_SHAPE, "%s does not fit into rank %d from axis %d",
                  cf_show_dims(b->shape).text, rank, axis);
    dim_list shape = {0};
    append_all(&shape, b->shape);
    while (axis + shape.count < rank)
        append(&shape, 1);
    return cf_reshaped(node, b, as_dims(&shape));
}

static cf_tensor *apply_binary(cf_import *node, const struct elementwise_op *op) {
    cf_onnx_value *b = right_operand(node);
    if (!expect_operands(node, op->operands)) return NULL;
    cf_onnx_value *folded = cf_fold_elementwise(node, op->fold, cf_input_value(node, 0), b);
    return folded ? cf_give(node, folded) : op->binary(cf_input(node, 0), cf_value_tensor(node, b));
}

static cf_tensor *import_binary(cf_import *node) {
    return apply_binary(node, &ops[cf_variant(node)]);
}

static cf_tensor *import_mod(cf_import *node) {
    static const struct elementwise_op forms[] = {{NULL, cf_remainder, CF_FOLD_REMAINDER, ANY},
                                                  {NULL, cf_fmod, CF_FOLD_NEVER, ANY}};
    return apply_binary(node, &forms[cf_attr_flag(node, "fmod", false)]);
}

static cf_tensor *import_bit_shift(cf_import *node) {
    static const struct elementwise_op forms[] = {{NULL, cf_shift_left, CF_FOLD_NEVER, ANY},
                                                  {NULL, cf_shift_right, CF_FOLD_NEVER, ANY}};
    return apply_binary(node, &forms[cf_attr_choice(node, "direction", "LEFT RIGHT")]);
}

static cf_tensor *import_variadic(cf_import *node) {
    const struct elementwise_op *op = &ops[cf_variant(node)];
    bool is_mean = cf_variant(node) == OP_Mean;
    int count = cf_input_count(node);
    if (!cf_expect_all_inputs(node)) return NULL;
    if (count == 1) return cf_give(node, cf_input_value(node, 0));
    if (count == 2 && !is_mean) return apply_binary(node, op);
    if (!expect_operands(node, op->operands)) return NULL;
    cf_tensor *result =
        op->binary == cf_add ? widened_if_float(cf_input(node, 0)) : cf_input(node, 0);
    for (int i = 1; i < count; i++)
        result = op->binary(result, converted(cf_input(node, i), cf_tensor_dtype(result)));
    return converted(is_mean ? cf_div(result, cf_int(count)) : result, cf_input_dtype(node, 0));
}

/* As a bare number, a small whole exponent is recorded as multiplications. */
static cf_tensor *bare_exponent(const cf_onnx_value *base, const cf_onnx_value *exponent) {
    if (!exponent->host || exponent->size != 1 || exponent->shape.count > base->shape.count)
        return NULL;
    bool is_float = cf_dtype_is_float(exponent->dtype);
    double value = is_float ? cf_real_of_word(exponent->host[0]) : (double)exponent->host[0];
    if (value >= 1 && value <= INT8_MAX && value == floor(value)) return cf_int((int64_t)value);
    return is_float && base->dtype == exponent->dtype ? cf_float(value) : NULL;
}

/* Pow alone mixes dtypes. It works in one that holds both operands, and gives the base's. */
static cf_dtype power_dtype(cf_dtype base, cf_dtype exponent) {
    if (cf_dtype_holds(base, exponent)) return base;
    if (cf_dtype_is_integer(base) && cf_dtype_is_integer(exponent))
        return cf_dtype_is_signed(exponent) ? CF_I64 : CF_U64;
    bool fit_f32 = cf_dtype_holds(CF_F32, base) && cf_dtype_holds(CF_F32, exponent);
    return fit_f32 && cf_dtype_is_float(base) ? CF_F32 : CF_F64;
}

static cf_tensor *import_pow(cf_import *node) {
    const cf_onnx_value *base = cf_input_value(node, 0);
    cf_onnx_value *exponent = right_operand(node);
    if (!exponent) return NULL;
    cf_tensor *x = cf_input(node, 0), *bare = bare_exponent(base, exponent);
    if (bare) return cf_pow(x, bare);
    cf_dtype dtype = power_dtype(base->dtype, exponent->dtype);
    return converted(cf_pow(converted(x, dtype), converted(cf_value_tensor(node, exponent), dtype)),
                     base->dtype);
}

static cf_tensor *import_is_inf(cf_import *node) {
    bool positive = cf_attr_flag(node, "detect_positive", true);
    bool negative = cf_attr_flag(node, "detect_negative", true);
    if (!expect_operands(node, FLOATS)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    if (positive && negative) return cf_is_inf(x);
    if (!positive && !negative)
        return cf_zeros(cf_import_device(node), CF_BOOL, cf_tensor_shape(x));
    return cf_equal(widened_if_float(x), cf_float(positive ? INFINITY : -INFINITY));
}

static cf_tensor *import_where(cf_import *node) {
    if (!cf_expect_one_dtype(node, 1, 3)) return NULL;
    cf_onnx_value *folded = cf_fold_where(node, cf_input_value(node, 0), cf_input_value(node, 1),
                                          cf_input_value(node, 2));
    if (folded) return cf_give(node, folded);
    return cf_where(cf_input(node, 0), cf_input(node, 1), cf_input(node, 2));
}

static cf_tensor *import_clip_by_attributes(cf_import *node) {
    double limit = cf_opset(node) >= 6 ? FLT_MAX : INFINITY;
    if (!expect_operands(node, FLOATS)) return NULL;
    cf_tensor *x = cf_input(node, 0);
    return cf_clamp(x, cf_float(cf_attr_float(node, "min", -limit)),
                    cf_float(cf_attr_float(node, "max", limit)));
}

static cf_tensor *clip_bound(cf_import *node, int index) {
    cf_onnx_value *bound = cf_input_value(node, index);
    if (bound && bound->size != 1)
        return cf_refuse(node, CF_ERR_SHAPE, "a bound must have one element, not the shape %s",
                         cf_show_dims(bound->shape).text);
    return cf_value_tensor(node, cf_reshaped(node, bound, CF_NO_DIMS));
}

static cf_tensor *import_clip(cf_import *node) {
    if (!expect_operands(node, ANY)) return NULL;
    if (!cf_has_input(node, 1) && !cf_has_input(node, 2))
        return cf_give(node, cf_input_value(node, 0));
    return cf_clamp(cf_input(node, 0), clip_bound(node, 1), clip_bound(node, 2));
}

static cf_tensor *import_gelu(cf_import *node) {
    bool by_tanh = cf_attr_choice(node, "approximate", "none tanh") == 1;
    if (!expect_operands(node, FLOATS)) return NULL;
    return by_tanh ? cf_gelu_tanh(cf_input(node, 0)) : cf_gelu(cf_input(node, 0));
}

#define OLD_BROADCAST "axis:i broadcast:i"
#define UNARY_ROW(name, since, ...) {#name, since, {1, 1}, 1, "", import_unary, OP_##name},
#define OLD_BINARY_ROW(name, ...) {#name, 1, {2, 2}, 1, OLD_BROADCAST, import_binary, OP_##name},
#define BINARY_ROW(name, since, ...)                                                               \
    {#name, since, {2, 2}, 1, "broadcast:i=0", import_binary, OP_##name},
#define VARIADIC_ROW(name, since, ...)                                                             \
    {#name, since, {1, CF_MANY}, 1, "", import_variadic, OP_##name},

const cf_importer cf_elementwise_importers[] = {
    {"Pow", 1, {2, 2}, 1, OLD_BROADCAST, import_pow, 0},
    {"Pow", 7, {2, 2}, 1, "", import_pow, 0},
    {"Mod", 10, {2, 2}, 1, "fmod:i", import_mod, 0},
    {"BitShift", 11, {2, 2}, 1, "direction:s!", import_bit_shift, 0},
    {"IsInf", 10, {1, 1}, 1, "detect_negative:i detect_positive:i", import_is_inf, 0},
    {"Where", 9, {3, 3}, 1, "", import_where, 0},
    {"Clip", 1, {1, 1}, 1, "min:f max:f", import_clip_by_attributes, 0},
    {"Clip", 11, {1, 3}, 1, "", import_clip, 0},
    {"Gelu", 20, {1, 1}, 1, "approximate:s", import_gelu, 0},
    /* clang-format off */
    UNARY_OPS(UNARY_ROW)
    OLD_BINARY_OPS(OLD_BINARY_ROW)
    BINARY_OPS(BINARY_ROW)
    VARIADIC_OPS(VARIADIC_ROW)
    {0},
    /* clang-format on */
};
