#include "exec/library/picks.h"

#include "core/error.h"
#include "core/numeral.h"
#include "graph/extents.h"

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

/* Adds one coordinate of each pick to its offset. False if one is out of range. */
CF_SPECIALISED bool add_coordinate(const cf_picks *job, int level, int64_t first, int64_t count,
                                   int64_t *restrict offsets, cf_dtype dtype) {
    const void *indices = job->call->in[1].data;
    int64_t extent = job->call->in[0].shape.at[job->axis + level], depth = job->depth;
    int64_t stride = job->strides[job->axis + level];
    for (int64_t i = 0; i < count; i++) {
        uint64_t position = cf_resolve(cf_index_at(indices, (first + i) * depth + level, dtype),
                                       extent, dtype == CF_I32 || dtype == CF_I64);
        if (position >= (uint64_t)extent) return false;
        offsets[i] += (int64_t)position * stride;
    }
    return true;
}

static bool locate_in_row(const cf_picks *job, int64_t row, int64_t column, int64_t count,
                          int64_t *offsets) {
    int64_t step = job->column_step, offset = cf_row_base(job, row) + column * step;
    for (int64_t i = 0; i < count; i++, offset += step)
        offsets[i] = offset;
    int64_t first = job->form == CF_INDEX_SLICES ? column : row * job->columns + column;
    bool valid = true;
    for (int level = 0; valid && level < job->depth; level++) {
        switch (job->call->in[1].dtype) {
        case CF_I32: valid = add_coordinate(job, level, first, count, offsets, CF_I32); break;
        case CF_U32: valid = add_coordinate(job, level, first, count, offsets, CF_U32); break;
        case CF_I64: valid = add_coordinate(job, level, first, count, offsets, CF_I64); break;
        default: valid = add_coordinate(job, level, first, count, offsets, CF_U64); break;
        }
    }
    return valid;
}

bool cf_locate_picks(cf_picks *job, int64_t first, int64_t count, int64_t *offsets) {
    int64_t row = cf_quotient(first, job->columns), column = first - row * job->columns;
    for (int64_t done = 0; done < count; row++, column = 0) {
        int64_t run = cf_min64(count - done, job->columns - column);
        if (!locate_in_row(job, row, column, run, offsets + done)) {
            atomic_store(&job->failed, true);
            return false;
        }
        done += run;
    }
    return true;
}

static cf_status report(const cf_picks *job, int64_t at, int axis) {
    static const char *const names[][2] = {[CF_INDEX_ELEMENTS] = {"gather", "scatter"},
                                           [CF_INDEX_SLICES] = {"select", "select_add"},
                                           [CF_INDEX_ND] = {"gather_nd", "scatter_nd"}};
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
                   names[job->form][job->call->op == CF_OP_SCATTER],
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

CF_SPECIALISED void move_runs(cf_transfer job, size_t bytes) {
    for (int64_t i = 0; i < job.count; i++) {
        char *picked = job.table + job.offsets[i] * job.size, *listed = job.listed + i * job.pitch;
        if (job.into_table)
            memcpy(picked, listed, bytes);
        else
            memcpy(listed, picked, bytes);
    }
}

void cf_move_runs(const cf_transfer *job, int64_t bytes) {
    switch (bytes) {
    case 1: move_runs(*job, 1); break;
    case 2: move_runs(*job, 2); break;
    case 4: move_runs(*job, 4); break;
    case 8: move_runs(*job, 8); break;
    case 16: move_runs(*job, 16); break;
    case 32: move_runs(*job, 32); break;
    case 64: move_runs(*job, 64); break;
    case 128: move_runs(*job, 128); break;
    default: move_runs(*job, (size_t)bytes); break;
    }
}
