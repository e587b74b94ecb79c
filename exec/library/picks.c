#include "exec/library/picks.h"

#include "core/error.h"
#include "core/numeral.h"
#include "graph/extents.h"
#include "graph/walk.h"

#include <stdio.h>
#include <string.h>

void cf_describe_picks(cf_picks *job, const cf_library_call *call, cf_isa isa) {
    cf_dims table = call->in[0].shape, indices = call->in[1].shape;
    *job = (cf_picks){.call = call,
                      .form = (cf_indexing)(call->mode & CF_INDEXING_MASK),
                      .axis = (int)call->attrs.at[0],
                      .depth = 1,
                      .inner = 1,
                      .isa = isa,
                      .size = cf_dtypes[call->out.dtype].size};
    int64_t stride = 1;
    for (int i = table.count - 1; i >= 0; stride *= table.at[i--])
        job->strides[i] = stride;
    int last = indices.count - 1;
    if (job->form == CF_INDEX_ELEMENTS) {
        job->rows = cf_extent_product(indices, 0, last);
        job->columns = indices.at[last];
        job->column_step = job->axis != last;
        return;
    }
    if (job->form == CF_INDEX_ND) job->depth = (int)indices.at[last];
    job->rows = cf_extent_product(table, 0, job->axis);
    job->columns =
        job->form == CF_INDEX_ND ? cf_extent_product(indices, job->axis, last) : call->in[1].size;
    job->inner = cf_extent_product(table, job->axis + job->depth, table.count);
}

int64_t cf_row_base(const cf_picks *job, int64_t row) {
    if (job->form != CF_INDEX_ELEMENTS) return job->axis ? row * job->strides[job->axis - 1] : 0;
    cf_dims indices = job->call->in[1].shape;
    int64_t base = 0;
    for (int i = indices.count - 2; i >= 0; i--) {
        int64_t outer = cf_quotient(row, indices.at[i]);
        if (i != job->axis) base += (row - outer * indices.at[i]) * job->strides[i];
        row = outer;
    }
    return base;
}

/* The rows from this one on whose bases are evenly spaced, and that space. */
static cf_axis even_rows(const cf_picks *job, int64_t row) {
    const cf_dims indices = job->call->in[1].shape;
    const int outer = indices.count - 2;
    if (job->form != CF_INDEX_ELEMENTS || outer < 0)
        return (cf_axis){job->rows - row, cf_row_base(job, 1)};
    return (cf_axis){indices.at[outer] - row % indices.at[outer],
                     outer == job->axis ? 0 : job->strides[outer]};
}

bool cf_locate_picks(cf_picks *job, int64_t first, int64_t count, int64_t *offsets) {
    const int64_t columns = job->columns, step = job->column_step;
    const bool shared = job->form == CF_INDEX_SLICES; /* Every row has the same indices. */
    int64_t row = cf_quotient(first, columns), column = first - row * columns, base = 0;
    cf_axis even = {0};
    cf_add_coordinates_fn *add_coordinates = CF_ISA_PICK(job->isa, cf_add_coordinates);
    bool valid = true;
    for (int64_t done = 0, run; valid && done < count; done += run, row++, column = 0) {
        if (even.extent == 0) even = even_rows(job, row), base = cf_row_base(job, row);
        run = cf_min64(count - done, columns - column);
        for (int64_t i = 0, offset = base + column * step; i < run; i++, offset += step)
            offsets[done + i] = offset;
        if (shared) valid = add_coordinates(job, column, run, offsets + done);
        base += even.stride;
        even.extent--;
    }
    if (!shared) valid = add_coordinates(job, first, count, offsets);
    if (!valid) atomic_store(&job->failed, true);
    return valid;
}

static cf_status report(const cf_picks *job, int64_t at, int axis) {
    static const char *const names[][3] = {
        [CF_INDEX_ELEMENTS] = {"gather", "scatter", "scatter"},
        [CF_INDEX_SLICES] = {"select", "select_set", "select_add"},
        [CF_INDEX_ND] = {"gather_nd", "scatter_nd", "scatter_nd"}};
    const bool combines = job->call->mode >> CF_UPDATE_SHIFT != 0;
    const cf_array *indices = &job->call->in[1];
    char place[CF_MAX_RANK * 20] = "";
    for (int i = 0, length = 0; i < indices->shape.count; i++) {
        int64_t along = at / cf_extent_product(indices->shape, i + 1, indices->shape.count);
        length += snprintf(place + length, sizeof place - (size_t)length, i ? ",%lld" : "%lld",
                           (long long)(along % indices->shape.at[i]));
    }
    cf_number index = cf_number_load(indices->dtype, (const char *)indices->data +
                                                         at * cf_dtypes[indices->dtype].size);
    return cf_fail(CF_ERR_VALUE,
                   "%s: the index %s at position [%s] is out of range for axis %d, of extent %lld",
                   names[job->form][(job->call->op == CF_OP_SCATTER) + combines],
                   cf_numeral_of(index, indices->dtype).text, place, axis,
                   (long long)job->call->in[0].shape.at[axis]);
}

cf_status cf_check_indices(const cf_picks *job) {
    const cf_array *indices = &job->call->in[1];
    for (int64_t at = 0; at < indices->size; at++) {
        int axis = job->axis + (int)(at % job->depth);
        int64_t extent = job->call->in[0].shape.at[axis];
        if (cf_resolve(cf_index_at(indices->data, at, indices->dtype), extent,
                       cf_dtype_has(indices->dtype, CF_HAS_SIGN)) >= (uint64_t)extent)
            return report(job, at, axis);
    }
    return CF_OK;
}

/* Each run is one piece, or two that overlap. */
CF_SPECIALISED void move_runs(cf_transfer job, size_t piece, size_t bytes) {
    for (int64_t i = 0; i < job.count; i++) {
        char *picked = job.table + job.offsets[i] * job.size, *listed = job.listed + i * job.pitch;
        char *to = job.into_table ? picked : listed, *from = job.into_table ? listed : picked;
        memcpy(to, from, piece);
        if (bytes > piece) memcpy(to + bytes - piece, from + bytes - piece, piece);
    }
}

void cf_move_runs(const cf_transfer *job, int64_t bytes) {
    const size_t size = (size_t)bytes;
    switch (bytes <= 128 ? 63 - __builtin_clzll(size | 1) : -1) {
    case 0: move_runs(*job, 1, 1); break;
    case 1: move_runs(*job, 2, size); break;
    case 2: move_runs(*job, 4, size); break;
    case 3: move_runs(*job, 8, size); break;
    case 4: move_runs(*job, 16, size); break;
    case 5: move_runs(*job, 32, size); break;
    case 6:
    case 7: move_runs(*job, 64, size); break;
    default: move_runs(*job, size, size); break;
    }
}
