/* Looking at a model's values: showing them, and checking them against those expected. */
#ifndef CF_CLI_VALUES_H
#define CF_CLI_VALUES_H

#include "cli/options.h"
#include "cli/text.h"

#include <jansson.h>

/* Each of these takes an evaluated tensor, a sequence, or NULL for an absent optional. They need an
 * open scope. */

/* Its dtype and shape, and with `elements` the first few of those. */
cli_text cli_show_value(cf_tensor *value, bool elements);

/* {"dtype", "shape"}, and with `elements` all of them as "values". NULL on failure. */
json_t *cli_value_json(cf_tensor *value, bool elements);

/* How close floats must be. Everything else must be equal. A negative number was not given. */
typedef struct {
    bool exact;
    double rtol, atol, cosine;
} cli_tolerance;

/* Clears `tolerance`, and returns the group of options that fills it. */
cli_group cli_tolerance_group(cli_tolerance *tolerance);

/* If no option chose a tolerance, takes the one that a test folder states. Then fills in ONNX's. */
bool cli_settle_tolerance(cli_tolerance *tolerance, const char *folder);

typedef struct {
    bool matches;
    cli_text detail;
} cli_match;

bool cli_check_value(cf_tensor *got, cf_tensor *want, const cli_tolerance *tolerance,
                     cli_match *match);

#endif
