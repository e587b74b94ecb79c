/* How the command fails: a function sets the message and returns false, and main prints it. */
#ifndef CF_CLI_FAIL_H
#define CF_CLI_FAIL_H

#include "castfuse/base.h"

enum { CLI_SUCCESS = 0, CLI_FINDING = 1, CLI_BAD_INPUT = 2 };

#define CLI_PRINTF(at) __attribute__((format(printf, at, at + 1)))
#define CLI_COUNT(array) (sizeof(array) / sizeof *(array))

/* Sets the message and returns false. An argument may be cli_error(), to add context. */
bool cli_fail(const char *format, ...) CLI_PRINTF(1);
const char *cli_error(void);

/* Whether a call of the library succeeded. If not, its message becomes ours. */
bool cli_ok(cf_status status);

/* Prepares a process: writes that fail return an error, and running out of memory ends it. */
void cli_start(void);

/* Prints the message if `status` is CLI_BAD_INPUT, makes sure that standard output was written,
 * and returns the exit status. */
int cli_finish(int status);

/* Returns `memory`, or ends the process if it is NULL. */
void *cli_need(void *memory);
/* Zeroed, and never NULL. */
void *cli_alloc(size_t count, size_t size);
/* The caller frees it. */
char *cli_format(const char *format, ...) CLI_PRINTF(1);

#endif
