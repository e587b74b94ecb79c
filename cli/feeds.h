/* Where a model's inputs come from: the files given, else test_data_set_0, else a seed. */
#ifndef CF_CLI_FEEDS_H
#define CF_CLI_FEEDS_H

#include "cli/model.h"

typedef struct {
    cli_list files, shapes;
    const char *data_set;
    int64_t seed, activations; /* Negative unless they were given. */
} cli_feed_flags;

/* Clears `flags`, and returns the group of options that fills them. */
cli_group cli_feed_group(cli_feed_flags *flags);
void cli_feed_flags_free(cli_feed_flags *flags);

/* Gives the model its inputs, evaluated. It needs an open scope. */
bool cli_feed(cli_model *model, const cli_feed_flags *flags);

#endif
