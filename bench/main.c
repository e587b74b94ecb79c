/* The project's benchmark suite. */
#include "bench/run.h"
#include "bench/suite.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct suite {
    harness harness;
    bench_file *files;
    regex_t *filters;
    size_t filter_count, matches;
    bool list;
} suite;

static const cli_help help = {
    "castfuse-bench [FILTER...] [OPTIONS]",
    "Runs the rows whose names match any FILTER, a regular expression, or else all of them.\n"
    "Each row is timed alternately with its limit.",
    "  castfuse-bench --list\n"
    "  castfuse-bench '^casts/f16-' reductions --time 100ms\n"
    "  castfuse-bench --plan-only --baseline bench/plans.json\n"};

static const cli_option options[] = {
    {"list", 'l', NULL, cli_as_flag, offsetof(struct suite, list),
     "Print the names of the rows, and run nothing."},
    {0},
};

void bench_register(bench_file *file) {
    bench_file **link = &suite.files;
    while (*link && strcmp((*link)->name, file->name) < 0)
        link = &(*link)->next;
    file->next = *link;
    *link = file;
}

harness *bench_harness(void) { return &suite.harness; }

bool bench_selects(const char *name) {
    bool matches = suite.filter_count == 0;
    for (size_t i = 0; i < suite.filter_count; i++)
        matches |= regexec(&suite.filters[i], name, 0, NULL, 0) == 0;
    suite.matches += matches;
    if (matches && suite.list) puts(name);
    return matches && !suite.list;
}

static bool compile_filters(cli_list patterns) {
    suite.filters = cli_alloc(patterns.count, sizeof *suite.filters);
    for (; suite.filter_count < patterns.count; suite.filter_count++) {
        const char *pattern = patterns.at[suite.filter_count];
        if (regcomp(&suite.filters[suite.filter_count], pattern, REG_EXTENDED | REG_NOSUB) != 0)
            return cli_fail("'%s' is not a regular expression", pattern);
    }
    return true;
}

static bool run_files(void) {
    for (const bench_file *file = suite.files; file; file = file->next)
        file->add_rows();
    return suite.matches > 0 || cli_fail("no row matches; --list shows their names");
}

int main(int argc, char **argv) {
    cli_start();
    harness *h = &suite.harness;
    const cli_group groups[] = {
        {"Rows", options, &suite}, harness_group(h, 0.2), cli_device_group(&h->device_flags), {0}};
    cli_list patterns;
    bool ok = cli_parse(argc, argv, &help, groups, &patterns) && compile_filters(patterns) &&
              harness_open(h) && (h->from_path || run_files());
    return cli_finish(ok && suite.list ? CLI_SUCCESS : harness_close(h, ok));
}
