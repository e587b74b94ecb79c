#include "cli/fail.h"

#include "cli/text.h"

#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char message[4096];

bool cli_fail(const char *format, ...) {
    char next[sizeof message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next, sizeof next, format, arguments);
    va_end(arguments);
    strcpy(message, next);
    return false;
}

const char *cli_error(void) { return message; }

bool cli_ok(cf_status status) { return status == CF_OK || cli_fail("%s", cf_last_error()); }

static void *alloc_for_json(size_t bytes) { return cli_need(malloc(bytes ? bytes : 1)); }

void cli_start(void) {
    signal(SIGXFSZ, SIG_IGN);
    json_set_alloc_funcs(alloc_for_json, free);
}

int cli_finish(int status) {
    errno = 0;
    if ((fflush(stdout) != 0 || ferror(stdout)) && status != CLI_BAD_INPUT) {
        cli_fail("cannot write to standard output: %s", strerror(errno ? errno : EIO));
        status = CLI_BAD_INPUT;
    }
    if (status == CLI_BAD_INPUT)
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, cli_printable(message).text);
    return status;
}

void *cli_need(void *memory) {
    if (memory) return memory;
    cli_fail("out of memory");
    exit(cli_finish(CLI_BAD_INPUT));
}

void *cli_alloc(size_t count, size_t size) { return cli_need(calloc(count ? count : 1, size)); }

char *cli_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return cli_need(length < 0 ? NULL : text);
}
