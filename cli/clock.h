#ifndef CF_CLI_CLOCK_H
#define CF_CLI_CLOCK_H

#include <time.h>

/* In seconds, from no particular start. */
static inline double cli_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

#endif
