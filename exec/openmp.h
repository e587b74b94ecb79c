/* What castfuse has to know about the OpenMP runtimes, libgomp and LLVM's. */
#ifndef CF_EXEC_OPENMP_H
#define CF_EXEC_OPENMP_H

#include <stdbool.h>

typedef void cf_region_fn(void *shared, int thread);

/* Runs `work` on the calling thread's OpenMP team, the caller being thread 0. The runtime may give
 * it fewer threads. */
void cf_openmp_region(int threads, cf_region_fn *work, void *shared);

/* How many more threads the runtime could start now, up to `wanted`. It ends the process if it
 * cannot start one, as at a container's limit of processes or under `ulimit -v`. */
int cf_openmp_threads_to_be_had(int wanted);

/* Whether OMP_WAIT_POLICY asks idle threads to sleep at once. */
bool cf_openmp_is_passive(void);

#endif
