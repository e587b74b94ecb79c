/* Runs a kernel whose loop takes several short rows as one: see cf_join_short_rows. */
#include "exec/copy.h"
#include "exec/run.h"

/* Between `count` of an operand's rows and its scratch, where they lie end to end. */
static void copy_rows(const cf_worker *worker, const cf_operand *operand, cf_loop_arg rows,
                      int64_t count) {
    const int64_t bytes = worker->kernel->q * cf_dtypes[operand->dtype].size;
    cf_plane spaced = {rows.data, rows.row_stride, 1};
    cf_plane dense = {worker->scratch + operand->scratch, bytes, 1};
    cf_copy_plane(worker->run->context.isa, operand->written ? spaced : dense,
                  operand->written ? dense : spaced, count, bytes, 1);
}

static void run_block(const cf_worker *worker, const cf_loop_arg *rows, int64_t count, bool first) {
    const cf_stage *stage = worker->kernel->stages;
    const int64_t q = worker->kernel->q, joined = worker->kernel->joined;
    const int64_t whole = cf_quotient(count, joined), rest = count - whole * joined;
    cf_loop_arg args[CF_MAX_LOOP_ARGS];
    for (int i = 0; i < stage->arg_count; i++) {
        const cf_operand *operand = &stage->args[i];
        const int64_t bytes = q * cf_dtypes[operand->dtype].size, step = rows[i].row_stride;
        args[i] = (cf_loop_arg){rows[i].data, step ? joined * bytes : 0};
        if (operand->access == CF_ACCESS_SCALAR || step == bytes) continue;
        args[i].data = worker->scratch + operand->scratch;
        if (!operand->written && (step || first))
            copy_rows(worker, operand, rows[i], step ? count : joined);
    }
    if (whole) cf_call_loop(worker, stage, args, whole, joined * q);
    for (int i = 0; rest && i < stage->arg_count; i++)
        args[i].data += whole * args[i].row_stride;
    if (rest) cf_call_loop(worker, stage, args, 1, rest * q);
    for (int i = 0; i < stage->arg_count; i++)
        if (stage->args[i].written && rows[i].row_stride * joined != args[i].row_stride)
            copy_rows(worker, &stage->args[i], rows[i], count);
}

void cf_run_joined_rows(const cf_worker *worker, cf_loop_arg *args, int64_t rows) {
    const int64_t block = worker->kernel->joined_block;
    for (int64_t row = 0; row < rows; row += block) {
        for (int i = 0; row && i < worker->kernel->stages->arg_count; i++)
            args[i].data += block * args[i].row_stride;
        run_block(worker, args, cf_min64(block, rows - row), row == 0);
    }
}
