#include "cli/options.h"

#include "cli/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool cli_as_flag(const cli_option *option, const char *text, void *field) {
    (void)option, (void)text;
    *(bool *)field = true;
    return true;
}

bool cli_as_text(const cli_option *option, const char *text, void *field) {
    *(const char **)field = text;
    return *text || cli_fail("a %s", option->value);
}

bool cli_as_list(const cli_option *option, const char *text, void *field) {
    cli_list *list = field;
    list->at = cli_need(reallocarray(list->at, list->count + 1, sizeof *list->at));
    return cli_as_text(option, text, &list->at[list->count++]);
}

const char *cli_choice(const char *choices, int64_t index, int *length) {
    for (; index > 0; index--) {
        choices = strchr(choices, '|');
        if (!choices) return NULL;
        choices++;
    }
    *length = (int)strcspn(choices, "|");
    return choices;
}

bool cli_as_choice(const cli_option *option, const char *text, void *field) {
    const char *choice;
    int length;
    for (int64_t i = 0; (choice = cli_choice(option->value, i, &length)); i++) {
        if (strncasecmp(choice, text, length) != 0 || text[length]) continue;
        *(int64_t *)field = i;
        return true;
    }
    return cli_fail("one of %s", option->value);
}

bool cli_as_count(const cli_option *option, const char *text, void *field) {
    (void)option;
    char *end;
    errno = 0;
    *(int64_t *)field = strtoll(text, &end, 10);
    return (isdigit((unsigned char)*text) && !*end && !errno) ||
           cli_fail("a whole number, 0 or more");
}

typedef struct {
    const char *suffix; /* NULL ends a table. */
    double factor;
} unit;

/* The command never calls setlocale, so the decimal mark is a point for every user. */
static bool parse_quantity(const char *text, const unit *units, double *value) {
    char *end;
    *value = strtod(text, &end);
    if (end == text || !isfinite(*value) || *value < 0) return false;
    end += strspn(end, " ");
    for (; units->suffix; units++) {
        if (strcasecmp(end, units->suffix) != 0) continue;
        *value *= units->factor;
        return true;
    }
    return false;
}

bool cli_as_bytes(const cli_option *option, const char *text, void *field) {
    static const unit units[] = {{"", 1},         {"B", 1},      {"K", 0x1p10},   {"KiB", 0x1p10},
                                 {"KB", 1e3},     {"M", 0x1p20}, {"MB", 1e6},     {"G", 0x1p30},
                                 {"MiB", 0x1p20}, {"GB", 1e9},   {"GiB", 0x1p30}, {NULL, 0}};
    (void)option;
    double bytes;
    if (!parse_quantity(text, units, &bytes) || bytes >= 0x1p63)
        return cli_fail("a size such as 512M or 2G");
    *(int64_t *)field = (int64_t)ceil(bytes);
    return true;
}

bool cli_as_number(const cli_option *option, const char *text, void *field) {
    static const unit units[] = {{"", 1}, {NULL, 0}};
    (void)option;
    return parse_quantity(text, units, field) || cli_fail("a number, 0 or more");
}

bool cli_as_seconds(const cli_option *option, const char *text, void *field) {
    static const unit units[] = {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"min", 60}, {NULL, 0}};
    (void)option;
    return parse_quantity(text, units, field) || cli_fail("a time such as 2s or 200ms");
}

/* The sign is required, since a bare 0.1 could mean 10% or 0.1%. */
bool cli_as_percent(const cli_option *option, const char *text, void *field) {
    static const unit units[] = {{"%", 0.01}, {NULL, 0}};
    (void)option;
    return parse_quantity(text, units, field) || cli_fail("a percentage such as 10%%");
}

enum { HELP_COLUMN = 30, HELP_WIDTH = 100 };

static void print_option(const cli_option *option) {
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    column += printf("--%s", option->name);
    if (option->value) column += printf(" %s", option->value);
    bool starts_line = true;
    for (const char *word = option->help; *word; word += strspn(word, " ")) {
        int length = (int)strcspn(word, " ");
        if (starts_line ? column >= HELP_COLUMN - 1 : column + 1 + length > HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column +=
            printf("%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", length, word);
        starts_line = false;
        word += length;
    }
    putchar('\n');
}

static void print_help(const cli_help *help, const cli_group *groups) {
    printf("Usage: %s\n\n%s\n", help->usage, help->about);
    for (; groups->title; groups++) {
        printf("\n%s:\n", groups->title);
        for (const cli_option *option = groups->options; option->name; option++)
            print_option(option);
    }
    printf("\nExamples:\n%s", help->examples);
}

/* `word` is --name, --name=value, -l or -lvalue. */
static bool spells(const char *word, const cli_option *option, const char **attached) {
    if (word[1] != '-') {
        *attached = word[2] ? word + 2 : NULL;
        return word[1] == option->letter;
    }
    size_t length = strcspn(word + 2, "=");
    *attached = word[2 + length] ? word + 3 + length : NULL;
    return strlen(option->name) == length && strncmp(option->name, word + 2, length) == 0;
}

/* Takes the option at argv[*at], and its value. */
static bool take_option(int argc, char **argv, int *at, const cli_group *groups) {
    const char *word = argv[*at], *text;
    for (; groups->title; groups++) {
        for (const cli_option *option = groups->options; option->name; option++) {
            if (!spells(word, option, &text)) continue;
            if (text && !option->value) return cli_fail("--%s takes no value", option->name);
            if (!text && option->value) {
                if (*at + 1 == argc) return cli_fail("--%s needs %s", option->name, option->value);
                text = argv[++*at];
            }
            return option->parse(option, text, (char *)groups->values + option->offset) ||
                   cli_fail("--%s expects %s, not '%s'", option->name, cli_error(), text);
        }
    }
    return cli_fail("unknown option '%s'; --help lists the options", word);
}

bool cli_parse(int argc, char **argv, const cli_help *help, const cli_group *groups,
               cli_list *operands) {
    *operands = (cli_list){(const char **)argv + 1, 0};
    bool options_ended = false;
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        if (options_ended || word[0] != '-' || !word[1]) {
            operands->at[operands->count++] = word;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(help, groups);
            exit(cli_finish(CLI_SUCCESS));
        } else if (!take_option(argc, argv, &i, groups)) {
            return false;
        }
    }
    return true;
}
