/* The course of a command that looks at one model on its inputs, as dump and profile do. */
#ifndef CF_CLI_INSPECT_H
#define CF_CLI_INSPECT_H

#include "cli/feeds.h"

typedef struct {
    const cli_help *help;
    cli_group options; /* Its own. Those of the inputs and the device are added. */
    /* Gets the values of `options`, and returns the exit status. */
    int (*inspect)(const cli_model *model, const void *values);
    /* If not NULL, it gets the flags of the inputs, to feed another model. */
    cli_feed_flags *feeds;
} cli_inspector;

/* Parses the arguments, opens and feeds the model, and inspects it. Returns the exit status. */
int cli_inspect(int argc, char **argv, const cli_inspector *inspector);

#endif
