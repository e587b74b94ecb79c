/* What the system tells about the machine and this process. */
#ifndef CF_CLI_HARNESS_MACHINE_H
#define CF_CLI_HARNESS_MACHINE_H

#include "cli/text.h"

/* Seconds on a steady clock. */
double machine_now(void);

cli_text machine_cpu(void);

/* The seconds that this process's threads have spent ready to run, but without a CPU. 0 where the
 * kernel does not count them. */
double machine_seconds_waited(void);

/* A moment in the use of the CPUs that this process may run on. */
typedef struct {
    double at;
    double taken; /* Seconds so far that went to other processes, or to other virtual machines. */
    int cpus;
} machine_load;

machine_load machine_load_now(void);

/* How many CPUs, on average since `start`, `threads` threads would surely have gone without. */
double machine_cpus_lacking(machine_load start, int threads);

/* Returns once this process's other threads have stopped spinning, or after half a second. */
void machine_settle(void);

/* The first returns the bytes that are resident, and the second the most that have been since. */
double machine_reset_peak_memory(void);
double machine_peak_memory(void);

#endif
