/* Gathers and scatters: three forms of indexing, each of which can read or update. */
#include "ops/strings.h"

typedef struct {
    const char *name;
    cf_indexing form;
    int axis; /* For CF_INDEX_ND, the number of batch axes. */
    cf_tensor *x, *indices;
    cf_extents picked; /* The shape of what the indices pick. */
} indexing;

static cf_status mismatch(const indexing *how, const char *rule) {
    return cf_fail(CF_ERR_SHAPE, "%s: the indices %s do not fit %s: %s", how->name,
                   cf_describe(how->indices).text, cf_describe(how->x).text, rule);
}

static cf_status append_axes(indexing *how, cf_dims shape, int first, int end) {
    if (how->picked.count + end - first > CF_MAX_RANK)
        return cf_fail(CF_ERR_LIMIT, "%s: indexing %s by %s passes the limit of %d axes", how->name,
                       cf_describe(how->x).text, cf_describe(how->indices).text, CF_MAX_RANK);
    for (int i = first; i < end; i++)
        how->picked.at[how->picked.count++] = shape.at[i];
    return CF_OK;
}

static cf_status pick_elements(indexing *how, cf_dims table, cf_dims indices) {
    CF_TRY(cf_find_axis(how->name, how->x, how->axis, &how->axis));
    if (indices.count != table.count) return mismatch(how, "the ranks must be equal");
    for (int i = 0; i < table.count; i++)
        if (i != how->axis && indices.at[i] > table.at[i])
            return mismatch(how, "only the indexed axis may be longer");
    return append_axes(how, indices, 0, indices.count);
}

static cf_status pick_slices(indexing *how, cf_dims table, cf_dims indices) {
    CF_TRY(cf_find_axis(how->name, how->x, how->axis, &how->axis));
    CF_TRY(append_axes(how, table, 0, how->axis));
    CF_TRY(append_axes(how, indices, 0, indices.count));
    return append_axes(how, table, how->axis + 1, table.count);
}

static cf_status pick_nd(indexing *how, cf_dims table, cf_dims indices) {
    int batch = how->axis;
    if (batch < 0 || batch >= indices.count || batch > table.count)
        return mismatch(how, "both need every batch axis, and the indices one for coordinates");
    if (!cf_dims_equal(cf_dims_of(table.at, batch), cf_dims_of(indices.at, batch)))
        return mismatch(how, "the batch axes must be equal");
    int64_t depth = indices.at[indices.count - 1];
    if (depth > table.count - batch) return mismatch(how, "there are more coordinates than axes");
    CF_TRY(append_axes(how, indices, 0, indices.count - 1));
    return append_axes(how, table, batch + (int)depth, table.count);
}

static cf_tensor *refuse(indexing *how) {
    static cf_status (*const pick[])(indexing *, cf_dims,
                                     cf_dims) = {[CF_INDEX_ELEMENTS] = pick_elements,
                                                 [CF_INDEX_SLICES] = pick_slices,
                                                 [CF_INDEX_ND] = pick_nd};
    cf_common common;
    cf_tensor *failed = cf_reject(how->name, how->x, CF_TAKES_ANY);
    if (!failed)
        failed = cf_reject_mix(how->name, (cf_tensor *[]){how->x, how->indices}, 2, 1, CF_TAKES_ANY,
                               &common);
    if (failed) return failed;
    if (!cf_is_int(common.dtype))
        return cf_poison(CF_ERR_DTYPE, "%s: the indices must be integers, not %s", how->name,
                         cf_describe(how->indices).text);
    if (pick[how->form](how, how->x->shape, how->indices->shape) != CF_OK ||
        cf_check_new(how->name, common.device, how->x->dtype, cf_extents_dims(&how->picked),
                     CF_TAKES_ANY) != CF_OK)
        return cf_poison_last();
    return NULL;
}

/* A GATHER if there are no updates. */
static cf_tensor *record(const indexing *how, cf_tensor *x, cf_tensor *updates, cf_update update) {
    cf_common wide = {how->x->device, cf_working_dtype(how->indices->dtype)};
    cf_tensor *in[] = {x, cf_operand_as(how->name, how->indices, wide), updates};
    cf_recipe recipe = {.op = updates ? CF_OP_SCATTER : CF_OP_GATHER,
                        .dtype = x->dtype,
                        .mode = (int)(how->form | update << CF_UPDATE_SHIFT),
                        .shape = updates ? x->shape : cf_extents_dims(&how->picked),
                        .attrs = CF_DIMS(how->axis),
                        .in = in,
                        .input_count = updates ? 3 : 2};
    return x->dtype == CF_STRING ? cf_strings_index(&recipe) : cf_record(&recipe);
}

static cf_tensor *gather(indexing *how) {
    cf_tensor *failed = refuse(how);
    if (failed) return failed;
    cf_scope *scope = cf_scope_open();
    return cf_scope_return(scope, record(how, how->x, NULL, CF_UPDATE_ASSIGN));
}

/* The sum of each element and its updates. */
static cf_tensor *total(const indexing *how, cf_tensor *x, cf_tensor *updates) {
    return record(how, x, cf_expand(updates, cf_extents_dims(&how->picked)), CF_UPDATE_ADD);
}

static cf_tensor *high_half(cf_tensor *x) { return cf_as(cf_shift_right(x, cf_int(32)), CF_I64); }
static cf_tensor *low_half(cf_tensor *x) { return cf_as(cf_as(x, CF_U32), CF_I64); }

/* Integers are summed in halves, which cannot overflow, and then divided as on paper. */
static cf_tensor *average(const indexing *how, cf_tensor *x, cf_tensor *updates, cf_dtype dtype) {
    cf_tensor *one = cf_constant((cf_common){how->x->device, CF_I64}, cf_number_of_int(1));
    cf_tensor *count = total(how, cf_expand(one, how->x->shape), one);
    if (cf_is_float(dtype))
        return cf_div(total(how, cf_as(x, CF_F64), cf_as(updates, CF_F64)), cf_as(count, CF_F64));
    x = cf_as(x, dtype == CF_U64 ? CF_U64 : CF_I64);
    updates = cf_as(updates, dtype == CF_U64 ? CF_U64 : CF_I64);
    cf_tensor *high = total(how, high_half(x), high_half(updates));
    cf_tensor *carry = cf_remainder(high, count);
    cf_tensor *low =
        cf_add(cf_shift_left(carry, cf_int(32)), total(how, low_half(x), low_half(updates)));
    return cf_add(cf_shift_left(cf_div(cf_sub(high, carry), count), cf_int(32)),
                  cf_div(low, count));
}

/* Arithmetic on a narrow dtype is done wide, so that many updates of one element round once. */
static cf_tensor *scatter(indexing *how, cf_tensor *updates, cf_update update) {
    bool assigns = update == CF_UPDATE_ASSIGN;
    unsigned takes = assigns                    ? CF_TAKES_ANY
                     : update == CF_UPDATE_MEAN ? CF_TAKES_NUMBERS
                                                : CF_TAKES_NO_STRING;
    cf_common common;
    cf_tensor *failed = refuse(how);
    if (!failed)
        failed = cf_reject_mix(how->name, (cf_tensor *[]){how->x, updates}, 2, 0, takes, &common);
    if (failed) return failed;
    if ((unsigned)update > CF_UPDATE_MEAN)
        return cf_poison(CF_ERR_ARGUMENT, "%s: %d is not a cf_update", how->name, (int)update);
    cf_dims picked = cf_extents_dims(&how->picked);
    if (cf_check_broadcast(how->name, "the updates", updates, picked) != CF_OK)
        return cf_poison_last();

    cf_scope *scope = cf_scope_open();
    cf_tensor *x = cf_as(how->x, common.dtype);
    updates = cf_operand_as(how->name, updates, common);
    if (update == CF_UPDATE_MEAN)
        return cf_scope_return(scope, cf_as(average(how, x, updates, common.dtype), common.dtype));
    if (!assigns) {
        x = cf_widened(x);
        updates = cf_widened(updates);
    }
    cf_tensor *result = record(how, x, cf_expand(updates, picked), update);
    return cf_scope_return(scope, cf_as(result, common.dtype));
}

cf_tensor *cf_gather(cf_tensor *x, int axis, cf_tensor *indices) {
    return gather(&(indexing){"gather", CF_INDEX_ELEMENTS, axis, x, indices, {0}});
}

cf_tensor *cf_select(cf_tensor *x, int axis, cf_tensor *indices) {
    return gather(&(indexing){"select", CF_INDEX_SLICES, axis, x, indices, {0}});
}

cf_tensor *cf_gather_nd(cf_tensor *x, cf_tensor *indices, int batch_dims) {
    return gather(&(indexing){"gather_nd", CF_INDEX_ND, batch_dims, x, indices, {0}});
}

cf_tensor *cf_scatter(cf_tensor *x, int axis, cf_tensor *indices, cf_tensor *updates,
                      cf_update how) {
    return scatter(&(indexing){"scatter", CF_INDEX_ELEMENTS, axis, x, indices, {0}}, updates, how);
}

cf_tensor *cf_scatter_add(cf_tensor *x, int axis, cf_tensor *indices, cf_tensor *updates) {
    return scatter(&(indexing){"scatter_add", CF_INDEX_ELEMENTS, axis, x, indices, {0}}, updates,
                   CF_UPDATE_ADD);
}

cf_tensor *cf_select_add(cf_tensor *x, int axis, cf_tensor *indices, cf_tensor *updates) {
    return scatter(&(indexing){"select_add", CF_INDEX_SLICES, axis, x, indices, {0}}, updates,
                   CF_UPDATE_ADD);
}

cf_tensor *cf_select_set(cf_tensor *x, int axis, cf_tensor *indices, cf_tensor *updates) {
    return scatter(&(indexing){"select_set", CF_INDEX_SLICES, axis, x, indices, {0}}, updates,
                   CF_UPDATE_ASSIGN);
}

cf_tensor *cf_scatter_nd(cf_tensor *x, cf_tensor *indices, cf_tensor *updates, cf_update how) {
    return scatter(&(indexing){"scatter_nd", CF_INDEX_ND, 0, x, indices, {0}}, updates, how);
}
