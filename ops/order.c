/* Ops that run along one axis in order: scans, sorts and top-k. */
#include "ops/compose.h"

/* Top-k picks its values by their indices when it keeps fewer than one in so many. */
enum { FEW_OF = 16 };

static cf_tensor *scan(const char *name, cf_op op, cf_tensor *x, int axis) {
    cf_tensor *failed = cf_reject_axis(name, x, CF_TAKES_NO_STRING, &axis);
    if (failed) return failed;
    bool counts = x->dtype == CF_BOOL && (op == CF_OP_ADD || op == CF_OP_MUL);
    cf_dtype dtype = counts ? CF_I64 : x->dtype;
    int64_t outer = cf_extent_product(x->shape, 0, axis);
    int64_t inner = cf_extent_product(x->shape, axis + 1, x->shape.count);
    cf_scope *scope = cf_scope_open();
    cf_tensor *y = cf_derive(CF_OP_SCAN, op, cf_as(x, cf_working_dtype(dtype)), x->shape,
                             CF_DIMS(outer, x->shape.at[axis], inner));
    return cf_scope_return(scope, cf_as(y, dtype));
}

cf_tensor *cf_cumsum(cf_tensor *x, int axis) { return scan("cumsum", CF_OP_ADD, x, axis); }
cf_tensor *cf_cumprod(cf_tensor *x, int axis) { return scan("cumprod", CF_OP_MUL, x, axis); }
cf_tensor *cf_cummin(cf_tensor *x, int axis) { return scan("cummin", CF_OP_MIN, x, axis); }
cf_tensor *cf_cummax(cf_tensor *x, int axis) { return scan("cummax", CF_OP_MAX, x, axis); }

/* The first `k` in order along an axis; `k` is NULL for all. */
typedef struct {
    const char *name;
    cf_tensor *x;
    int axis;
    bool descending;
    const int64_t *k;
} ranking;

static cf_tensor *refuse(ranking *how) {
    cf_tensor *failed = cf_reject_axis(how->name, how->x, CF_TAKES_NO_STRING, &how->axis);
    if (failed) return failed;
    const int64_t *extent = &how->x->shape.at[how->axis];
    if (!how->k) how->k = extent;
    if (*how->k >= 0 && *how->k <= *extent) return NULL;
    return cf_poison(CF_ERR_SHAPE, "%s: cannot take %lld along axis %d of %s", how->name,
                     (long long)*how->k, how->axis, cf_describe(how->x).text);
}

/* The library kernel sorts rows, so the axis is swapped to the end and back. */
static cf_tensor *record_sort(const ranking *how, bool indices) {
    cf_tensor *rows = cf_widened(cf_swap_dims(how->x, how->axis, -1));
    if (rows->status != CF_OK) return rows;
    cf_extents shape;
    cf_extents_set(&shape, rows->shape);
    if (indices) shape.at[shape.count - 1] = *how->k;
    cf_tensor *sorted = cf_record(&(cf_recipe){.op = CF_OP_SORT,
                                               .dtype = indices ? CF_I64 : rows->dtype,
                                               .mode = (how->descending ? CF_SORT_DESCENDING : 0) |
                                                       (indices ? CF_SORT_INDICES : 0),
                                               .shape = cf_extents_dims(&shape),
                                               .in = &rows,
                                               .input_count = 1});
    return cf_swap_dims(sorted, how->axis, -1);
}

static cf_tensor *ranked_values(ranking *how) {
    cf_tensor *failed = refuse(how), *x = how->x;
    if (failed) return failed;
    cf_scope *scope = cf_scope_open();
    if (*how->k * FEW_OF < x->shape.at[how->axis])
        return cf_scope_return(scope, cf_gather(x, how->axis, record_sort(how, true)));
    cf_tensor *first = cf_slice(record_sort(how, false), how->axis, 0, *how->k, 1);
    return cf_scope_return(scope, cf_as(first, x->dtype));
}

static cf_tensor *ranked_indices(ranking *how) {
    cf_tensor *failed = refuse(how);
    if (failed) return failed;
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, record_sort(how, true));
}

static cf_indexed ranked_both(ranking *how) {
    cf_tensor *indices = ranked_indices(how);
    if (indices->status != CF_OK) return (cf_indexed){cf_result(indices), indices};
    return (cf_indexed){cf_gather(how->x, how->axis, indices), indices};
}

cf_tensor *cf_sort(cf_tensor *x, int axis, bool descending) {
    return ranked_values(&(ranking){"sort", x, axis, descending, NULL});
}

cf_tensor *cf_argsort(cf_tensor *x, int axis, bool descending) {
    return ranked_indices(&(ranking){"argsort", x, axis, descending, NULL});
}

cf_indexed cf_sort_with_indices(cf_tensor *x, int axis, bool descending) {
    return ranked_both(&(ranking){"sort_with_indices", x, axis, descending, NULL});
}

cf_tensor *cf_topk(cf_tensor *x, int64_t k, int axis, bool largest) {
    return ranked_values(&(ranking){"topk", x, axis, largest, &k});
}

cf_tensor *cf_argtopk(cf_tensor *x, int64_t k, int axis, bool largest) {
    return ranked_indices(&(ranking){"argtopk", x, axis, largest, &k});
}

cf_indexed cf_topk_with_indices(cf_tensor *x, int64_t k, int axis, bool largest) {
    return ranked_both(&(ranking){"topk_with_indices", x, axis, largest, &k});
}
