/* Ops that need each element of a window by itself: p-norm pools, the places of maxima, and the sum
 * that lays windows back onto an image. */
#include "ops/composite.h"
#include "ops/linalg/window.h"

#include <math.h>

/* Drops the taps that lie in the padding at every position, so that a window far larger than the
 * image is not paid for. */
static void drop_idle_taps(cf_padded_window *window, cf_dims spatial) {
    for (int i = 0; i < spatial.count; i++) {
        cf_slide *s = &window->sliding.along[i];
        int64_t slack = spatial.at[i] + s->before + window->after[i] - cf_slide_span(*s);
        if (slack < 0 || s->before < 0 || window->after[i] < 0) continue;
        int64_t first = cf_max64(s->before - slack / s->stride * s->stride, 0) / s->dilation;
        int64_t last = cf_min64((s->before + spatial.at[i] - 1) / s->dilation, s->kernel - 1);
        if (last < first) continue;
        s->before -= first * s->dilation;
        window->after[i] -= (s->kernel - 1 - last) * s->dilation;
        s->kernel = last - first + 1;
    }
}

static cf_status check_pool(const char *name, cf_tensor *x, unsigned takes, cf_dims kernel,
                            const cf_window *window, cf_padded_window *sliding) {
    CF_TRY(cf_check_operand(name, "the input", x, takes, 3, CF_MAX_RANK));
    return cf_check_window(name, x, kernel, window, sliding);
}

/* [batch, channels, taps, positions...]. */
static cf_tensor *patches_of(const char *name, cf_tensor *x, const cf_padded_window *sliding,
                             cf_tensor *padding) {
    if (x->status != CF_OK) return x;
    const int rank = x->shape.count - 2;
    cf_extents positions, before = {.count = 2}, after = {.count = 2};
    if (cf_windowed_shape(name, x, x->shape.at[1], sliding, &positions) != CF_OK)
        return cf_poison_last();
    for (int i = 0; i < rank; i++)
        cf_extents_add(&before, sliding->sliding.along[i].before);
    cf_extents_add_all(&after, sliding->after, rank);
    x = cf_pad(x, cf_extents_dims(&before), cf_extents_dims(&after), padding);
    if (x->status != CF_OK) return x;
    cf_region padded, view;
    cf_region_whole(&padded, x->shape);
    view = padded;
    view.shape.count = 2;
    const cf_slide *along = sliding->sliding.along;
    for (int i = 0; i < rank; i++)
        cf_region_add_axis(&view, along[i].kernel, along[i].dilation, padded.strides[2 + i]);
    for (int i = 0; i < rank; i++)
        cf_region_add_axis(&view, positions.at[2 + i], along[i].stride, padded.strides[2 + i]);
    return merge_axes(cf_view(x, &view), 2, 2 + rank);
}

cf_tensor *cf_lp_pool(cf_tensor *x, double p, cf_dims kernel, const cf_window *window) {
    const char *name = "lp_pool";
    cf_composite op = cf_composite_begin();
    cf_padded_window sliding;
    if (check_pool(name, x, CF_TAKES_FLOAT, kernel, window, &sliding) != CF_OK)
        return cf_composite_fail(op);
    if (!(p > 0 && isfinite(p)))
        return cf_composite_end(
            op,
            cf_poison(CF_ERR_ARGUMENT, "%s: p is %g, and must be positive and finite", name, p));
    cf_tensor *sizes = cf_abs(cf_working_float(x));
    cf_tensor *sum = cf_sum_windows(name, cf_pow(sizes, cf_float(p)), &sliding);
    return cf_composite_end(op,
                            cf_as(p == 2 ? cf_sqrt(sum) : cf_pow(sum, cf_float(1 / p)), x->dtype));
}

/* Padding has a position past every other, so it loses a tie. */
static cf_tensor *places_of(const char *name, cf_tensor *maxima, cf_tensor *x,
                            const cf_padded_window *sliding) {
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
    cf_padded_window sliding;
    cf_indexed y = {0};
    if (check_pool(name, x, CF_TAKES_NUMBERS, kernel, window, &sliding) == CF_OK) {
        y.values = cf_max_pool(x, kernel, window);
        drop_idle_taps(&sliding, extents_from(x, 2));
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
    cf_padded_window sliding;
    if (cf_tensor_status(pixels) != CF_OK ||
        cf_check_window(name, pixels, kernel, window, &sliding) != CF_OK)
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
