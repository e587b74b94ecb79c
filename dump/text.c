/* The text format. It holds no position, address or thread count, so two dumps diff cleanly. */
#include "core/integers.h"
#include "dump/report.h"

#include <string.h>

#define BOLD "1"
#define FAINT "2"
#define RED "31"
#define GREEN "32"
#define YELLOW "33"
#define CYAN "36"

typedef struct {
    const json_t *report;
    cf_writer *out;
    bool color;
} page;

/* NULL goes back to plain. */
static void style(const page *p, const char *code) {
    if (p->color) cf_write(p->out, "\033[%sm", code ? code : "0");
}

static void styled(const page *p, const char *code, const char *text) {
    style(p, code);
    cf_write_plain(p->out, text);
    style(p, NULL);
}

static void field(const page *p, const char *before, const json_t *entry, const char *key) {
    cf_write(p->out, "%s", before);
    cf_write_plain(p->out, cf_member_text(entry, key));
}

static void print_costs(const page *p, const char *title, const json_t *costs) {
    double kernels = cf_member_number(costs, "kernels");
    cf_write(p->out, "%-9s%.0f kernel%s, ", title, kernels, kernels == 1 ? "" : "s");
    cf_write_size(p->out, cf_member_number(costs, "bytes_moved"));
    cf_write(p->out, " moved, ");
    cf_write_size(p->out, cf_member_number(costs, "peak_memory_bytes"));
    cf_write(p->out, " at the peak");
    if (json_object_get(costs, "seconds")) {
        cf_write(p->out, ", ");
        cf_write_time(p->out, cf_member_number(costs, "seconds"));
    }
    cf_write(p->out, "\n");
}

static void print_summary(const page *p) {
    const json_t *settings = json_object_get(p->report, "settings");
    const json_t *summary = json_object_get(p->report, "summary");
    if (json_object_get(p->report, "title")) {
        styled(p, BOLD, cf_member_text(p->report, "title"));
        cf_write(p->out, "\n");
    }
    cf_write(p->out, "settings fusion %s, precision %s, executor %s, %s\n",
             cf_member_text(settings, "fusion"), cf_member_text(settings, "precision"),
             cf_member_text(settings, "executor"), cf_member_text(settings, "isa"));
    cf_write(p->out, "ops      %.0f\ncasts    %.0f: %.0f eliminated, %.0f fused, %.0f standalone\n",
             cf_member_number(summary, "ops"), cf_member_number(summary, "casts"),
             cf_member_number(summary, "casts_eliminated"),
             cf_member_number(summary, "casts_fused"),
             cf_member_number(summary, "casts_standalone"));
    print_costs(p, "planned", summary);
    print_costs(p, "unfused", json_object_get(p->report, "unfused"));
    static const char *const remarks[][2] = {{"note", "note     "}, {"node", "around   "}};
    for (size_t i = 0; i < CF_COUNT(remarks); i++) {
        if (!json_object_get(p->report, remarks[i][0])) continue;
        field(p, remarks[i][1], p->report, remarks[i][0]);
        cf_write(p->out, "\n");
    }
}

static void print_cast(const page *p, const json_t *cast) {
    const char *fate = cf_member_text(cast, "fate");
    const char *from = cf_member_text(cast, "from"), *to = cf_member_text(cast, "to");
    const char *runs_from = cf_member_text(cast, "runs_from"),
               *runs_to = cf_member_text(cast, "runs_to");
    field(p, "  ", cast, "name");
    cf_write(p->out, ": %s -> %s, ", from, to);
    styled(p,
           strcmp(fate, "eliminated") == 0 ? GREEN
           : strcmp(fate, "fused") == 0    ? CYAN
                                           : RED,
           fate);
    if (*runs_to && (strcmp(runs_from, from) != 0 || strcmp(runs_to, to) != 0))
        cf_write(p->out, " as %s -> %s", runs_from, runs_to);
    if (*runs_to) {
        cf_write(p->out, ", costs ");
        cf_write_size(p->out, cf_member_number(cast, "bytes"));
    }
    field(p, "\n      ", cast, "why");
    cf_write(p->out, "\n");
}

static void print_typed_name(const page *p, const char *before, const json_t *node) {
    field(p, before, node, "name");
    cf_write(p->out, ": ");
    style(p, YELLOW);
    cf_write_type(p->out, node);
    style(p, NULL);
}

static void print_definition(const page *p, const char *indent, const json_t *node) {
    const json_t *operands = json_object_get(node, "operands");
    print_typed_name(p, indent, node);
    field(p, " = ", node, "op");
    for (size_t i = 0; i < json_array_size(operands); i++) {
        cf_write(p->out, i ? ", " : "(");
        cf_write_plain(p->out, json_string_value(json_array_get(operands, i)));
    }
    if (json_array_size(operands)) cf_write(p->out, ")");
    if (json_object_get(node, "detail")) field(p, " ", node, "detail");
}

static void print_remark(const page *p, const char *lead, const json_t *reason) {
    if (reason) {
        style(p, FAINT);
        field(p, lead, reason, "why");
        style(p, NULL);
    }
    cf_write(p->out, "\n");
}

static void print_listing(const page *p, const char *listing) {
    while (*listing) {
        int length = (int)strcspn(listing, "\n");
        cf_write(p->out, "        %.*s\n", length, listing);
        listing += length + (listing[length] != '\0');
    }
}

static void print_loop(const page *p, const json_t *loop) {
    const char *ir = cf_member_text(loop, "ir"), *assembly = cf_member_text(loop, "assembly");
    const char *fallback = cf_member_text(loop, "fallback");
    if (!*ir && !*assembly && !*fallback) return;
    cf_write(p->out, "    loop %s, %s%s%s\n", cf_member_text(loop, "runs"),
             cf_member_text(loop, "executor"), *fallback ? ", not compiled: " : "", fallback);
    print_listing(p, ir);
    if (*ir && *assembly) cf_write(p->out, "      compiled to\n");
    print_listing(p, assembly);
}

static void print_speed(const page *p, const json_t *kernel) {
    double seconds = cf_member_number(kernel, "seconds");
    double total = cf_member_number(json_object_get(p->report, "summary"), "seconds");
    cf_write(p->out, "    takes ");
    cf_write_time(p->out, seconds);
    cf_write(p->out, ", ");
    cf_write_figure(p->out, total > 0 ? 100 * seconds / total : 0, "% of all, at ");
    if (json_object_get(kernel, "gflop_per_second"))
        cf_write_figure(p->out, cf_member_number(kernel, "gflop_per_second"), " GFLOP/s and ");
    cf_write_figure(p->out, cf_member_number(kernel, "gb_per_second"), " GB/s\n");
}

/* The planned node at a position in one of a kernel's lists. NULL past the end. */
static const json_t *member(const page *p, const json_t *kernel, const char *list, size_t index) {
    return cf_report_find(p->report, "planned",
                          json_array_get(json_object_get(kernel, list), index));
}

static void print_kernel(const page *p, const json_t *kernel) {
    const json_t *node, *loops = json_object_get(kernel, "loops");
    cf_write(p->out, "  kernel ");
    styled(p, BOLD, cf_member_text(kernel, "name"));
    cf_write(p->out, ": %s, %s, moves ", cf_member_text(kernel, "kind"),
             cf_member_text(kernel, "executor"));
    cf_write_size(p->out, cf_member_number(kernel, "bytes"));
    cf_write(p->out, "\n");
    if (json_object_get(kernel, "seconds")) print_speed(p, kernel);
    for (size_t i = 0; (node = member(p, kernel, "reads", i)); i++) {
        if (json_object_get(node, "value")) continue;
        print_typed_name(p, "    reads ", node);
        cf_write(p->out, "\n");
    }
    for (size_t i = 0; (node = member(p, kernel, "nodes", i)); i++) {
        bool is_root = json_equal(json_object_get(node, "id"), json_object_get(kernel, "root"));
        print_definition(p, "      ", node);
        print_remark(p, "  -- stored: ", is_root ? NULL : json_object_get(node, "stored"));
    }
    cf_write(p->out, "    ");
    styled(p, CYAN, "ends");
    field(p, ": ", kernel, "why");
    cf_write(p->out, "\n");
    for (size_t i = 0; i < json_array_size(loops); i++)
        print_loop(p, json_array_get(loops, i));
}

static void print_dropped_rounding(const page *p, const json_t *id) {
    print_typed_name(p, "  ", cf_report_find(p->report, "recorded", id));
    cf_write(p->out, " is carried as f32\n");
}

/* A scalar is shown where it is used. */
static void print_recorded(const page *p, const json_t *node) {
    if (json_object_get(node, "value")) return;
    print_definition(p, "  ", node);
    const json_t *floats = json_object_get(node, "in_floats");
    print_remark(p, floats ? "  -- in floats: " : "  -- gone: ",
                 floats ? floats : json_object_get(node, "removed"));
}

static void print_output(const page *p, const json_t *output) {
    field(p, "  ", output, "name");
    cf_write(p->out, "\n");
}

static void print_sections(page p);

static void print_body(const page *p, const json_t *kernel) {
    const json_t *body = json_object_get(kernel, "body");
    if (!body) return;
    style(p, BOLD);
    field(p, "\nThe body of ", kernel, "name");
    style(p, NULL);
    cf_write(p->out, ", for %s%" JSON_INTEGER_FORMAT " iterations\n",
             json_is_true(json_object_get(kernel, "conditional")) ? "at most " : "",
             json_integer_value(json_object_get(kernel, "iterations")));
    print_sections((page){body, p->out, p->color});
}

static void print_sections(page p) {
    static const struct {
        const char *key, *title;
        void (*print)(const page *, const json_t *);
    } sections[] = {
        {"casts", "Casts", print_cast},
        {"dropped_roundings", "Roundings that wide precision dropped", print_dropped_rounding},
        {"kernels", "As planned", print_kernel},
        {"recorded", "As recorded", print_recorded},
        {"outputs", "Outputs", print_output},
    };
    for (size_t s = 0; s < CF_COUNT(sections); s++) {
        const json_t *entries = json_object_get(p.report, sections[s].key);
        if (!json_array_size(entries)) continue;
        cf_write(p.out, "\n");
        styled(&p, BOLD, sections[s].title);
        cf_write(p.out, "\n");
        for (size_t i = 0; i < json_array_size(entries); i++)
            sections[s].print(&p, json_array_get(entries, i));
    }
    const json_t *kernels = json_object_get(p.report, "kernels");
    for (size_t i = 0; i < json_array_size(kernels); i++)
        print_body(&p, json_array_get(kernels, i));
}

cf_status cf_render_text(const json_t *report, const cf_dump_options *options, cf_writer *out) {
    const page p = {report, out, options->color};
    print_summary(&p);
    print_sections(p);
    return CF_OK;
}
