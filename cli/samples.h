/* Several sets of inputs for one model. */
#ifndef CF_CLI_SAMPLES_H
#define CF_CLI_SAMPLES_H

#include "cli/feeds.h"

typedef struct {
    cf_tensor **inputs; /* Each sample's, end to end. The caller frees the list, even on failure. */
    size_t count;
} cli_samples;

/* As cli_feed; but the data set may also be a folder of data sets, or of files that each hold the
 * first input that no flag gives. They are taken in the order of their names. */
bool cli_read_samples(cli_model *model, const cli_feed_flags *flags, cli_samples *samples);

#endif
