/* Checks a caller's cf_window against the tensor that it slides over. */
#ifndef CF_OPS_LINALG_WINDOW_H
#define CF_OPS_LINALG_WINDOW_H

#include "graph/window.h"
#include "ops/linalg/product.h"

/* A cf_window with its defaults filled in. */
typedef struct {
    cf_sliding sliding;
    int64_t after[CF_MAX_SPATIAL];
} cf_padded_window;

cf_status cf_check_window(const char *name, const cf_tensor *x, cf_dims kernel,
                          const cf_window *given, cf_padded_window *window);

/* x's batch, then `channels`, and then how many positions the window has along each axis. */
cf_status cf_windowed_shape(const char *name, const cf_tensor *x, int64_t channels,
                            const cf_padded_window *window, cf_extents *shape);

/* The CONV_INT of x, the weights, and their zero points or NULL, in an open scope. */
cf_tensor *cf_convolve_bytes(const char *name, cf_tensor *const given[4], int64_t groups,
                             const cf_window *window);

/* The sum of each window of f32 or f64, in an open scope. */
cf_tensor *cf_sum_windows(const char *name, cf_tensor *x, const cf_padded_window *window);

#endif
