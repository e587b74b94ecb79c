/* Reductions, all built on the primitive that removes the middle one of three axes. */
#include "ops/compose.h"

/* A checked request. */
typedef struct {
    cf_tensor *x;
    unsigned mask;
    bool keep;
    int64_t count; /* How many elements go into each result. */
} reduction;

static int64_t reduced_count(cf_dims shape, unsigned mask) {
    int64_t count = 1;
    for (int i = 0; i < shape.count; i++)
        if (mask >> i & 1) count *= shape.at[i];
    return count;
}

static void reduced_shape(cf_dims shape, unsigned mask, bool keep, cf_extents *result) {
    result->count = 0;
    for (int i = 0; i < shape.count; i++)
        if (keep || !(mask >> i & 1)) result->at[result->count++] = mask >> i & 1 ? 1 : shape.at[i];
}

/* The extents that lie before and after the reduced axes, between which none is over 1. */
static void split_around(cf_dims shape, unsigned mask, int64_t *outer, int64_t *inner) {
    bool reached = false;
    *outer = *inner = 1;
    for (int i = 0; i < shape.count; i++) {
        if (mask >> i & 1)
            reached |= shape.at[i] != 1;
        else
            *(reached ? inner : outer) *= shape.at[i];
    }
}

/* Axes that lie apart go a run of neighbours at a time, from the last, so that each reduction reads
 * its operand where it lies. This does all but the first run that holds anything to combine. */
static cf_tensor *reduce_later_runs(cf_op op, cf_tensor *x, unsigned mask) {
    unsigned run = 0;
    for (int axis = x->shape.count - 1; axis >= 0 && x->status == CF_OK && x->size; axis--) {
        if (mask >> axis & 1) {
            run |= 1u << axis;
            continue;
        }
        mask &= ~run;
        if (reduced_count(x->shape, run) > 1 && reduced_count(x->shape, mask) > 1)
            x = cf_reduce(op, x, run, true);
        run = 0;
    }
    return x;
}

cf_tensor *cf_reduce(cf_op op, cf_tensor *x, unsigned mask, bool keep) {
    if (x->status != CF_OK || (x = reduce_later_runs(op, x, mask))->status != CF_OK) return x;
    cf_extents result;
    reduced_shape(x->shape, mask, keep, &result);
    cf_dims shape = cf_extents_dims(&result);
    int64_t outer, extent = reduced_count(x->shape, mask), inner;
    split_around(x->shape, mask, &outer, &inner);
    if (extent == 0) {
        /* Padded, and not replaced, so that an error in the operand is still found. */
        cf_tensor *identity = cf_int_like(x, op == CF_OP_MUL || op == CF_OP_MIN);
        x = cf_pad(cf_reshape(x, CF_DIMS(outer, 0, inner)), CF_DIMS(0, 0, 0), CF_DIMS(0, 1, 0),
                   identity);
        extent = 1;
    }
    return cf_derive(CF_OP_REDUCE, op, x, shape, CF_DIMS(outer, extent, inner));
}

static cf_tensor *reduce_as(cf_op op, cf_tensor *x, const reduction *how) {
    return cf_reduce(op, x, how->mask, how->keep);
}

/* Floats go an axis at a time, from the last. Counted as one axis, an element's place in the order
 * would depend on the later extents, and so padding them with zeros would change a sum. */
static cf_tensor *accumulate(cf_op op, const reduction *how) {
    cf_dtype dtype = how->x->dtype == CF_BOOL ? CF_I64 : how->x->dtype;
    cf_tensor *x = cf_as(how->x, cf_working_dtype(dtype));
    const int64_t *extents = how->x->shape.at;
    for (int axis = how->x->shape.count - 1; cf_is_float(dtype) && axis > 0; axis--)
        if (how->mask >> axis & 1 && extents[axis] > 1 &&
            reduced_count(cf_dims_of(extents, axis), how->mask) > 1)
            x = cf_reduce(op, x, 1u << axis, true);
    return cf_as(reduce_as(op, x, how), dtype);
}

static cf_tensor *extreme(cf_op op, const reduction *how) {
    return cf_as(reduce_as(op, cf_widened(how->x), how), how->x->dtype);
}

static cf_tensor *quantify(cf_op op, const reduction *how) {
    return cf_as(reduce_as(op, cf_widened(cf_as(how->x, CF_BOOL)), how), CF_BOOL);
}

/* The size of a signed integer's lowest value fits only the unsigned dtype, so they compare there.
 */
static cf_tensor *largest_size(cf_op op, const reduction *how) {
    cf_tensor *size = cf_widened(how->x);
    if (cf_dtype_has(how->x->dtype, CF_HAS_SIGN)) size = cf_apply1(CF_OP_ABS, size);
    if (how->x->dtype == CF_I32) size = cf_as(size, CF_U32);
    if (how->x->dtype == CF_I64) size = cf_as(size, CF_U64);
    return cf_as(reduce_as(op, size, how), how->x->dtype);
}

static cf_tensor *with_int(cf_op op, cf_tensor *x, cf_i128 value) {
    return cf_apply2(op, x, cf_int_like(x, value));
}

/* The sum may not fit 64 bits, so each value is cut into limbs narrow enough that their sums do,
 * and those are divided as in long division, the highest first. */
static cf_tensor *long_mean(cf_tensor *x, int bits, int limb_bits, const reduction *how) {
    cf_tensor *quotient = NULL, *rest = NULL;
    for (int low = (bits - 1) / limb_bits * limb_bits; low >= 0; low -= limb_bits) {
        cf_tensor *limb = low ? with_int(CF_OP_SHIFT_RIGHT, x, low) : x;
        if (rest) limb = with_int(CF_OP_AND, limb, ((cf_i128)1 << limb_bits) - 1);
        cf_tensor *sum = reduce_as(CF_OP_ADD, limb, how);
        if (rest) sum = cf_apply2(CF_OP_ADD, sum, with_int(CF_OP_SHIFT_LEFT, rest, limb_bits));
        rest = with_int(CF_OP_REMAINDER, sum, how->count);
        cf_tensor *digit = with_int(CF_OP_DIV, cf_apply2(CF_OP_SUB, sum, rest), how->count);
        quotient =
            quotient ? cf_apply2(CF_OP_ADD, with_int(CF_OP_SHIFT_LEFT, quotient, limb_bits), digit)
                     : digit;
    }
    if (x->dtype == CF_U64) return quotient;
    /* So far it is rounded down, and a negative one must go toward zero. */
    cf_tensor *short_of =
        cf_apply2(CF_OP_AND, with_int(CF_OP_LESS, quotient, 0), with_int(CF_OP_NOT_EQUAL, rest, 0));
    return cf_apply3(CF_OP_WHERE, short_of, with_int(CF_OP_ADD, quotient, 1), quotient);
}

static cf_tensor *average(cf_op op, const reduction *how) {
    cf_dtype dtype = how->x->dtype;
    cf_tensor *x =
        cf_is_float(dtype) || dtype == CF_U64 ? cf_widened(how->x) : cf_as(how->x, CF_I64);
    int bits = cf_dtypes[dtype].bits, limb_bits = __builtin_clzll((uint64_t)how->count | 1) - 2;
    if (cf_is_int(dtype) && bits > limb_bits)
        return cf_as(long_mean(x, bits, limb_bits, how), dtype);
    return cf_as(with_int(CF_OP_DIV, reduce_as(op, x, how), how->count), dtype);
}

/* The least position that holds the extreme. If there is a NaN, the extreme is one. */
static cf_indexed locate(cf_op op, const reduction *how) {
    cf_tensor *x = cf_widened(how->x), *best = cf_reduce(op, x, how->mask, true);
    cf_tensor *found = cf_apply2(CF_OP_EQUAL, x, best);
    if (cf_dtype_has(how->x->dtype, CF_HAS_NAN))
        found = cf_apply2(CF_OP_OR, found, cf_apply2(CF_OP_NOT_EQUAL, x, x));
    cf_extents shape;
    reduced_shape(how->x->shape, ~how->mask, true, &shape);
    cf_tensor *positions = cf_positions(how->x->device, how->count > INT32_MAX ? CF_I64 : CF_I32,
                                        cf_extents_dims(&shape));
    positions = cf_apply3(CF_OP_WHERE, found, positions, cf_int_like(positions, how->count));
    reduced_shape(how->x->shape, how->mask, how->keep, &shape);
    return (cf_indexed){cf_reshape(best, cf_extents_dims(&shape)),
                        cf_as(reduce_as(CF_OP_MIN, positions, how), CF_I64)};
}

static cf_tensor *position(cf_op op, const reduction *how) { return locate(op, how).indices; }

typedef struct {
    const char *name;
    cf_tensor *(*compose)(cf_op op, const reduction *how);
    cf_op op;
    unsigned takes;
    unsigned takes_empty; /* The kinds that have a result for no elements. */
} reducer;

static cf_tensor *refuse(const reducer *row, cf_tensor *x, cf_dims axes, bool keep,
                         reduction *how) {
    *how = (reduction){.x = x, .keep = keep};
    cf_tensor *failed = cf_reject(row->name, x, row->takes);
    if (failed) return failed;
    if (cf_find_axes(row->name, x, axes, &how->mask) != CF_OK) return cf_poison_last();
    how->count = reduced_count(x->shape, how->mask);
    if (how->count || cf_is_taken(x->dtype, row->takes_empty)) return NULL;
    return cf_poison(CF_ERR_SHAPE, "%s: a reduced axis of %s is empty, so there is no result",
                     row->name, cf_describe(x).text);
}

static cf_tensor *reduce(const reducer *row, cf_tensor *x, cf_dims axes, bool keep) {
    reduction how;
    cf_tensor *failed = refuse(row, x, axes, keep, &how);
    if (failed) return failed;
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, row->compose(row->op, &how));
}

#define REDUCTION(name, ...)                                                                       \
    cf_tensor *cf_##name(cf_tensor *x, cf_dims axes, bool keep) {                                  \
        return reduce(&(reducer){#name, __VA_ARGS__}, x, axes, keep);                              \
    }

// clang-format off
REDUCTION(sum,     accumulate,   CF_OP_ADD, CF_TAKES_NO_STRING, CF_TAKES_ANY)
REDUCTION(prod,    accumulate,   CF_OP_MUL, CF_TAKES_NO_STRING, CF_TAKES_ANY)
REDUCTION(mean,    average,      CF_OP_ADD, CF_TAKES_NUMBERS,   CF_TAKES_FLOAT)
REDUCTION(min,     extreme,      CF_OP_MIN, CF_TAKES_NO_STRING, 0)
REDUCTION(max,     extreme,      CF_OP_MAX, CF_TAKES_NO_STRING, 0)
REDUCTION(max_abs, largest_size, CF_OP_MAX, CF_TAKES_NUMBERS,   0)
REDUCTION(any,     quantify,     CF_OP_MAX, CF_TAKES_NO_STRING, CF_TAKES_ANY)
REDUCTION(all,     quantify,     CF_OP_MIN, CF_TAKES_NO_STRING, CF_TAKES_ANY)
REDUCTION(argmin,  position,     CF_OP_MIN, CF_TAKES_NO_STRING, 0)
REDUCTION(argmax,  position,     CF_OP_MAX, CF_TAKES_NO_STRING, 0)
// clang-format on

static cf_indexed with_indices(const char *name, cf_op op, cf_tensor *x, cf_dims axes, bool keep) {
    cf_scope *scope = cf_scope_open();
    reduction how;
    cf_tensor *failed =
        refuse(&(reducer){.name = name, .takes = CF_TAKES_NO_STRING}, x, axes, keep, &how);
    if (failed) return cf_scope_return_indexed(scope, failed, failed);
    cf_indexed found = locate(op, &how);
    return cf_scope_return_indexed(scope, cf_as(found.values, x->dtype), found.indices);
}

cf_indexed cf_min_with_indices(cf_tensor *x, cf_dims axes, bool keep) {
    return with_indices("min_with_indices", CF_OP_MIN, x, axes, keep);
}

cf_indexed cf_max_with_indices(cf_tensor *x, cf_dims axes, bool keep) {
    return with_indices("max_with_indices", CF_OP_MAX, x, axes, keep);
}
