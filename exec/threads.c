#include "exec/threads.h"

#include "core/float_mode.h"
#include "core/integers.h"
#include "core/memory.h"

#include <omp.h>
#include <pthread.h>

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

static void work(share *shares, int threads, int thread, cf_task_fn run, void *shared) {
    cf_float_mode saved = cf_float_mode_enter();
    for (int turn = 0; turn < threads; turn++) {
        share *from = &shares[(thread + turn) % threads];
        while (atomic_load_explicit(&from->next, memory_order_relaxed) < from->end) {
            int64_t task = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
            if (task < from->end) run(shared, thread, task);
        }
    }
    cf_float_mode_leave(saved);
}

void cf_parallel(int threads, int64_t tasks, cf_task_fn run, void *shared) {
    threads = (int)cf_min64(threads, tasks);
    if (threads <= 1) {
        for (int64_t task = 0; task < tasks; task++)
            run(shared, 0, task);
        return;
    }
    share shares[threads];
    for (int i = 0; i < threads; i++) {
        atomic_init(&shares[i].next, tasks * i / threads);
        shares[i].end = tasks * (i + 1) / threads;
    }
    /* Another library may have changed OpenMP's default count, so we always give ours. */
#pragma omp parallel num_threads(threads)
    work(shares, threads, omp_get_thread_num(), run, shared);
}

/* libgomp's threads do not survive fork, and the child would wait for them for ever. A hard pause
 * hangs under LLVM's runtime. */
static void retire_threads(void) { omp_pause_resource_all(omp_pause_soft); }

__attribute__((constructor)) static void prepare_for_fork(void) {
    pthread_atfork(retire_threads, NULL, NULL);
}
