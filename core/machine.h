/* How much of the machine this process may use. */
#ifndef CF_CORE_MACHINE_H
#define CF_CORE_MACHINE_H

#include <stdint.h>

/* The least of the affinity mask (or OpenMP's places), the cgroup's quota and OMP_NUM_THREADS. */
int cf_machine_threads(void);

/* The lesser of the machine's memory and the cgroup's limit, past which the process is killed. */
int64_t cf_machine_memory_bytes(void);

#endif
