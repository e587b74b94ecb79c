/* GATHER and SCATTER. Every form of indexing is a list of picks, each a run of `inner` elements of
 * the table. Their offsets are found a block at a time, and then the elements are moved. */
#include "castfuse/ops.h"
#include "core/error.h"
#include "core/numeral.h"
#include "exec/library/parts.h"

#include <stdio.h>
#include <string.h>

enum { BLOCK = 256, COLUMNS_PER_STRIP = 64 };

/* The picks form rows. A pick's offset is its row's base, plus column * column_step, plus
 * index * stride for each of its `depth` indices. */
typedef struct {
    const cf_library_call *call;
    cf_indexing form;
    int axis, depth; /* The indexed axes of the table. */
    int64_t strides[CF_MAX_RANK + 1];
    int64_t rows, columns, column_step;
    int64_t inner, size;
    atomic_bool failed;
} picks;

static int64_t product(cf_dims shape, int first, int end) {
    int64_t result = 1;
    for (int i = first; i < end; i++)
        result *= shape.at[i];
    return result;
}

static void describe_picks(picks *job, const cf_library_call *call) {
    cf_dims table = call->in[0].shape, indices = call->in[1].shape;
    *job = (picks){.call = call,
                   .form = (cf_indexing)(call->mode & CF_INDEXING_MASK),
                   .axis = (int)call->attrs.at[0],
                   .depth = 1,
                   .inner = 1,
                   .size = cf_dtypes[call->out.dtype].size};
    int64_t stride = 1;
    for (int i = table.count - 1; i >= 0; stride *= table.at[i--])
        job->strides[i] = stride;
    int last = indices.count - 1;
    if (job->form == CF_INDEX_ELEMENTS) {
        job->rows = product(indices, 0, last);
        job->columns = indices.at[last];
        job->column_step = job->axis != last;
        return;
    }
    if (job->form == CF_INDEX_ND) job->depth = (int)indices.at[last];
    job->rows = product(table, 0, job->axis);
    job->columns = job->form == CF_INDEX_ND ? product(indices, job->axis, last) : call->in[1].size;
    job->inner = product(table, job->axis + job->depth, table.count);
}

static int64_t row_base(const picks *job, int64_t row) {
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

/* The position that an index means; at least `extent` if it is out of range. */
CF_SPECIALISED uint64_t resolve(int64_t index, int64_t extent, bool is_signed) {
    return (uint64_t)index + (is_signed && index < 0 ? (uint64_t)extent : 0);
}

CF_SPECIALISED int64_t index_at(const void *indices, int64_t at, cf_dtype dtype) {
    int64_t word = cf_word_get(indices, at, dtype == CF_I64 || dtype == CF_U64);
    return dtype == CF_U32 ? (uint32_t)word : word;
}

/* Adds one coordinate of each pick to its offset. False if one is out of range. */
CF_SPECIALISED bool add_coordinate(const picks *job, int level, int64_t first, int64_t count,
                                   int64_t *restrict offsets, cf_dtype dtype) {
    const void *indices = job->call->in[1].data;
    int64_t extent = job->call->in[0].shape.at[job->axis + level], depth = job->depth;
    int64_t stride = job->strides[job->axis + level];
    for (int64_t i = 0; i < count; i++) {
        uint64_t position = resolve(index_at(indices, (first + i) * depth + level, dtype), extent,
                                    dtype == CF_I32 || dtype == CF_I64);
        if (position >= (uint64_t)extent) return false;
        offsets[i] += (int64_t)position * stride;
    }
    return true;
}

static bool locate_in_row(const picks *job, int64_t row, int64_t column, int64_t count,
                          int64_t *offsets) {
    int64_t step = job->column_step, offset = row_base(job, row) + column * step;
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

/* Finds the offsets, in elements, of some consecutive picks. False if an index is out of range. */
static bool locate(picks *job, int64_t first, int64_t count, int64_t *offsets) {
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

static cf_status report(const picks *job, int64_t at, int axis) {
    static const char *const names[][2] = {[CF_INDEX_ELEMENTS] = {"gather", "scatter"},
                                           [CF_INDEX_SLICES] = {"select", "select_add"},
                                           [CF_INDEX_ND] = {"gather_nd", "scatter_nd"}};
    const cf_array *indices = &job->call->in[1];
    char place[CF_MAX_RANK * 20] = "";
    for (int i = 0, length = 0; i < indices->shape.count; i++) {
        int64_t along = at / product(indices->shape, i + 1, indices->shape.count);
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

/* Looks in order and on one thread, so that the error never depends on who saw one first. */
static cf_status check_indices(const picks *job) {
    const cf_array *indices = &job->call->in[1];
    for (int64_t at = 0; at < indices->size; at++) {
        int axis = job->axis + (int)(at % job->depth);
        int64_t extent = job->call->in[0].shape.at[axis];
        if (resolve(index_at(indices->data, at, indices->dtype), extent,
                    cf_dtype_has(indices->dtype, CF_HAS_SIGN)) >= (uint64_t)extent)
            return report(job, at, axis);
    }
    return CF_OK;
}

/* Copies between runs at `offsets` in the table and the same runs `pitch` bytes apart. */
typedef struct {
    char *table, *listed;
    const int64_t *offsets;
    int64_t count, size, pitch;
    bool into_table;
} transfer;

CF_SPECIALISED void move_runs(transfer job, size_t bytes) {
    for (int64_t i = 0; i < job.count; i++) {
        char *picked = job.table + job.offsets[i] * job.size, *listed = job.listed + i * job.pitch;
        if (job.into_table)
            memcpy(picked, listed, bytes);
        else
            memcpy(listed, picked, bytes);
    }
}

static void move(const transfer *job, int64_t bytes) {
    switch (bytes) {
    case 1: move_runs(*job, 1); break;
    case 2: move_runs(*job, 2); break;
    case 4: move_runs(*job, 4); break;
    case 8: move_runs(*job, 8); break;
    case 16: move_runs(*job, 16); break;
    default: move_runs(*job, (size_t)bytes); break;
    }
}

static void gather_range(void *shared, int64_t first, int64_t end) {
    picks *job = shared;
    int64_t offsets[BLOCK], pitch = job->inner * job->size;
    for (; first < end; first += BLOCK) {
        int64_t count = cf_min64(BLOCK, end - first);
        if (!locate(job, first, count, offsets)) return;
        move(&(transfer){job->call->in[0].data, (char *)job->call->out.data + first * pitch,
                         offsets, count, job->size, pitch, false},
             pitch);
    }
}

cf_status cf_run_gather(const cf_library_call *call, const cf_context *context) {
    picks job;
    describe_picks(&job, call);
    if (call->out.size == 0) return check_indices(&job);
    cf_spread(context, job.rows * job.columns, 2 + 0.1 * (double)(job.inner * job.size),
              gather_range, &job);
    return atomic_load(&job.failed) ? check_indices(&job) : CF_OK;
}

/* Applies `width` elements of each run. */
static void update(const picks *job, const transfer *runs, int64_t width) {
    static const cf_op ops[] = {[CF_UPDATE_ADD] = CF_OP_ADD,
                                [CF_UPDATE_MUL] = CF_OP_MUL,
                                [CF_UPDATE_MIN] = CF_OP_MIN,
                                [CF_UPDATE_MAX] = CF_OP_MAX};
    cf_update how = (cf_update)(job->call->mode >> CF_UPDATE_SHIFT);
    cf_combination step = {CF_COMBINE_AT,           ops[how],           job->call->out.dtype,
                           .count = runs->count,    .out = runs->table, .in = runs->listed,
                           .offsets = runs->offsets};
    if (how == CF_UPDATE_ASSIGN) {
        move(runs, width * job->size);
    } else if (job->inner == 1) {
        cf_combine(&step);
    } else {
        step.form = CF_COMBINE_PAIRS;
        step.count = width;
        for (int64_t i = 0; i < runs->count; i++) {
            step.earlier = step.out = runs->table + runs->offsets[i] * job->size;
            step.in = runs->listed + i * runs->pitch;
            cf_combine(&step);
        }
    }
}

/* Applies some picks in order, each to the elements of its run from `start` on. */
static void scatter_part(picks *job, int64_t first, int64_t end, int64_t start, int64_t width) {
    int64_t offsets[BLOCK], pitch = job->inner * job->size;
    char *table = (char *)job->call->out.data + start * job->size;
    char *updates = (char *)job->call->in[2].data + start * job->size;
    for (; first < end; first += BLOCK) {
        int64_t count = cf_min64(BLOCK, end - first);
        if (!locate(job, first, count, offsets)) return;
        update(job,
               &(transfer){table, updates + first * pitch, offsets, count, job->size, pitch, true},
               width);
    }
}

/* Threads take parts that cannot meet, so duplicates apply in order at any thread count: either
 * different positions of the axes before the indexed one, or different strips of each run. */

static int64_t count_slabs(const picks *job) {
    return product(job->call->in[job->form == CF_INDEX_ELEMENTS].shape, 0, job->axis);
}

static void scatter_slabs(void *shared, int64_t first, int64_t end) {
    picks *job = shared;
    int64_t each = job->rows * job->columns / count_slabs(job);
    scatter_part(job, first * each, end * each, 0, job->inner);
}

static void scatter_strips(void *shared, int64_t first, int64_t end) {
    picks *job = shared;
    int64_t start = first * COLUMNS_PER_STRIP;
    scatter_part(job, 0, job->rows * job->columns, start,
                 cf_min64(end * COLUMNS_PER_STRIP, job->inner) - start);
}

static void copy_range(void *shared, int64_t first, int64_t end) {
    const picks *job = shared;
    memcpy((char *)job->call->out.data + first * job->size,
           (const char *)job->call->in[0].data + first * job->size,
           (size_t)((end - first) * job->size));
}

cf_status cf_run_scatter(const cf_library_call *call, const cf_context *context) {
    picks job;
    describe_picks(&job, call);
    cf_spread(context, call->out.size, 0.1 * (double)job.size, copy_range, &job);
    if (call->in[2].size == 0 || call->out.size == 0) return check_indices(&job);
    int64_t slabs = count_slabs(&job), strips = cf_ceil_div(job.inner, COLUMNS_PER_STRIP);
    int64_t parts = cf_max64(slabs, strips);
    cf_spread(context, parts, (double)call->in[2].size / (double)parts,
              parts == slabs ? scatter_slabs : scatter_strips, &job);
    return atomic_load(&job.failed) ? check_indices(&job) : CF_OK;
}
