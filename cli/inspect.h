/* The course of a command that looks at one model on its inputs: dump, profile or drift. */
#ifndef CF_CLI_INSPECT_H
#define CF_CLI_INSPECT_H

#include "cli/feeds.h"

typedef struct {
    const cli_help *help;
    cli_group options; /* Its own. Those of the inputs and the device are added. */
    /* Gets the values of `options`, and returns the exit status. */
    int (*inspect)(cli_model *model, const void *values);
    /* If not NULL, it gets the flags of the inputs, for a command that feeds a model itself. */
    cli_feed_flags *feeds;
    /* If not NULL, it opens the model, and leaves it unfed. */
    bool (*open)(cf_device *device, const char *path, void *values, cli_model *model);
} cli_inspector;

/* Parses the arguments, opens and feeds the model, and inspects it. Returns the exit status. */
int cli_inspect(int argc, char **argv, const cli_inspector *inspector);

#endif
