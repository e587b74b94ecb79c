/* Scans. Each runs in order along its axis, so threads share only the other axes. */
#include "exec/library/parts.h"

#include <string.h>

enum { COLUMNS_PER_STRIP = 512 };

typedef struct {
    const cf_library_call *call;
    int64_t extent, inner;
    int64_t strips; /* How many pieces the inner axis is cut into. */
} scan;

static void scan_strip(const scan *job, int64_t start, int64_t columns) {
    const cf_library_call *call = job->call;
    int64_t size = cf_dtypes[call->out.dtype].size, pitch = job->inner * size;
    const char *in = (const char *)call->in[0].data + start * size;
    char *out = (char *)call->out.data + start * size;
    cf_combination step = {CF_COMBINE_RUNNING,   (cf_op)call->mode, call->out.dtype,
                           .count = job->extent, .out = out,        .in = in};
    if (job->inner == 1) {
        cf_combine(&step);
        return;
    }
    memcpy(out, in, (size_t)(columns * size));
    /* Whole rows lie end to end, so one loop takes them all. */
    int64_t rows_at_once = columns == job->inner ? job->extent - 1 : 1;
    step.form = CF_COMBINE_PAIRS;
    step.count = rows_at_once * columns;
    for (int64_t row = 1; row < job->extent; row += rows_at_once) {
        step.earlier = out + (row - 1) * pitch;
        step.out = out + row * pitch;
        step.in = in + row * pitch;
        cf_combine(&step);
    }
}

static void scan_strips(void *shared, int64_t first, int64_t end) {
    const scan *job = shared;
    for (int64_t i = first; i < end; i++) {
        int64_t outer = cf_quotient(i, job->strips);
        int64_t column = (i - outer * job->strips) * COLUMNS_PER_STRIP;
        scan_strip(job, outer * job->extent * job->inner + column,
                   cf_min64(COLUMNS_PER_STRIP, job->inner - column));
    }
}

void cf_run_scan(const cf_library_call *call, const cf_context *context) {
    const int64_t *attrs = call->attrs.at;
    scan job = {call, attrs[1], attrs[2], cf_ceil_div(attrs[2], COLUMNS_PER_STRIP)};
    int64_t strips = attrs[0] * job.strips;
    cf_spread(context, strips, (double)call->out.size / (double)strips, scan_strips, &job);
}
