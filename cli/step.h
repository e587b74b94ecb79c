/* One step of a GGUF language model, which dump, profile and bench take in place of a session. */
#ifndef CF_CLI_STEP_H
#define CF_CLI_STEP_H

#include "castfuse/function.h"
#include "cli/feeds.h"

/* Close it even if this fails. */
bool cli_step_open(cf_device *device, const char *path, cli_step **step);
void cli_step_close(cli_step *step);

/* Plans a step of `tokens`, after `past` others that it decodes now. --shape gives both. */
bool cli_step_feed(cli_step *step, const cli_feed_flags *flags);

/* These need a step that has been fed. Every run starts from the same caches. */
const cf_function *cli_step_function(const cli_step *step);
cf_status cli_step_run(void *step);

#endif
