/* A matmul whose right operand is made by a kernel, a panel of columns at a time. Each result still
 * accumulates over all of k in order, so the bits are those of the whole product. */
#include "core/cancel.h"
#include "core/error.h"
#include "core/memory.h"
#include "exec/run.h"

#include <stdio.h>

/* A panel stays in the second cache, and spans whole microkernel tiles. */
enum { PANEL_BYTES = 384 << 10, PANEL_UNIT = 64 };

struct cf_panels_plan {
    const cf_matmul_plan *whole, *last; /* The products of a whole panel, and of the last one. */
    int64_t width, tasks, nanoseconds;
    bool in_turn; /* Panels take so long that the threads share each one's product. */
    int threads;  /* That share the panels. */
    size_t panel_bytes, thread_bytes; /* A thread has a panel, and then its product's scratch. */
};

typedef struct {
    cf_run *run;
    const cf_step *step;
    const cf_panels_plan *plan;
    const cf_matmul_call *product;
    atomic_bool failed;
    char error[256]; /* The first failure's, which may be on any thread. */
} panel_job;

typedef struct {
    const panel_job *all;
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

static bool has_rows_of_k(const cf_matmul_call *product) {
    return cf_walk_step(product->b.inner) == 1;
}

/* The product of a panel of `cols` columns. Its walks point into `axes`. */
static cf_matmul_call part_of(const cf_matmul_call *product, int64_t cols, cf_axis axes[2]) {
    cf_matmul_call part = *product;
    part.n = cols;
    axes[0] = (cf_axis){cols, has_rows_of_k(product) ? part.k : 1};
    axes[1] = (cf_axis){part.k, has_rows_of_k(product) ? 1 : cols};
    part.b =
        (cf_matrix){.dtype = part.b.dtype, .outer = {cols > 1, &axes[0]}, .inner = {1, &axes[1]}};
    return part;
}

static cf_context context_of_panel(const cf_panels_plan *plan, cf_context context) {
    if (!plan->in_turn) context.threads = 1;
    return context;
}

const cf_panels_plan *cf_panels_prepare(const cf_step *step, const cf_matmul_call *product,
                                        const cf_context *context, cf_arena *arena,
                                        size_t *scratch_bytes) {
    cf_panels_plan *plan = CF_NEW(arena, cf_panels_plan, 1);
    if (!plan) return NULL;
    int64_t n = product->n, column_bytes = product->k * cf_dtypes[product->b.dtype].size;
    int64_t width = cf_min64(PANEL_BYTES / column_bytes, cf_ceil_div(n, context->threads));
    plan->width = cf_min64(n, cf_max64(1, width / PANEL_UNIT) * PANEL_UNIT);
    plan->tasks = cf_ceil_div(n, plan->width);
    plan->nanoseconds = cf_matmul_nanoseconds(product) + step->prologue->nanoseconds;
    plan->in_turn = plan->nanoseconds / plan->tasks > CF_LONGEST_MATMUL_TASK;
    plan->threads = plan->in_turn ? 1 : (int)cf_min64(context->threads, plan->tasks);
    plan->panel_bytes = cf_align((size_t)(plan->width * column_bytes));

    cf_context each = context_of_panel(plan, *context);
    cf_axis axes[2];
    size_t whole_bytes = 0, last_bytes = 0;
    cf_matmul_call part = part_of(product, plan->width, axes);
    plan->whole = plan->last = cf_matmul_prepare(&part, &each, arena, &whole_bytes);
    if (plan->whole && n % plan->width) {
        part = part_of(product, n % plan->width, axes);
        plan->last = cf_matmul_prepare(&part, &each, arena, &last_bytes);
    }
    plan->thread_bytes = plan->panel_bytes + (whole_bytes > last_bytes ? whole_bytes : last_bytes);
    *scratch_bytes = (size_t)plan->threads * plan->thread_bytes;
    return plan->last ? plan : NULL;
}

static cf_status multiply_panel(const panel_job *all, int thread, int64_t task) {
    const cf_panels_plan *plan = all->plan;
    panel at = {all, thread, task * plan->width};
    cf_axis axes[2];
    cf_matmul_call part =
        part_of(all->product, cf_min64(plan->width, all->product->n - at.first), axes);
    cf_tile source = has_rows_of_k(all->product)
                         ? (cf_tile){.row = at.first, .rows = part.n, .cols = part.k}
                         : (cf_tile){.rows = part.k, .col = at.first, .cols = part.n};
    cf_context context = context_of_panel(plan, all->run->context);
    char *values = context.scratch + (size_t)thread * plan->thread_bytes;
    cf_kernel_run_tile(all->run, all->step->prologue, thread, &source, values);
    part.b.data = values;
    context.scratch = values + plan->panel_bytes;
    return cf_matmul_run(task + 1 < plan->tasks ? plan->whole : plan->last, &part,
                         &(cf_epilogue){.finish = finish_tile, .shared = &at}, &context);
}

static void multiply_alone(void *shared, int thread, int64_t task) {
    panel_job *all = shared;
    cf_watch watch = cf_watch_swap((cf_watch){0}); /* A task may not ask it. */
    if (multiply_panel(all, thread, task) != CF_OK && !atomic_exchange(&all->failed, true))
        snprintf(all->error, sizeof all->error, "%s", cf_last_error());
    cf_watch_swap(watch);
}

cf_status cf_panels_run(const cf_panels_plan *plan, cf_run *run, const cf_step *step,
                        const cf_matmul_call *product) {
    panel_job all = {.run = run, .step = step, .plan = plan, .product = product};
    if (plan->in_turn) {
        for (int64_t task = 0; task < plan->tasks; task++) {
            CF_TRY(cf_check_cancelled());
            CF_TRY(multiply_panel(&all, 0, task));
        }
        return CF_OK;
    }
    CF_TRY(cf_parallel_cancellable(plan->threads, plan->tasks, plan->nanoseconds, multiply_alone,
                                   &all));
    return atomic_load(&all.failed) ? cf_fail(CF_ERR_MEMORY, "%s", all.error) : CF_OK;
}
