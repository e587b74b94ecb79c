#include "gate/render.h"

#include "dump/writer.h"
#include "gate/line.h"
#include "gate/report.h"

#include <string.h>

/* A cell shows the member of its row at the column's path. */
typedef cf_line cell_fn(const json_t *member, const json_t *row);

static cf_line as_text(const json_t *member, const json_t *row) {
    (void)row;
    return cf_line_plain(json_is_string(member) ? json_string_value(member) : "");
}

static cf_line as_count(const json_t *member, const json_t *row) {
    (void)row;
    return cf_line_of("%.0f", json_number_value(member));
}

static cf_line as_seconds(const json_t *member, const json_t *row) {
    (void)row;
    return cf_line_seconds(json_number_value(member));
}

static cf_line as_bytes(const json_t *member, const json_t *row) {
    (void)row;
    return cf_line_bytes(json_number_value(member));
}

static cf_line as_interval(const json_t *member, const json_t *row) {
    (void)row;
    return cf_line_of("%s - %s", cf_line_seconds(cf_tree_number(member, "low")).text,
                      cf_line_seconds(cf_tree_number(member, "high")).text);
}

static cf_line as_ratio(const json_t *member, const json_t *row) {
    (void)row;
    return cf_line_of("%.2fx (%.2f - %.2f)", cf_tree_number(member, "value"),
                      cf_tree_number(member, "low"), cf_tree_number(member, "high"));
}

static cf_line as_rate(const json_t *member, const json_t *row) {
    double amount = cf_tree_number(member, "amount"),
           seconds = cf_tree_number(row, "seconds.value");
    const char *unit = cf_tree_text(member, "unit");
    if (amount <= 0 || seconds <= 0) return (cf_line){""};
    if (strcmp(unit, "B") == 0 || strcmp(unit, "FLOP") == 0)
        return cf_line_of("%.1f G%s/s", amount / seconds * 1e-9, unit);
    return cf_line_of("%s/%s", cf_line_seconds(seconds / amount).text, cf_line_plain(unit).text);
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
enum { COLUMNS = CF_COUNT(columns), SHOWN_OUTPUTS = 8 };

typedef struct {
    cf_writer *out;
    bool markdown;
    int widths[COLUMNS]; /* 0 for a column that is left out. */
} report_page;

static cf_line escaped(const report_page *p, const char *text) {
    cf_line plain = cf_line_plain(text), result = {""};
    if (!p->markdown) return plain;
    char *out = result.text, *last = result.text + sizeof result.text - 3;
    for (const char *c = plain.text; *c && out <= last; c++) {
        if (strchr("\\`*_[]<>|&~#@$!", *c)) *out++ = '\\';
        *out++ = *c;
    }
    return result;
}

static cf_line cell(const report_page *p, size_t column, const json_t *row) {
    const json_t *member = cf_tree_at(row, columns[column].path);
    /* What an edit has left in place of a figure must not read as 0. */
    bool shows =
        columns[column].show == as_text || json_is_number(member) || json_is_object(member);
    return shows ? escaped(p, columns[column].show(member, row).text) : (cf_line){""};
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
        cf_line text = row ? cell(p, column, row) : cf_line_of("%s", columns[column].title);
        if (p->markdown) {
            cf_write(p->out, "| %s ", text.text);
            continue;
        }
        int slack = p->widths[column] - characters(text.text);
        int before = columns[column].show == as_text ? 0 : slack;
        pending += before;
        if (*text.text) {
            cf_write(p->out, "%*s%s", pending, "", text.text);
            pending = 0;
        }
        pending += slack - before + 2;
    }
    cf_write(p->out, "%s", p->markdown ? "|\n" : "\n");
}

static void print_table(report_page *p, const json_t *rows) {
    fit_columns(p, rows);
    print_line(p, NULL);
    if (p->markdown) {
        for (size_t column = 0; column < COLUMNS; column++)
            if (p->widths[column])
                cf_write(p->out, "%s", columns[column].show == as_text ? "| --- " : "| ---: ");
        cf_write(p->out, "|\n");
    }
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_line(p, json_array_get(rows, i));
}

static void print_heading(const report_page *p, const char *text) {
    cf_write(p->out, p->markdown ? "\n**%s**\n\n" : "\n%s\n", escaped(p, text).text);
}

static void print_item(const report_page *p, const char *text) {
    cf_write(p->out, p->markdown ? "- %s\n" : "  %s\n", escaped(p, text).text);
}

static void print_notes(const report_page *p, const json_t *row) {
    const json_t *notes = cf_tree_at(row, "comparison.notes");
    if (!json_array_size(notes)) return;
    const char *verdict = cf_tree_text(row, "comparison.verdict");
    print_heading(p, cf_line_of("%s: %s", cf_tree_text(row, "name"), verdict).text);
    for (size_t i = 0; i < json_array_size(notes); i++)
        print_item(p, as_text(json_array_get(notes, i), row).text);
}

static cf_line percentiles_of(const json_t *tree) {
    return cf_line_of("p50 %s, p90 %s, p99 %s (%.0f samples)",
                      cf_line_seconds(cf_tree_number(tree, "percentiles.p50")).text,
                      cf_line_seconds(cf_tree_number(tree, "percentiles.p90")).text,
                      cf_line_seconds(cf_tree_number(tree, "percentiles.p99")).text,
                      cf_tree_number(tree, "percentiles.samples"));
}

static cf_line difference_of(const json_t *output) {
    cf_line line = cf_line_of("output %s: ", cf_tree_text(output, "name"));
    double not_finite = cf_tree_number(output, "not_finite");
    if (cf_tree_at(output, "not_compared"))
        cf_line_add(&line, "not compared, as %s", cf_tree_text(output, "not_compared"));
    else if (cf_tree_number(output, "differing") == 0)
        cf_line_add(&line, "the same values");
    else
        cf_line_add(&line, "relative error %.3g, largest difference %.3g, cosine %.6f",
                    cf_tree_number(output, "relative_error"),
                    cf_tree_number(output, "largest_difference"), cf_tree_number(output, "cosine"));
    if (not_finite > 0) cf_line_add(&line, "; %.0f more differ by an infinity or NaN", not_finite);
    return line;
}

static void print_outputs(const report_page *p, const json_t *row) {
    const json_t *outputs = cf_tree_at(row, "outputs");
    size_t count = json_array_size(outputs);
    for (size_t i = 0; i < count && i < SHOWN_OUTPUTS; i++)
        print_item(p, difference_of(json_array_get(outputs, i)).text);
    if (count > SHOWN_OUTPUTS)
        print_item(p, cf_line_of("the JSON has %zu more outputs", count - SHOWN_OUTPUTS).text);
    if (json_is_false(cf_tree_at(row, "same_inputs")))
        print_item(p, "the two had different inputs, so their outputs need not agree");
}

/* A row without shapes is a bare call, one of a long table as a rule, and gets no paragraph. */
static void print_calls(const report_page *p, const json_t *row) {
    const json_t *streams = cf_tree_at(row, "streams");
    const char *inputs = cf_tree_text(row, "inputs");
    if (!streams && !cf_tree_at(row, "inputs")) return;
    print_heading(p, cf_tree_text(row, "name"));
    if (cf_tree_at(row, "inputs"))
        print_item(p, cf_line_of("inputs: %s", *inputs ? inputs : "none").text);
    if (cf_tree_at(row, "percentiles"))
        print_item(p, cf_line_of("a call: %s", percentiles_of(row).text).text);
    if (streams)
        print_item(p, cf_line_of("streams %.0f: %.1f calls/s, %s", cf_tree_number(streams, "count"),
                                 cf_tree_number(streams, "calls_per_second"),
                                 percentiles_of(streams).text)
                          .text);
    print_outputs(p, row);
}

static void print_slowest_kernels(const report_page *p, const json_t *row) {
    const json_t *kernels = cf_tree_at(row, "slowest_kernels");
    if (!json_array_size(kernels)) return;
    print_heading(p, cf_line_of("%s: slowest kernels", cf_tree_text(row, "name")).text);
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        cf_line time = cf_line_seconds(cf_tree_number(kernel, "seconds"));
        int width = p->markdown ? 0 : 8;
        double percent = cf_tree_number(kernel, "share") * 100;
        cf_line line = cf_line_of("%*s %*.1f%%  %s (%s)", width, time.text, width * 2 / 3, percent,
                                  cf_tree_text(kernel, "name"), cf_tree_text(kernel, "kind"));
        print_item(p, line.text);
    }
}

static cf_line conditions(const json_t *report) {
    const json_t *settings = cf_tree_at(report, "settings");
    return cf_line_of("castfuse %s (%s) on %s: threads %.0f, %s, %s, fusion %s, precision %s",
                      cf_tree_text(report, "build.version"), cf_tree_text(report, "build.type"),
                      cf_tree_text(report, "cpu"), cf_tree_number(settings, "threads"),
                      cf_tree_text(settings, "isa"), cf_tree_text(settings, "executor"),
                      cf_tree_text(settings, "fusion"), cf_tree_text(settings, "precision"));
}

char *cf_render_table(const json_t *report, bool markdown) {
    cf_writer out = {0};
    report_page p = {&out, markdown, {0}};
    const json_t *rows = cf_tree_at(report, "rows");
    cf_write(p.out, "%s\n\n", escaped(&p, conditions(report).text).text);
    print_table(&p, rows);
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_calls(&p, json_array_get(rows, i));
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_notes(&p, json_array_get(rows, i));
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_slowest_kernels(&p, json_array_get(rows, i));
    const char *summary = cf_tree_text(report, "comparison.summary");
    if (*summary) cf_write(p.out, "\n%s\n", escaped(&p, summary).text);
    return cf_writer_finish(&out);
}

static int write_piece(const char *piece, size_t size, void *out) {
    cf_write_bytes(out, piece, size);
    return 0;
}

static void put_json(cf_writer *out, const char *before, const json_t *value) {
    cf_write(out, "%s", before);
    if (json_dump_callback(value, write_piece, out, JSON_REAL_PRECISION(6)) != 0)
        out->failed = true;
}

char *cf_render_rows(const json_t *report) {
    cf_writer out = {0};
    json_t *head = json_copy((json_t *)report), *rows = cf_tree_at(report, "rows");
    out.failed = json_object_size(head) != json_object_size(report);
    json_object_del(head, "rows");
    put_json(&out, "", head);
    json_decref(head);
    if (!out.failed) out.size--; /* Over the closing brace. */
    cf_write(&out, ", \"rows\": [");
    for (size_t i = 0; i < json_array_size(rows); i++)
        put_json(&out, i ? ",\n" : "\n", json_array_get(rows, i));
    cf_write(&out, "\n]}\n");
    return cf_writer_finish(&out);
}
