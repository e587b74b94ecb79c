#include "tests/support/reference.h"

#include <math.h>
#include <stdlib.h>

reference reference_new(cf_dtype dtype, int rank, const int64_t *shape) {
    reference x = {.dtype = dtype, .rank = rank, .size = 1};
    for (int i = 0; i < rank; i++)
        x.size *= x.shape[i] = shape[i];
    x.bits = calloc((size_t)x.size + 1, sizeof *x.bits);
    return x;
}

void reference_free(reference *x) { free(x->bits); }

int64_t reference_stride(const reference *x, int axis) {
    int64_t stride = 1;
    for (int i = axis + 1; i < x->rank; i++)
        stride *= x->shape[i];
    return stride;
}

static uint64_t convert(cf_dtype from, uint64_t bits, cf_dtype to) {
    uint64_t result;
    oracle_cast(from, bits, to, CF_CAST_DEFAULT, CF_ROUND_NEAREST, &result);
    return result;
}

reference reference_cast(const reference *x, cf_dtype to, cf_cast_mode mode) {
    reference y = reference_new(to, x->rank, x->shape);
    y.fails = x->fails;
    for (int64_t i = 0; i < x->size; i++)
        y.fails |= !oracle_cast(x->dtype, x->bits[i], to, mode, CF_ROUND_NEAREST, &y.bits[i]);
    return y;
}

/* A double has over twice the digits of any narrower float, so rounding through it is harmless. */
static uint64_t on_floats(reference_op op, cf_dtype dtype, double a, double b) {
    if (op == REF_LESS) return a < b;
    bool below = a < b || (a == b && signbit(a));
    double extreme = isnan(a) || isnan(b) ? NAN : below == (op == REF_MIN) ? a : b;
    return oracle_bits(dtype, op == REF_ADD   ? a + b
                              : op == REF_SUB ? a - b
                              : op == REF_MUL ? a * b
                              : op == REF_DIV ? a / b
                                              : extreme);
}

static uint64_t combine(reference_op op, cf_dtype dtype, uint64_t x, uint64_t y, bool *fails) {
    long double a = oracle_value(dtype, x), b = oracle_value(dtype, y);
    if (cf_dtype_is_float(dtype)) return on_floats(op, dtype, (double)a, (double)b);
    uint64_t mask = UINT64_MAX >> (64 - oracle_width(dtype));
    switch (op) {
    case REF_ADD: return (x + y) & mask;
    case REF_SUB: return (x - y) & mask;
    case REF_MUL: return x * y & mask;
    case REF_MIN: return a < b ? x : y;
    case REF_MAX: return a < b ? y : x;
    case REF_LESS: return a < b;
    default: *fails |= b == 0; return b == 0 ? 0 : (uint64_t)((__int128)a / (__int128)b) & mask;
    }
}

static reference broadcast_result(cf_dtype dtype, const reference *const *operands, int count) {
    int rank = 0;
    bool fails = false;
    int64_t shape[CF_MAX_RANK];
    for (int i = 0; i < count; i++) {
        if (operands[i]->rank > rank) rank = operands[i]->rank;
        fails |= operands[i]->fails;
    }
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = 1;
        for (int i = 0; i < count; i++) {
            int own = axis - rank + operands[i]->rank;
            if (own >= 0 && operands[i]->shape[own] != 1) shape[axis] = operands[i]->shape[own];
        }
    }
    reference result = reference_new(dtype, rank, shape);
    result.fails = fails;
    return result;
}

static uint64_t broadcast_element(const reference *x, const reference *result, int64_t index) {
    int64_t at = 0, stride = 1;
    for (int own = x->rank - 1, axis = result->rank - 1; own >= 0; own--, axis--) {
        at += index % result->shape[axis] % x->shape[own] * stride;
        index /= result->shape[axis];
        stride *= x->shape[own];
    }
    return x->bits[at];
}

reference reference_binary(reference_op op, const reference *a, const reference *b) {
    reference y =
        broadcast_result(op == REF_LESS ? CF_BOOL : a->dtype, (const reference *[]){a, b}, 2);
    for (int64_t i = 0; i < y.size; i++)
        y.bits[i] = combine(op, a->dtype, broadcast_element(a, &y, i), broadcast_element(b, &y, i),
                            &y.fails);
    return y;
}

reference reference_where(const reference *condition, const reference *a, const reference *b) {
    reference y = broadcast_result(a->dtype, (const reference *[]){condition, a, b}, 3);
    for (int64_t i = 0; i < y.size; i++)
        y.bits[i] = broadcast_element(broadcast_element(condition, &y, i) ? a : b, &y, i);
    return y;
}

reference reference_view(const reference *x, int rank, const int64_t *shape, const int64_t *strides,
                         int64_t offset) {
    reference y = reference_new(x->dtype, rank, shape);
    y.fails = x->fails;
    for (int64_t i = 0; i < y.size; i++) {
        int64_t at = offset, rest = i;
        for (int axis = rank - 1; axis >= 0; rest /= shape[axis--])
            at += rest % shape[axis] * strides[axis];
        y.bits[i] = x->bits[at];
    }
    return y;
}

reference reference_cat(const reference *a, const reference *b, int axis) {
    reference joined = *a;
    joined.shape[axis] += b->shape[axis];
    reference y = reference_new(a->dtype, a->rank, joined.shape);
    y.fails = a->fails || b->fails;
    int64_t inner = reference_stride(a, axis);
    int64_t from_a = a->shape[axis] * inner, from_b = b->shape[axis] * inner;
    for (int64_t i = 0; i < y.size; i++) {
        int64_t outer = i / (from_a + from_b), at = i % (from_a + from_b);
        y.bits[i] =
            at < from_a ? a->bits[outer * from_a + at] : b->bits[outer * from_b + at - from_a];
    }
    return y;
}

typedef struct {
    reference_op op;
    cf_dtype dtype;
} reduction;

static uint64_t fold(const reduction *how, uint64_t a, uint64_t b) {
    bool never;
    return combine(how->op, how->dtype, a, b, &never);
}

static uint64_t in_sequence(const reduction *how, const uint64_t *row, int64_t count,
                            int64_t step) {
    uint64_t total = row[0];
    for (int64_t i = step; i < count; i += step)
        total = fold(how, total, row[i]);
    return total;
}

static uint64_t in_lanes(const reduction *how, const uint64_t *row, int64_t count) {
    int64_t width = 128 / (int64_t)cf_dtype_size(how->dtype), used = count < width ? count : width;
    uint64_t lanes[32] = {0};
    for (int64_t i = 0; i < used; i++)
        lanes[i] = in_sequence(how, row + i, count - i, width);
    for (int64_t half = width / 2; half; half /= 2) {
        for (int64_t i = 0; i + half < used; i++)
            lanes[i] = fold(how, lanes[i], lanes[i + half]);
        if (used > half) used = half;
    }
    return lanes[0];
}

static uint64_t reduce_part(const reduction *how, const uint64_t *row, int64_t count) {
    uint64_t total = 0;
    for (int64_t at = 0; at < count; at += 4096) {
        uint64_t chunk = in_lanes(how, row + at, count - at < 4096 ? count - at : 4096);
        total = at ? fold(how, total, chunk) : chunk;
    }
    return total;
}

static uint64_t reduce_row(const reduction *how, uint64_t *row, int64_t extent) {
    while (extent > 65536) {
        int64_t parts = 0;
        for (int64_t at = 0; at < extent; at += 65536)
            row[parts++] = reduce_part(how, row + at, extent - at < 65536 ? extent - at : 65536);
        extent = parts;
    }
    return reduce_part(how, row, extent);
}

reference reference_reduce(reference_op op, const reference *x, int axis) {
    reference kept = *x;
    kept.shape[axis] = 1;
    reference y = reference_new(x->dtype, x->rank, kept.shape);
    y.fails = x->fails;
    bool narrow_float = cf_dtype_is_float(x->dtype) && x->dtype != CF_F64;
    cf_dtype wide = narrow_float ? CF_F32 : cf_dtype_size(x->dtype) < 4 ? CF_I32 : x->dtype;
    reduction how = {op, wide};
    int64_t extent = x->shape[axis], inner = reference_stride(x, axis);
    uint64_t *row = calloc((size_t)extent + 1, sizeof *row);
    for (int64_t i = 0; i < y.size; i++) {
        const uint64_t *first = x->bits + i / inner * extent * inner + i % inner;
        for (int64_t j = 0; j < extent; j++)
            row[j] = convert(x->dtype, first[j * inner], wide);
        y.bits[i] = extent ? convert(wide, reduce_row(&how, row, extent), x->dtype)
                           : oracle_bits(x->dtype, op == REF_MUL);
    }
    free(row);
    return y;
}

reference reference_matmul(const reference *a, const reference *b) {
    int64_t k = a->shape[1], n = b->shape[1];
    reference y = reference_new(a->dtype, 2, (int64_t[]){a->shape[0], n});
    y.fails = a->fails || b->fails;
    for (int64_t i = 0; i < y.size; i++) {
        for (int64_t j = 0; j < k; j++)
            y.bits[i] += a->bits[i / n * k + j] * b->bits[j * n + i % n];
        y.bits[i] &= UINT64_MAX >> (64 - oracle_width(y.dtype));
    }
    return y;
}
