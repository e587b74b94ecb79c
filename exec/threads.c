#include "exec/threads.h"

#include "core/cancel.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/float_mode.h"
#include "core/integers.h"
#include "core/memory.h"
#include "exec/team.h"

/* A second thread must save several times what a hot parallel region costs. */
enum { NANOSECONDS_PER_THREAD = 4000 };

int cf_threads_for(const cf_context *context, int64_t nanoseconds) {
    return (int)cf_max64(1, cf_min64(context->threads, nanoseconds / NANOSECONDS_PER_THREAD));
}

/* Each has a cache line to itself, since its thread writes it for every task. */
typedef struct {
    _Alignas(CF_ALIGNMENT) atomic_int_least64_t next;
    int64_t end;
} share;

typedef struct {
    share *shares;
    int threads;
    cf_task_fn run;
    void *shared;
    int64_t own_tasks, own_time; /* The calling thread's. */
} region;

static void work(void *shared, int thread) {
    region *all = shared;
    cf_float_mode saved = cf_float_mode_enter();
    int64_t done = 0, start = thread == 0 ? cf_nanoseconds() : 0;
    for (int i = 0; i < all->threads && thread < all->threads; i++) {
        share *from = &all->shares[(thread + i) % all->threads];
        while (atomic_load_explicit(&from->next, memory_order_relaxed) < from->end) {
            int64_t task = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
            if (task >= from->end) break;
            all->run(all->shared, thread, task);
            done++;
        }
    }
    if (thread == 0) {
        all->own_tasks = done;
        all->own_time = cf_nanoseconds() - start;
    }
    cf_float_mode_leave(saved);
}

static bool run_together(int threads, int64_t first, int64_t tasks, cf_task_fn run, void *shared) {
    int64_t start = cf_nanoseconds();
    share shares[threads];
    for (int i = 0; i < threads; i++) {
        atomic_init(&shares[i].next, first + tasks * i / threads);
        shares[i].end = first + tasks * (i + 1) / threads;
    }
    region all = {shares, threads, run, shared, 0, 0};
    if (!cf_team_run(threads, start, work, &all)) return false;
    int64_t end = cf_nanoseconds();
    int64_t alone = all.own_tasks ? all.own_time / all.own_tasks * tasks : 0;
    cf_team_settle(alone - (end - start), end);
    return true;
}

static void run_tasks(int threads, int64_t first, int64_t tasks, cf_task_fn run, void *shared) {
    threads = (int)cf_min64(threads, tasks);
    if (threads > 1 && run_together(threads, first, tasks, run, shared)) return;
    for (int64_t task = first; task < first + tasks; task++)
        run(shared, 0, task);
}

void cf_parallel(int threads, int64_t tasks, cf_task_fn run, void *shared) {
    run_tasks(threads, 0, tasks, run, shared);
}

/* Long enough to hide the wait for each slice's last task, and too short for a person to notice. */
enum { SLICE_NANOSECONDS = 50000000 };

cf_status cf_parallel_cancellable(int threads, int64_t tasks, int64_t nanoseconds, cf_task_fn run,
                                  void *shared) {
    int64_t slice = tasks;
    if (nanoseconds > (int64_t)SLICE_NANOSECONDS * threads)
        slice = threads * cf_ceil_div(tasks, nanoseconds / SLICE_NANOSECONDS);
    if (slice >= tasks) {
        run_tasks(threads, 0, tasks, run, shared);
        return CF_OK;
    }
    for (int64_t first = 0; first < tasks;) {
        CF_TRY(cf_check_cancelled());
        int64_t start = cf_nanoseconds();
        run_tasks(threads, first, cf_min64(slice, tasks - first), run, shared);
        first += slice;
        /* The estimate may be many times too low. */
        int64_t excess = (cf_nanoseconds() - start) / SLICE_NANOSECONDS;
        if (excess > 1) slice = threads * cf_ceil_div(slice / threads, excess);
    }
    return CF_OK;
}
