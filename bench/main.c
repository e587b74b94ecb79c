/* The project's benchmark suite. */
#include "bench/run.h"
#include "bench/suite.h"

#include <errno.h>
#include <regex.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    bench_arguments given;
    cf_bench *report;
    bench_file *files;
    regex_t *filters;
    size_t matches;
} suite;

void bench_stop(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("castfuse-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    exit(BENCH_BAD_INPUT);
}

static void check(cf_status status) {
    if (status != CF_OK) bench_stop("%s", cf_last_error());
}

void bench_register(bench_file *file) {
    bench_file **link = &suite.files;
    while (*link && strcmp((*link)->name, file->name) < 0)
        link = &(*link)->next;
    file->next = *link;
    *link = file;
}

cf_bench *bench_report(void) { return suite.report; }
cf_device *bench_device(void) { return suite.given.device; }
bool bench_is_plan_only(void) { return suite.given.asked.plan_only; }

bool bench_selects(const char *name) {
    bool matches = suite.given.filter_count == 0;
    for (int i = 0; i < suite.given.filter_count; i++)
        matches |= regexec(&suite.filters[i], name, 0, NULL, 0) == 0;
    suite.matches += matches;
    if (matches && suite.given.list) puts(name);
    return matches && !suite.given.list;
}

static void run_files(void) {
    suite.filters = calloc((size_t)suite.given.filter_count + 1, sizeof *suite.filters);
    if (!suite.filters) bench_stop("out of memory");
    for (int i = 0; i < suite.given.filter_count; i++)
        if (regcomp(&suite.filters[i], suite.given.filters[i], REG_EXTENDED | REG_NOSUB) != 0)
            bench_stop("'%s' is not a regular expression", suite.given.filters[i]);
    for (const bench_file *file = suite.files; file; file = file->next)
        file->add_rows();
    if (!suite.matches) bench_stop("no row matches; --list shows their names");
}

static void show_progress(void *context, const char *name, double share) {
    (void)context;
    fputs("\r\033[K", stderr);
    if (share < 1) fprintf(stderr, "%3.0f%% %.70s", share * 100, name);
}

static void spare(const char *baseline) {
    const char *output = suite.given.output_path;
    struct stat a, b;
    if (!output || !baseline) return;
    if (strcmp(output, baseline) == 0 || (stat(output, &a) == 0 && stat(baseline, &b) == 0 &&
                                          a.st_dev == b.st_dev && a.st_ino == b.st_ino))
        bench_stop("--output would overwrite the baseline %s", baseline);
}

static void write_report(void) {
    const char *path = suite.given.output_path;
    char *text;
    check(cf_bench_render(suite.report, suite.given.format, &text));
    FILE *out = path && strcmp(path, "-") != 0 ? fopen(path, "we") : stdout;
    if (!out || fputs(text, out) < 0 || fclose(out) != 0)
        bench_stop("cannot write %s: %s", path ? path : "the report", strerror(errno));
    cf_free(text);
}

int main(int argc, char **argv) {
    suite.given = bench_parse(argc, argv);
    cf_bench_options *asked = &suite.given.asked;
    if (isatty(STDERR_FILENO)) asked->progress = show_progress;
    spare(asked->baseline_path);
    spare(asked->save_path);
    spare(asked->from_path);
    check(cf_bench_new(asked, &suite.report));
    if (!asked->from_path) run_files();
    if (suite.given.list) return 0;
    bool passed;
    const char *warnings;
    check(cf_bench_judge(suite.report, &passed));
    write_report();
    check(cf_bench_save(suite.report, &warnings));
    fputs(warnings, stderr);
    cf_bench_free(suite.report);
    return passed ? 0 : BENCH_FAILED;
}
