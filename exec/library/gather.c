/* GATHER: all of it, or the part that a fused kernel is about to read. */
#include "core/residence.h"
#include "exec/library/picks.h"

#include <string.h>

/* So many rows take each block of columns in turn. */
enum { ROWS_AT_ONCE = 64 };

/* Whether single elements are picked along the table's last axis. */
static bool picks_columns(const cf_picks *job) {
    return job->inner == 1 && job->size <= 8 && cf_dtypes[job->call->in[1].dtype].size > 1 &&
           job->form != CF_INDEX_ND && job->column_step == 0 &&
           (job->form == CF_INDEX_SLICES || job->columns >= CF_PICK_BLOCK / 16);
}

/* `count` picks from `column`, of `rows` rows that share their indices and lie `step` apart. */
static void gather_columns(cf_picks *job, int64_t row, int64_t step, int64_t rows, int64_t column,
                           int64_t count, char *to) {
    const cf_array *table = &job->call->in[0], *indices = &job->call->in[1];
    const int64_t first = column + (job->form == CF_INDEX_SLICES ? 0 : row * job->columns);
    cf_column_picks part = {.from = (const char *)table->data + cf_row_base(job, row) * job->size,
                            .to_stride = count * job->size,
                            .extent = table->shape.at[job->axis],
                            .index_dtype = indices->dtype,
                            .size = (int)job->size};
    part.from_stride = step * part.extent * job->size;
    for (; rows > 0; rows -= part.rows, to += part.rows * part.to_stride) {
        part.rows = cf_min64(rows, ROWS_AT_ONCE);
        for (int64_t done = 0; done < count; done += CF_PICK_BLOCK) {
            part.count = (int)cf_min64(count - done, CF_PICK_BLOCK);
            part.indices =
                (const char *)indices->data + (first + done) * cf_dtypes[indices->dtype].size;
            part.to = to + done * job->size;
            if (!(*CF_ISA_PICK(job->isa, cf_pick_columns))(&part)) atomic_store(&job->failed, true);
        }
        if (rows > part.rows) part.from += part.rows * part.from_stride;
    }
}

static void copy_run(const cf_picks *job, int64_t offset, int64_t count, char *to) {
    const char *from = (const char *)job->call->in[0].data + offset * job->size;
    if (job->evicted)
        cf_buffer_read(job->call->table, from, (size_t)(count * job->size), to);
    else
        memcpy(to, from, (size_t)(count * job->size));
}

static void copy_runs(const cf_picks *job, const int64_t *offsets, int64_t count, char *to) {
    const int64_t pitch = job->inner * job->size;
    for (int64_t i = 0; job->evicted && i < count; i++)
        copy_run(job, offsets[i], job->inner, to + i * pitch);
    if (!job->evicted)
        cf_move_runs(
            &(cf_transfer){job->call->in[0].data, to, offsets, count, job->size, pitch, false},
            pitch);
}

static void gather_picks(cf_picks *job, int64_t first, int64_t count, char *to) {
    int64_t offsets[CF_PICK_BLOCK], done;
    const int64_t pitch = job->inner * job->size;
    const cf_array *in = job->call->in;
    if (cf_dtypes[in[1].dtype].size == 1) {
        (*CF_ISA_PICK(job->isa, cf_look_up))((uint8_t *)to, (const uint8_t *)in[1].data + first,
                                             count, in[0].data);
        return;
    }
    for (; count > 0; first += done, count -= done, to += done * pitch) {
        if (picks_columns(job)) {
            int64_t row = cf_quotient(first, job->columns), column = first - row * job->columns;
            int64_t cols = cf_min64(count, job->columns - column);
            int64_t rows = job->form == CF_INDEX_SLICES && !column ? cf_quotient(count, cols) : 1;
            gather_columns(job, row, 1, rows, column, cols, to);
            done = rows * cols;
        } else if (cf_locate_picks(job, first, done = cf_min64(count, CF_PICK_BLOCK), offsets)) {
            copy_runs(job, offsets, done, to);
        }
    }
}

/* Consecutive elements of the result, which may start and end inside a pick. */
static void gather_elements(cf_picks *job, int64_t first, int64_t count, char *to) {
    for (int64_t done; count > 0; first += done, count -= done, to += done * job->size) {
        int64_t pick = cf_quotient(first, job->inner), skip = first - pick * job->inner, offset;
        int64_t whole = skip ? 0 : cf_quotient(count, job->inner);
        done = whole ? whole * job->inner : cf_min64(count, job->inner - skip);
        if (whole)
            gather_picks(job, pick, whole, to);
        else if (cf_locate_picks(job, pick, 1, &offset))
            copy_run(job, offset + skip, done, to);
    }
}

/* `rows` runs of `count` consecutive elements, which start `step` apart. */
static void gather_runs(cf_picks *job, int64_t first, int64_t step, int64_t rows, int64_t count,
                        char *to) {
    const int64_t row = cf_quotient(first, job->columns), column = first - row * job->columns;
    if (step == count) {
        gather_elements(job, first, rows * count, to);
    } else if (picks_columns(job) && job->form == CF_INDEX_SLICES && step % job->columns == 0 &&
               column + count <= job->columns) {
        gather_columns(job, row, step / job->columns, rows, column, count, to);
    } else {
        for (int64_t i = 0; i < rows; i++)
            gather_elements(job, first + i * step, count, to + i * count * job->size);
    }
}

static void begin_gather(cf_picks *job, const cf_library_call *call, cf_isa isa) {
    cf_describe_picks(job, call, isa);
    job->evicted = !cf_buffer_try_pin(call->table, CF_PIN_PRODUCT);
}

/* False if an index was out of range. */
static bool end_gather(cf_picks *job) {
    if (!job->evicted) cf_buffer_unpin(job->call->table, CF_PIN_PRODUCT);
    return !atomic_load(&job->failed);
}

bool cf_gather_part(const cf_library_call *call, cf_isa isa, int64_t offset, cf_span rows,
                    cf_span cols, char *dense) {
    cf_picks job;
    begin_gather(&job, call, isa);
    const bool runs = cols.count == 1 || cf_walk_step(cols.walk) == 1;
    const bool one_run = runs && cf_run_length(cols.walk, cols.first, cols.count) == cols.count;
    for (int64_t i = 0, some; i < rows.count; i += some) {
        some = one_run ? cf_run_length(rows.walk, rows.first + i, rows.count - i) : 1;
        const int64_t start = offset + cf_walk_offset(rows.walk, rows.first + i);
        for (int64_t j = 0, run; j < cols.count; j += run) {
            run = runs ? cf_run_length(cols.walk, cols.first + j, cols.count - j) : 1;
            gather_runs(&job, start + cf_walk_offset(cols.walk, cols.first + j),
                        cf_walk_step(rows.walk), some, run,
                        dense + (i * cols.count + j) * job.size);
        }
    }
    return end_gather(&job);
}

static void gather_range(void *shared, int64_t first, int64_t end) {
    cf_picks *job = shared;
    gather_picks(job, first, end - first,
                 (char *)job->call->out.data + first * job->inner * job->size);
}

cf_status cf_run_gather(const cf_library_call *call, const cf_context *context) {
    cf_picks job;
    begin_gather(&job, call, context->isa);
    const double locating = cf_dtypes[call->in[1].dtype].size == 1 ? 0 : 1;
    cf_spread(context, call->out.size ? job.rows * job.columns : 0,
              locating + 0.1 * (double)(job.inner * job.size), gather_range, &job);
    return end_gather(&job) && call->out.size ? CF_OK : cf_check_indices(&job);
}
