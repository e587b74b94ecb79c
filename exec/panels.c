/* A matmul whose right operand is made by a kernel, a panel of columns at a time. Each result still
 * accumulates over all of k in order, so the bits are those of the whole product. */
#include "core/error.h"
#include "core/memory.h"
#include "exec/run.h"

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
} job;

typedef struct {
    const job *all;
    int thread;
    int64_t first;
} panel;

static void finish_tile(void *shared, int thread, const cf_tile *tile) {
    (void)thread; /* The product of one panel has one thread, which it calls 0. */
    const panel *at = shared;
    cf_tile placed = *tile;
    placed.col += at->first;
    cf_kernel_run_tile(at->all->run, at->all->step->kernel, at->thread, &placed, NULL);
}

static void multiply_panel(void *shared, int thread, int64_t task) {
    job *all = shared;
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
    cf_context alone = all->run->context;
    alone.threads = 1;
    if (cf_matmul_run(&part, &(cf_epilogue){.finish = finish_tile, .shared = &at}, &alone) != CF_OK)
        atomic_store(&all->failed, true);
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
    threads = (int)cf_min64(threads, tasks);
    all.panel_bytes = cf_align((size_t)(all.width * column_bytes));
    cf_buffer *panels = cf_buffer_new(run->context.device, all.panel_bytes * (size_t)threads);
    if (!panels) return CF_ERR_MEMORY;
    all.panels = panels->data;
    cf_parallel(threads, tasks, multiply_panel, &all);
    cf_buffer_release(panels);
    return atomic_load(&all.failed) ? cf_fail(CF_ERR_MEMORY, "matmul: out of memory") : CF_OK;
}
