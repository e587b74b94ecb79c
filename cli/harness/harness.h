/* What `castfuse bench` and the project's own suite share: their options, and a report's way from
 * the first row to the exit status. */
#ifndef CF_CLI_HARNESS_HARNESS_H
#define CF_CLI_HARNESS_HARNESS_H

#include "cli/device.h"
#include "cli/harness/report.h"

typedef enum { HARNESS_TEXT, HARNESS_JSON, HARNESS_MARKDOWN } harness_format;

typedef struct {
    cli_device_flags device_flags;
    double seconds;
    bool plan_only;
    int64_t format; /* A harness_format, or CLI_UNSET. */
    const char *output_path, *save_path, *baseline_path, *from_path;
    double threshold;

    cf_device *device;
    json_t *report, *baseline;
} harness;

/* Sets the defaults, and returns the group of options that changes them. */
cli_group harness_group(harness *h, double default_seconds);

/* Makes the device and the report, once the options are parsed. With --from, the report is then
 * whole, and nothing is to be measured. */
bool harness_open(harness *h);

/* Adds a row to the report, and lends it. */
json_t *harness_add_row(harness *h, const char *name);

bool harness_measure(const harness *h, const char *name, const measure_subject *subjects,
                     size_t count, measure_rounds *rounds);

/* If all went well so far, compares, saves and prints. Frees everything, and returns the exit
 * status. */
int harness_close(harness *h, bool ok);

#endif
