/* Fixed work whose time shows how fast the machine is just now. It uses nothing of castfuse, so no
 * change to the library moves it. A change to these loops needs a new version of the report. */
#ifndef CF_CLI_HARNESS_CALIBRATION_H
#define CF_CLI_HARNESS_CALIBRATION_H

/* Seconds for arithmetic that keeps the vector units of `threads` threads full. */
double calibration_compute(int threads);

/* Seconds for `threads` threads to read from more memory than a core's caches hold. */
double calibration_memory(int threads);

#endif
