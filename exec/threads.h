/* Runs independent tasks on OpenMP threads. */
#ifndef CF_EXEC_THREADS_H
#define CF_EXEC_THREADS_H

#include "core/device.h"

/* What any piece of work needs to know about the run that it is part of. */
typedef struct {
    cf_isa isa;
    unsigned features; /* cf_cpu_feature bits. */
    int threads;
    char *scratch; /* As much as the step asked for when it was prepared, aligned. */
} cf_context;

/* `thread` is below the count given to cf_parallel, and no two tasks have the same one at once. */
typedef void (*cf_task_fn)(void *shared, int thread, int64_t task);

/* Each thread starts on its own contiguous share of the tasks, in order, and then helps the others.
 * With one thread or one task it is a plain loop. Every task sees the default floating-point mode.
 */
void cf_parallel(int threads, int64_t tasks, cf_task_fn run, void *shared);

/* cf_parallel for work that memory does not bound, such as a sum over a broadcast. `nanoseconds` is
 * an estimate of all of it on one thread. Long work runs in slices, and between them the caller may
 * cancel it (core/cancel.h): then some tasks have not run. A task itself is never interrupted. */
cf_status cf_parallel_cancellable(int threads, int64_t tasks, int64_t nanoseconds, cf_task_fn run,
                                  void *shared);

/* How many threads are worth waking for work that takes one about so many nanoseconds. */
int cf_threads_for(const cf_context *context, int64_t nanoseconds);

#endif
