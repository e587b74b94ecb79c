/* How close an output must be to what is expected: from the options, or from a case's folder. */
#ifndef CF_CLI_TOLERANCE_H
#define CF_CLI_TOLERANCE_H

#include "cli/options.h"

/* It is for floats. Everything else must be equal. A negative number was not given. */
typedef struct {
    bool exact;
    double rtol, atol, cosine;
} cli_tolerance;

/* Clears `tolerance`, and returns the group of options that fills it. */
cli_group cli_tolerance_group(cli_tolerance *tolerance);

/* If no option chose a tolerance, takes the one that `folder` states, unless that is NULL. Then
 * fills in ONNX's. Fails if a file there is meant to state one, and cannot be understood. */
bool cli_settle_tolerance(cli_tolerance *tolerance, const char *folder);

#endif
