#include "cli/harness/render.h"

#include "cli/harness/report.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

/* A cell shows the member of its row at the column's path. */
typedef cli_text cell_fn(const json_t *member, const json_t *row);

static cli_text as_text(const json_t *member, const json_t *row) {
    (void)row;
    return cli_printable(json_is_string(member) ? json_string_value(member) : "");
}

static cli_text as_count(const json_t *member, const json_t *row) {
    (void)row;
    return cli_print("%.0f", json_number_value(member));
}

static cli_text as_seconds(const json_t *member, const json_t *row) {
    (void)row;
    return cli_seconds(json_number_value(member));
}

static cli_text as_bytes(const json_t *member, const json_t *row) {
    (void)row;
    return cli_bytes(json_number_value(member));
}

static cli_text as_interval(const json_t *member, const json_t *row) {
    (void)row;
    return cli_print("%s - %s", cli_seconds(report_number(member, "low")).text,
                     cli_seconds(report_number(member, "high")).text);
}

static cli_text as_ratio(const json_t *member, const json_t *row) {
    (void)row;
    return cli_print("%.2fx (%.2f - %.2f)", report_number(member, "value"),
                     report_number(member, "low"), report_number(member, "high"));
}

static cli_text as_rate(const json_t *member, const json_t *row) {
    double amount = report_number(member, "amount"), seconds = report_number(row, "seconds.value");
    const char *unit = report_text(member, "unit");
    if (amount <= 0 || seconds <= 0) return (cli_text){""};
    if (strcmp(unit, "B") == 0 || strcmp(unit, "FLOP") == 0)
        return cli_print("%.1f G%s/s", amount / seconds * 1e-9, unit);
    return cli_print("%s/%s", cli_seconds(seconds / amount).text, cli_printable(unit).text);
}

/* A column that no row fills is left out. */
static const struct {
    const char *title, *path;
    cell_fn *show;
} columns[] = {
    {"name", "name", as_text},
    {"load", "load_seconds", as_seconds},
    {"first run", "first_run_seconds", as_seconds},
    {"median", "seconds.value", as_seconds},
    {"95% interval", "seconds", as_interval},
    {"rate", "work", as_rate},
    {"peak memory", "peak_memory_bytes", as_bytes},
    {"kernels", "plan.kernels", as_count},
    {"limit", "limit.name", as_text},
    {"its median", "limit.seconds.value", as_seconds},
    {"time / limit", "limit.ratio", as_ratio},
    {"time / before", "comparison.ratio", as_ratio},
    {"verdict", "comparison.verdict", as_text},
};
enum { COLUMNS = CLI_COUNT(columns) };

typedef struct {
    FILE *out;
    bool markdown;
    int widths[COLUMNS]; /* 0 for a column that is left out. */
} report_page;

static cli_text escaped(const report_page *p, const char *text) {
    cli_text plain = cli_printable(text), result = {""};
    if (!p->markdown) return plain;
    char *out = result.text, *last = result.text + sizeof result.text - 3;
    for (const char *c = plain.text; *c && out <= last; c++) {
        if (strchr("\\`*_[]<>|&~#@$!", *c)) *out++ = '\\';
        *out++ = *c;
    }
    return result;
}

static cli_text cell(const report_page *p, size_t column, const json_t *row) {
    const json_t *member = report_at(row, columns[column].path);
    /* What an edit has left in place of a figure must not read as 0. */
    bool shows =
        columns[column].show == as_text || json_is_number(member) || json_is_object(member);
    return shows ? escaped(p, columns[column].show(member, row).text) : (cli_text){""};
}

static int characters(const char *text) {
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static void fit_columns(report_page *p, const json_t *rows) {
    for (size_t column = 0; column < COLUMNS; column++) {
        int *width = &p->widths[column], title = characters(columns[column].title);
        for (size_t i = 0; i < json_array_size(rows); i++) {
            int needed = characters(cell(p, column, json_array_get(rows, i)).text);
            if (needed > *width) *width = needed;
        }
        if (*width && *width < title) *width = title;
    }
}

/* A NULL row is the heading. */
static void print_line(const report_page *p, const json_t *row) {
    int pending = 0; /* Spaces, which are printed only if something follows them. */
    for (size_t column = 0; column < COLUMNS; column++) {
        if (!p->widths[column]) continue;
        cli_text text = row ? cell(p, column, row) : cli_print("%s", columns[column].title);
        if (p->markdown) {
            fprintf(p->out, "| %s ", text.text);
            continue;
        }
        int slack = p->widths[column] - characters(text.text);
        int before = columns[column].show == as_text ? 0 : slack;
        pending += before;
        if (*text.text) {
            fprintf(p->out, "%*s%s", pending, "", text.text);
            pending = 0;
        }
        pending += slack - before + 2;
    }
    fputs(p->markdown ? "|\n" : "\n", p->out);
}

static void print_table(report_page *p, const json_t *rows) {
    fit_columns(p, rows);
    print_line(p, NULL);
    if (p->markdown) {
        for (size_t column = 0; column < COLUMNS; column++)
            if (p->widths[column])
                fputs(columns[column].show == as_text ? "| --- " : "| ---: ", p->out);
        fputs("|\n", p->out);
    }
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_line(p, json_array_get(rows, i));
}

static void print_heading(const report_page *p, const char *text) {
    fprintf(p->out, p->markdown ? "\n**%s**\n\n" : "\n%s\n", escaped(p, text).text);
}

static void print_item(const report_page *p, const char *text) {
    fprintf(p->out, p->markdown ? "- %s\n" : "  %s\n", escaped(p, text).text);
}

static void print_notes(const report_page *p, const json_t *row) {
    const json_t *notes = report_at(row, "comparison.notes");
    if (!json_array_size(notes)) return;
    const char *verdict = report_text(row, "comparison.verdict");
    print_heading(p, cli_print("%s: %s", report_text(row, "name"), verdict).text);
    for (size_t i = 0; i < json_array_size(notes); i++)
        print_item(p, as_text(json_array_get(notes, i), row).text);
}

static void print_slowest_kernels(const report_page *p, const json_t *row) {
    const json_t *kernels = report_at(row, "slowest_kernels");
    if (!json_array_size(kernels)) return;
    print_heading(p, cli_print("%s: slowest kernels", report_text(row, "name")).text);
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        cli_text time = cli_seconds(report_number(kernel, "seconds"));
        int width = p->markdown ? 0 : 8;
        double percent = report_number(kernel, "share") * 100;
        cli_text line = cli_print("%*s %*.1f%%  %s (%s)", width, time.text, width * 2 / 3, percent,
                                  report_text(kernel, "name"), report_text(kernel, "kind"));
        print_item(p, line.text);
    }
}

static cli_text conditions(const json_t *report) {
    const json_t *settings = report_at(report, "settings");
    return cli_print("castfuse %s (%s) on %s: threads %.0f, %s, %s, fusion %s, precision %s",
                     report_text(report, "build.version"), report_text(report, "build.type"),
                     report_text(report, "cpu"), report_number(settings, "threads"),
                     report_text(settings, "isa"), report_text(settings, "executor"),
                     report_text(settings, "fusion"), report_text(settings, "precision"));
}

char *render_report(const json_t *report, bool markdown) {
    char *text = NULL;
    size_t size = 0;
    report_page p = {cli_need(open_memstream(&text, &size)), markdown, {0}};
    const json_t *rows = report_at(report, "rows");
    fprintf(p.out, "%s\n\n", escaped(&p, conditions(report).text).text);
    print_table(&p, rows);
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_notes(&p, json_array_get(rows, i));
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_slowest_kernels(&p, json_array_get(rows, i));
    const char *summary = report_text(report, "comparison.summary");
    if (*summary) fprintf(p.out, "\n%s\n", escaped(&p, summary).text);
    return cli_need(fclose(p.out) == 0 ? text : NULL);
}
