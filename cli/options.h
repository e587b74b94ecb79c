/* Command lines. One table gives both the parser and the help. */
#ifndef CF_CLI_OPTIONS_H
#define CF_CLI_OPTIONS_H

#include "cli/fail.h"

typedef struct cli_option cli_option;

/* Stores `text` in `field`, or fails with what it expected. */
typedef bool cli_parser(const cli_option *option, const char *text, void *field);

struct cli_option {
    const char *name; /* Without the dashes. NULL ends a table. */
    char letter;
    const char *value; /* What the help calls its value. NULL for a flag. */
    cli_parser *parse;
    size_t offset; /* Of its field in the group's values. */
    const char *help;
};

typedef struct {
    const char **at;
    size_t count;
} cli_list;

/* For a choice or a count to start from, where it matters whether the option was given. */
enum { CLI_UNSET = -1 };

/* The type of the field, and what the option accepts. */
cli_parser cli_as_flag;    /* bool */
cli_parser cli_as_text;    /* const char * */
cli_parser cli_as_list;    /* cli_list, with an item for each use. The caller frees `at`. */
cli_parser cli_as_choice;  /* int64_t: the position in a `value` such as "text|json" */
cli_parser cli_as_count;   /* int64_t, 0 or more */
cli_parser cli_as_bytes;   /* int64_t: 4096, 512M, 2GiB */
cli_parser cli_as_number;  /* double, 0 or more */
cli_parser cli_as_seconds; /* double: 2, 0.5s, 200ms */
cli_parser cli_as_percent; /* double, as a fraction: 10% */

typedef struct {
    const char *title; /* NULL ends a list of groups. */
    const cli_option *options;
    void *values;
} cli_group;

typedef struct {
    const char *usage;
    const char *about;
    const char *examples;
} cli_help;

/* Parses the arguments after argv[0]. `operands` points into argv, which is reordered. With --help
 * it prints the help and ends the process. */
bool cli_parse(int argc, char **argv, const cli_help *help, const cli_group *groups,
               cli_list *operands);

/* The word at `index` of a list such as "text|json", and its length. NULL past the end. */
const char *cli_choice(const char *choices, int64_t index, int *length);

#endif
