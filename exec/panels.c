/* A matmul whose right operand is made by a kernel, a panel of columns at a time. Each result still
 * accumulates over all of k in order, so the bits are those of the whole product. */
#include "core/cancel.h"
#include "core/error.h"
#include "core/memory.h"
#include "exec/run.h"

#include <stdio.h>

/* A panel stays in the second cache, and spans whole microkernel tiles. */
enum { PANEL_BYTES = 384 << 10, PANEL_UNIT = 64 };

typedef struct {
    cf_run *run;
    const cf_step *step;
    const cf_matmul_call *product;
    int64_t width;
    size_t panel_bytes;
    char *panels;
    atomic_bool failed;
    char error[256]; /* The first failure's, which may be on any thread. */
} job;

typedef struct {
    const job *all;
    int thread;
    int64_t first;
} panel;

static void finish_tile(void *shared, int thread, const cf_tile *tile) {
    const panel *at = shared;
    cf_tile placed = *tile;
    placed.col += at->first;
    /* Threads share either the panels or one panel's product, so one of the two numbers is 0. */
    cf_kernel_run_tile(at->all->run, at->all->step->kernel, at->thread + thread, &placed, NULL);
}

static cf_status multiply_panel(const job *all, int thread, int64_t task,
                                const cf_context *context) {
    panel at = {all, thread, task * all->width};
    cf_matmul_call part = *all->product;
    part.n = cf_min64(all->width, part.n - at.first);
    bool rows_of_k = cf_walk_step(part.b.inner) == 1;
    cf_tile source = rows_of_k ? (cf_tile){.row = at.first, .rows = part.n, .cols = part.k}
                               : (cf_tile){.rows = part.k, .col = at.first, .cols = part.n};
    char *values = all->panels + (size_t)thread * all->panel_bytes;
    cf_kernel_run_tile(all->run, all->step->prologue, thread, &source, values);

    cf_axis n = {part.n, rows_of_k ? part.k : 1}, k = {part.k, rows_of_k ? 1 : part.n};
    part.b = (cf_matrix){
        .data = values, .dtype = part.b.dtype, .outer = {part.n > 1, &n}, .inner = {1, &k}};
    return cf_matmul_run(&part, &(cf_epilogue){.finish = finish_tile, .shared = &at}, context);
}

static void multiply_alone(void *shared, int thread, int64_t task) {
    job *all = shared;
    cf_context alone = all->run->context;
    alone.threads = 1;
    cf_watch watch = cf_watch_swap((cf_watch){0}); /* A task may not ask it. */
    if (multiply_panel(all, thread, task, &alone) != CF_OK && !atomic_exchange(&all->failed, true))
        snprintf(all->error, sizeof all->error, "%s", cf_last_error());
    cf_watch_swap(watch);
}

static cf_status share_panels(job *all, int threads, int64_t tasks, int64_t nanoseconds) {
    CF_TRY(cf_parallel_cancellable(threads, tasks, nanoseconds, multiply_alone, all));
    return atomic_load(&all->failed) ? cf_fail(CF_ERR_MEMORY, "%s", all->error) : CF_OK;
}

/* For panels that each take long. */
static cf_status share_each_panel(const job *all, int64_t tasks) {
    for (int64_t task = 0; task < tasks; task++) {
        CF_TRY(cf_check_cancelled());
        CF_TRY(multiply_panel(all, 0, task, &all->run->context));
    }
    return CF_OK;
}

cf_status cf_run_by_panels(cf_run *run, const cf_step *step, const cf_matmul_call *product) {
    int threads = run->context.threads;
    int64_t column_bytes = product->k * cf_dtypes[product->b.dtype].size;
    int64_t width = cf_min64(PANEL_BYTES / column_bytes, cf_ceil_div(product->n, threads));
    job all = {.run = run,
               .step = step,
               .product = product,
               .width = cf_min64(product->n, cf_max64(1, width / PANEL_UNIT) * PANEL_UNIT)};
    int64_t tasks = cf_ceil_div(product->n, all.width);
    int64_t nanoseconds = cf_matmul_nanoseconds(product) + step->prologue->nanoseconds;
    bool in_turn = nanoseconds / tasks > CF_LONGEST_MATMUL_TASK;
    threads = in_turn ? 1 : (int)cf_min64(threads, tasks);
    all.panel_bytes = cf_align((size_t)(all.width * column_bytes));
    cf_buffer *panels = cf_buffer_new(run->context.device, all.panel_bytes * (size_t)threads);
    if (!panels) return CF_ERR_MEMORY;
    all.panels = panels->data;
    cf_status status =
        in_turn ? share_each_panel(&all, tasks) : share_panels(&all, threads, tasks, nanoseconds);
    cf_buffer_release(panels);
    return status;
}
