/* Scans. Each runs in order along its axis, so threads share only the other axes. */
#include "exec/library/parts.h"

#include <string.h>

/* Fewer columns than a vector or two would each wait for the store before. */
enum { COLUMNS_PER_STRIP = 512, FEW_COLUMNS = 8 };

typedef struct {
    const cf_library_call *call;
    int64_t extent, inner;
    int64_t strips; /* How many pieces the inner axis is cut into. */
    int64_t band;   /* With no inner axis, how many rows a thread takes at least. */
} scan;

static void scan_strip(const scan *job, int64_t start, int64_t lines) {
    const cf_library_call *call = job->call;
    int64_t size = cf_dtypes[call->out.dtype].size, pitch = job->inner * size;
    const char *in = (const char *)call->in[0].data + start * size;
    char *out = (char *)call->out.data + start * size;
    cf_combination step = {.form = CF_COMBINE_RUNNING,
                           .op = (cf_op)call->mode,
                           .dtype = call->out.dtype,
                           .count = job->extent,
                           .out = out,
                           .in = in,
                           .lines = lines,
                           .pitch = job->inner == 1 ? job->extent : 1,
                           .step = job->inner};
    if (job->inner < FEW_COLUMNS) {
        cf_combine(&step);
        return;
    }
    memcpy(out, in, (size_t)(lines * size));
    /* Whole rows lie end to end, so one loop takes them all. */
    int64_t rows_at_once = lines == job->inner ? job->extent - 1 : 1;
    step.form = CF_COMBINE_PAIRS;
    step.count = rows_at_once * lines;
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

static void scan_bands(void *shared, int64_t first, int64_t end) {
    const scan *job = shared;
    const int64_t row = first * job->band;
    scan_strip(job, row * job->extent, cf_min64(end * job->band, job->call->attrs.at[0]) - row);
}

void cf_run_scan(const cf_library_call *call, const cf_context *context) {
    const int64_t *attrs = call->attrs.at;
    scan job = {call, attrs[1], attrs[2], cf_ceil_div(attrs[2], COLUMNS_PER_STRIP),
                cf_min64(cf_ceil_div(attrs[0], context->threads), CF_LINES_AT_ONCE)};
    int64_t parts = job.inner == 1 ? cf_ceil_div(attrs[0], job.band) : attrs[0] * job.strips;
    cf_spread(context, parts, (double)call->out.size / (double)parts,
              job.inner == 1 ? scan_bands : scan_strips, &job);
}
