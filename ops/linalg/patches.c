/* Ops that need each element of a window by itself: p-norm pools, the places of maxima, and the sum
 * that lays windows back onto an image. */
#include "ops/composite.h"
#include "ops/linalg/window.h"

#include <math.h>

/* Drops the taps that lie in the padding at every position, so that a window far larger than the
 * image is not paid for. */
static void drop_idle_taps(cf_sliding *s, cf_dims spatial) {
    for (int i = 0; i < s->rank; i++) {
        int64_t slack = spatial.at[i] + s->before[i] + s->after[i] - cf_sliding_span(s, i);
        if (slack < 0 || s->before[i] < 0 || s->after[i] < 0) continue;
        int64_t travel = slack / s->strides[i] * s->strides[i], gap = s->dilations[i];
        int64_t first = cf_max64(s->before[i] - travel, 0) / gap;
        int64_t last = cf_min64((s->before[i] + spatial.at[i] - 1) / gap, s->kernel[i] - 1);
        if (last < first) continue;
        s->before[i] -= first * gap;
        s->after[i] -= (s->kernel[i] - 1 - last) * gap;
        s->kernel[i] = last - first + 1;
    }
}

static cf_status check_pool(const char *name, cf_tensor *x, unsigned takes, cf_dims kernel,
                            const cf_window *window, cf_sliding *sliding) {
    CF_TRY(cf_check_operand(name, "the input", x, takes, 3, CF_MAX_RANK));
    CF_TRY(cf_sliding_init(sliding, name, x, kernel, window));
    drop_idle_taps(sliding, extents_from(x, 2));
    return CF_OK;
}

/* [batch, channels, taps, positions...]. */
static cf_tensor *patches_of(const char *name, cf_tensor *x, const cf_sliding *sliding,
                             cf_tensor *padding) {
    if (x->status != CF_OK) return x;
    return merge_axes(cf_windows(name, x, sliding, padding), 2, 2 + sliding->rank);
}

cf_tensor *cf_lp_pool(cf_tensor *x, double p, cf_dims kernel, const cf_window *window) {
    const char *name = "lp_pool";
    cf_composite op = cf_composite_begin();
    cf_sliding sliding;
    if (check_pool(name, x, CF_TAKES_FLOAT, kernel, window, &sliding) != CF_OK)
        return cf_composite_fail(op);
    if (!(p > 0 && isfinite(p)))
        return cf_composite_end(
            op,
            cf_poison(CF_ERR_ARGUMENT, "%s: p is %g, and must be positive and finite", name, p));
    cf_tensor *sizes = cf_abs(cf_working_float(patches_of(name, x, &sliding, NULL)));
    cf_tensor *sum = cf_sum(cf_pow(sizes, cf_float(p)), CF_DIMS(2), false);
    return cf_composite_end(op,
                            cf_as(p == 2 ? cf_sqrt(sum) : cf_pow(sum, cf_float(1 / p)), x->dtype));
}

/* Padding has a position past every other, so it loses a tie. */
static cf_tensor *places_of(const char *name, cf_tensor *maxima, cf_tensor *x,
                            const cf_sliding *sliding) {
    cf_tensor *nowhere = cf_int(INT64_MAX);
    cf_tensor *places =
        patches_of(name, cf_positions(x->device, CF_I64, x->shape), sliding, nowhere);
    cf_tensor *values = patches_of(name, x, sliding, NULL);
    cf_tensor *wins =
        cf_logical_or(cf_equal(values, insert_axis(maxima, 2)), cf_not_equal(values, values));
    return cf_min(cf_where(wins, places, nowhere), CF_DIMS(2), false);
}

cf_indexed cf_max_pool_with_indices(cf_tensor *x, cf_dims kernel, const cf_window *window) {
    const char *name = "max_pool_with_indices";
    cf_composite op = cf_composite_begin();
    cf_sliding sliding;
    cf_indexed y = {0};
    if (check_pool(name, x, CF_TAKES_NUMBERS, kernel, window, &sliding) == CF_OK) {
        y.values = cf_max_pool(x, kernel, window);
        y.indices = places_of(name, y.values, x, &sliding);
    } else {
        y.values = cf_poison_last();
    }
    cf_composite_end_all(op, (cf_tensor * *[]){&y.values, &y.indices}, 2);
    return y;
}

/* Each tap names its pixel, and those in the padding name one more, which is then dropped. */
static cf_tensor *lay_back(const char *name, cf_tensor *columns, cf_dims spatial, cf_dims kernel,
                           const cf_window *window) {
    dim_list plane = {2, {1, 1}};
    append_all(&plane, spatial);
    cf_tensor *pixels = cf_positions(columns->device, CF_I64, as_dims(&plane));
    cf_sliding sliding;
    if (cf_tensor_status(pixels) != CF_OK ||
        cf_sliding_init(&sliding, name, pixels, kernel, window) != CF_OK)
        return cf_poison_last();
    cf_tensor *targets = patches_of(name, pixels, &sliding, cf_int(pixels->size));
    if (targets->status != CF_OK) return targets;
    int64_t taps = extent_of(targets, 2), places = targets->size / taps;
    int64_t channels = extent_of(columns, 1) / taps;
    if (cf_check_shaped(name, "the columns", columns, CF_TAKES_NUMBERS,
                        CF_DIMS(-1, channels * taps, places)) != CF_OK)
        return cf_poison_last();
    cf_tensor *terms = split_axis(cf_widened_if_float(columns), 1, CF_DIMS(channels, taps));
    cf_tensor *y = cf_zeros(columns->device, terms->dtype,
                            CF_DIMS(extent_of(columns, 0), channels, pixels->size + 1));
    y = cf_select_add(y, 2, cf_reshape(targets, CF_DIMS(taps, places)), terms);
    return cf_as(split_axis(part_of(y, 2, 0, pixels->size), 2, spatial), columns->dtype);
}

cf_tensor *cf_col2im(cf_tensor *columns, cf_dims spatial, cf_dims kernel, const cf_window *window) {
    const char *name = "col2im";
    cf_composite op = cf_composite_begin();
    if (cf_check_operand(name, "the columns", columns, CF_TAKES_NUMBERS, 3, 3) != CF_OK ||
        cf_check_list(name, "spatial extents", spatial) != CF_OK)
        return cf_composite_fail(op);
    return cf_composite_end(op, lay_back(name, columns, spatial, kernel, window));
}
