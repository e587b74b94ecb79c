#include "onnx/ops/fold.h"

#include "core/dtype.h"

#include <math.h>

/* An extent of 0 counts as 1, so that no loop over the other axes is long either. */
bool cf_fits_host(cf_dims shape) {
    int64_t bound = 1;
    for (int axis = 0; axis < shape.count; axis++) {
        if (shape.at[axis] < 0 || shape.at[axis] > CF_HOST_MOST) return false;
        if ((bound *= cf_max64(shape.at[axis], 1)) > CF_HOST_MOST) return false;
    }
    return shape.count <= CF_MAX_RANK;
}

bool cf_broadcast_with(dim_list *shape, cf_dims other) {
    if (other.count > CF_MAX_RANK) return false;
    int added = other.count - shape->count;
    if (added > 0) {
        memmove(shape->at + added, shape->at, (size_t)shape->count * sizeof *shape->at);
        memcpy(shape->at, other.at, (size_t)added * sizeof *shape->at);
        shape->count = other.count;
    }
    int64_t *own = shape->at + shape->count - other.count;
    for (int axis = 0; axis < other.count; axis++) {
        if (own[axis] == 1)
            own[axis] = other.at[axis];
        else if (other.at[axis] != 1 && other.at[axis] != own[axis])
            return false;
    }
    return true;
}

/* Room for the result of operands that are all on the host, and its shape. */
static int64_t *broadcast_result(cf_import *node, const cf_onnx_value *const *operands, int count,
                                 dim_list *shape) {
    shape->count = 0;
    for (int i = 0; i < count; i++)
        if (!operands[i]->host || !cf_broadcast_with(shape, operands[i]->shape)) return NULL;
    if (!cf_fits_host(as_dims(shape))) return NULL;
    return cf_scratch(node, (size_t)cf_product_of(as_dims(shape)), sizeof(int64_t));
}

/* The word of x at a position of the shape that it broadcasts to. */
static int64_t word_at(const cf_onnx_value *x, cf_dims shape, int64_t position) {
    if (x->size == 1) return x->host[0];
    int64_t offset = 0, stride = 1;
    for (int back = 1; back <= x->shape.count; back++) {
        int64_t extent = shape.at[shape.count - back], outer = cf_quotient(position, extent);
        if (x->shape.at[x->shape.count - back] != 1) {
            offset += (position - outer * extent) * stride;
            stride *= extent;
        }
        position = outer;
    }
    return x->host[offset];
}

static bool compares(cf_fold op, bool less, bool equal) {
    switch (op) {
    case CF_FOLD_EQUAL: return equal;
    case CF_FOLD_LESS: return less;
    case CF_FOLD_LESS_EQUAL: return less || equal;
    case CF_FOLD_GREATER: return !less && !equal;
    default: return !less;
    }
}

static bool fold_bools(cf_fold op, int64_t a, int64_t b, int64_t *result) {
    switch (op) {
    case CF_FOLD_AND: *result = a & b; return true;
    case CF_FOLD_OR: *result = a | b; return true;
    case CF_FOLD_NOT: *result = !a; return true;
    case CF_FOLD_EQUAL: *result = a == b; return true;
    default: return false;
    }
}

static bool fold_integers(cf_fold op, int64_t a, int64_t b, int64_t *result) {
    if (op >= CF_FOLD_EQUAL) {
        *result = compares(op, a < b, a == b);
        return true;
    }
    switch (op) {
    case CF_FOLD_ADD: return !__builtin_add_overflow(a, b, result);
    case CF_FOLD_SUB: return !__builtin_sub_overflow(a, b, result);
    case CF_FOLD_MUL: return !__builtin_mul_overflow(a, b, result);
    case CF_FOLD_NEG: return !__builtin_sub_overflow(0, a, result);
    case CF_FOLD_ABS: return !__builtin_mul_overflow(a, a < 0 ? -1 : 1, result);
    case CF_FOLD_MIN: *result = cf_min64(a, b); return true;
    case CF_FOLD_MAX: *result = cf_max64(a, b); return true;
    case CF_FOLD_DIV:
    case CF_FOLD_REMAINDER:
        if (b <= 0) return false;
        *result = op == CF_FOLD_DIV ? a / b : a % b + (a % b < 0 ? b : 0);
        return true;
    default: return false;
    }
}

/* A double has over twice the digits of a float, so for these ops rounding twice is harmless. */
static bool fold_reals(cf_fold op, double a, double b, int64_t *result) {
    if (op >= CF_FOLD_EQUAL) {
        *result = compares(op, a < b, a == b);
        return true;
    }
    double real;
    switch (op) {
    case CF_FOLD_ADD: real = a + b; break;
    case CF_FOLD_SUB: real = a - b; break;
    case CF_FOLD_MUL: real = a * b; break;
    case CF_FOLD_DIV: real = a / b; break;
    case CF_FOLD_NEG: real = -a; break;
    case CF_FOLD_ABS: real = fabs(a); break;
    case CF_FOLD_FLOOR: real = floor(a); break;
    case CF_FOLD_CEIL: real = ceil(a); break;
    case CF_FOLD_SQRT: real = sqrt(a); break;
    default: return false;
    }
    *result = cf_word_of_real(real);
    return !isnan(real);
}

/* Half precision is left to the engine, since a device may carry it wide. */
static bool has_host_arithmetic(cf_dtype dtype) {
    return dtype == CF_I64 || dtype == CF_I32 || dtype == CF_BOOL || dtype == CF_F32 ||
           dtype == CF_F64;
}

cf_onnx_value *cf_fold_elementwise(cf_import *node, cf_fold op, const cf_onnx_value *a,
                                   const cf_onnx_value *b) {
    if (!a->host || op == CF_FOLD_NEVER || a->dtype != b->dtype || !has_host_arithmetic(a->dtype))
        return NULL;
    dim_list extents;
    int64_t *words = broadcast_result(node, (const cf_onnx_value *[]){a, b}, 2, &extents);
    if (!words) return NULL;
    cf_dims shape = as_dims(&extents);
    cf_dtype dtype = op >= CF_FOLD_EQUAL ? CF_BOOL : a->dtype;
    for (int64_t i = 0, size = cf_product_of(shape); i < size; i++) {
        int64_t x = word_at(a, shape, i), y = word_at(b, shape, i);
        bool folded = a->dtype == CF_BOOL ? fold_bools(op, x, y, &words[i])
                      : cf_is_int(a->dtype)
                          ? fold_integers(op, x, y, &words[i])
                          : fold_reals(op, cf_real_of_word(x), cf_real_of_word(y), &words[i]);
        if (!folded) return NULL;
        if (dtype == CF_I32 || dtype == CF_F32)
            words[i] = cf_cast_word(words[i], dtype == CF_I32 ? CF_I64 : CF_F64, dtype);
    }
    return cf_host_value(node, dtype, shape, words);
}

cf_onnx_value *cf_fold_where(cf_import *node, const cf_onnx_value *condition,
                             const cf_onnx_value *a, const cf_onnx_value *b) {
    dim_list extents;
    if (condition->dtype != CF_BOOL || a->dtype != b->dtype) return NULL;
    int64_t *words =
        broadcast_result(node, (const cf_onnx_value *[]){condition, a, b}, 3, &extents);
    if (!words) return NULL;
    cf_dims shape = as_dims(&extents);
    for (int64_t i = 0, size = cf_product_of(shape); i < size; i++)
        words[i] = word_at(word_at(condition, shape, i) ? a : b, shape, i);
    return cf_host_value(node, a->dtype, shape, words);
}

cf_onnx_value *cf_fold_cast(cf_import *node, const cf_onnx_value *x, cf_dtype to) {
    if (!x->host || !has_host_arithmetic(to)) return NULL;
    int64_t *words = cf_scratch(node, (size_t)x->size, sizeof *words);
    for (int64_t i = 0; words && i < x->size; i++)
        words[i] = cf_cast_word(x->host[i], x->dtype, to);
    return cf_host_value(node, to, x->shape, words);
}

/* Floats are data, whose broadcast is better left a view. */
cf_onnx_value *cf_fold_expand(cf_import *node, const cf_onnx_value *x, cf_dims shape) {
    if (!x->host || cf_is_float(x->dtype) || !cf_fits_host(shape)) return NULL;
    int64_t size = cf_product_of(shape), *words = cf_scratch(node, (size_t)size, sizeof *words);
    for (int64_t i = 0; words && i < size; i++)
        words[i] = word_at(x, shape, i);
    return cf_host_value(node, x->dtype, shape, words);
}

cf_onnx_value *cf_fold_select(cf_import *node, const cf_onnx_value *x, int axis,
                              cf_dims index_shape, const int64_t *indices) {
    if (!x->host || !indices) return NULL;
    dim_list shape;
    shape.count = 0;
    append_all(&shape, cf_dims_of(x->shape.at, axis));
    append_all(&shape, index_shape);
    append_all(&shape, cf_dims_of(x->shape.at + axis + 1, x->shape.count - axis - 1));
    if (!cf_fits_host(as_dims(&shape))) return NULL;
    int64_t extent = x->shape.at[axis], count = cf_product_of(index_shape);
    int64_t outer = cf_extent_of(x->shape, 0, axis);
    int64_t inner = cf_extent_of(x->shape, axis + 1, x->shape.count);
    for (int64_t i = 0; i < count; i++)
        if (indices[i] < -extent || indices[i] >= extent) return NULL;
    int64_t *words = cf_scratch(node, (size_t)(outer * count * inner), sizeof *words),
            *next = words;
    for (int64_t row = 0; words && row < outer; row++)
        for (int64_t i = 0; i < count; i++) {
            int64_t index = indices[i] < 0 ? indices[i] + extent : indices[i];
            next = mempcpy(next, x->host + (row * extent + index) * inner,
                           (size_t)inner * sizeof *next);
        }
    return cf_host_value(node, x->dtype, as_dims(&shape), words);
}

/* Only along the first axis, where the parts simply follow each other. */
cf_onnx_value *cf_fold_concat(cf_import *node, int axis) {
    const cf_onnx_value *first = cf_input_value(node, 0);
    if (axis != 0 || !first->host || first->shape.count == 0) return NULL;
    dim_list shape;
    shape.count = 0;
    append_all(&shape, first->shape);
    cf_dims rest = cf_dims_of(shape.at + 1, shape.count - 1);
    for (int i = 1; i < cf_input_count(node); i++) {
        const cf_onnx_value *part = cf_input_value(node, i);
        if (!part || !part->host || part->shape.count != shape.count ||
            !cf_same_dims(cf_dims_of(part->shape.at + 1, rest.count), rest) ||
            __builtin_add_overflow(shape.at[0], part->shape.at[0], &shape.at[0]))
            return NULL;
    }
    if (!cf_fits_host(as_dims(&shape))) return NULL;
    int64_t *words = cf_scratch(node, (size_t)cf_product_of(as_dims(&shape)), sizeof *words),
            *next = words;
    for (int i = 0; words && i < cf_input_count(node); i++) {
        const cf_onnx_value *part = cf_input_value(node, i);
        next = mempcpy(next, part->host, (size_t)part->size * sizeof *next);
    }
    return cf_host_value(node, first->dtype, as_dims(&shape), words);
}

cf_onnx_value *cf_reshaped(cf_import *node, cf_onnx_value *x, cf_dims shape) {
    if (!x || cf_import_failed(node)) return NULL;
    if (cf_same_dims(x->shape, shape)) return x;
    if (x->host && cf_fits_host(shape) && cf_product_of(shape) == x->size)
        return cf_host_value(node, x->dtype, shape, x->host);
    cf_onnx_value *result = cf_tensor_value(node, cf_reshape(cf_value_tensor(node, x), shape));
    if (result) result->stays_lazy = x->stays_lazy;
    return result;
}
