/* A window that slides over the spatial axes of [batch, channels, spatial...]. */
#ifndef CF_OPS_LINALG_WINDOW_H
#define CF_OPS_LINALG_WINDOW_H

#include "ops/linalg/product.h"

/* A view of the windows has each spatial axis twice, and three axes more. */
enum { CF_MAX_SPATIAL = (CF_MAX_RANK - 3) / 2 };

/* A cf_window, checked and with its defaults filled in. */
typedef struct {
    int rank;
    int64_t kernel[CF_MAX_SPATIAL], strides[CF_MAX_SPATIAL], dilations[CF_MAX_SPATIAL];
    int64_t before[CF_MAX_SPATIAL], after[CF_MAX_SPATIAL];
} cf_sliding;

cf_status cf_sliding_init(cf_sliding *sliding, const char *name, const cf_tensor *x, cf_dims kernel,
                          const cf_window *window);

/* How far a window reaches along an axis. */
static inline int64_t cf_sliding_span(const cf_sliding *sliding, int axis) {
    return (sliding->kernel[axis] - 1) * sliding->dilations[axis] + 1;
}

/* x, padded with `padding` (NULL for 0), as [batch, channels, kernel..., positions...]. The kernel
 * comes first so that the positions are what a kernel's lanes run over. */
cf_tensor *cf_windows(const char *name, cf_tensor *x, const cf_sliding *sliding,
                      cf_tensor *padding);

/* The axes of cf_windows's result that run over one window, if it had `first` before them. */
cf_extents cf_kernel_axes(const cf_sliding *sliding, int first);

#endif
