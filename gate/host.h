/* What the system tells about the machine and this process. */
#ifndef CF_GATE_HOST_H
#define CF_GATE_HOST_H

#include "gate/line.h"

/* Seconds on a steady clock. */
double cf_host_now(void);

cf_line cf_host_cpu(void);

/* The seconds that this process's threads have spent ready to run, but without a CPU. 0 where the
 * kernel does not count them. */
double cf_host_seconds_waited(void);

/* A moment in the use of the CPUs that this process may run on. */
typedef struct {
    double at;
    double taken; /* Seconds so far that went to other processes, or to other virtual machines. */
    int cpus;
} cf_host_load;

cf_host_load cf_host_load_now(void);

/* How many CPUs, on average since `start`, `threads` threads would surely have gone without. */
double cf_host_cpus_lacking(cf_host_load start, int threads);

/* Returns once this process's other threads have stopped spinning, or after half a second. */
void cf_host_settle(void);

#endif
