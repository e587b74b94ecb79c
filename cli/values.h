/* Looking at a model's values: showing them, and checking them against those expected. */
#ifndef CF_CLI_VALUES_H
#define CF_CLI_VALUES_H

#include "cli/text.h"
#include "cli/tolerance.h"

#include <jansson.h>

/* Each of these takes an evaluated tensor, a sequence, or NULL for an absent optional. They need an
 * open scope. */

/* Its dtype and shape, and with `elements` the first few of those. */
cli_text cli_show_value(cf_tensor *value, bool elements);

/* {"dtype", "shape"}, and with `elements` all of them as "values". NULL on failure. */
json_t *cli_value_json(cf_tensor *value, bool elements);

typedef struct {
    bool matches;
    cli_text detail;
} cli_match;

bool cli_check_value(cf_tensor *got, cf_tensor *want, const cli_tolerance *tolerance,
                     cli_match *match);

#endif
