/* The DOT format: the graph as recorded, beside the graph as planned with a cluster a kernel. */
#include "core/error.h"
#include "core/integers.h"
#include "core/memory.h"
#include "dump/picture.h"

#include <string.h>

enum { LONGEST_NAME = 64, LINE_WIDTH = 36 };

#define FAINT "<font point-size=\"10\" color=\"#4b5563\">"
#define BREAK "<br align=\"left\"/>"

static const struct {
    const char *name, *attributes;
    bool is_fate;
} tones[] = {
    {"leaf", "fillcolor=\"#e5e7eb\"", false},
    {"gone", "style=\"rounded,filled,dashed\"", false},
    {"eliminated", "style=\"rounded,filled,dashed\" fillcolor=\"#dcfce7\" color=\"#15803d\"", true},
    {"fused", "fillcolor=\"#fef3c7\" color=\"#b45309\"", true},
    {"standalone", "fillcolor=\"#fee2e2\" color=\"#b91c1c\"", true},
};

static const char *const kernel_colors[][2] = {
    {"#dbeafe", "#3b82f6"}, {"#ede9fe", "#8b5cf6"}, {"#ccfbf1", "#14b8a6"},
    {"#fce7f3", "#ec4899"}, {"#ecfccb", "#65a30d"},
};

/* Graphviz expands \N and its like even in an HTML label, so a backslash is doubled. */
static void write_markup(cf_writer *out, const char *text, size_t size) {
    static const char special[] = "&<>\"\\";
    static const char *const escapes[] = {"&amp;", "&lt;", "&gt;", "&quot;", "\\\\"};
    for (size_t i = 0; i < size; i++) {
        const char *found = strchr(special, text[i]);
        if (found)
            cf_write(out, "%s", escapes[found - special]);
        else
            cf_write_bytes(out, text + i, 1);
    }
}

/* A long name keeps its end, which is where the names of a model's nodes differ. */
static void write_name(cf_writer *out, const char *name) {
    cf_writer plain = {0};
    cf_write_plain(&plain, name);
    size_t start = plain.size;
    for (int kept = 0; start > 0 && kept < LONGEST_NAME;)
        kept += (plain.text[--start] & 0xc0) != 0x80;
    if (start) cf_write(out, "...");
    if (plain.size)
        write_markup(out, plain.text + start, plain.size - start);
    else
        cf_write(out, " "); /* An empty element is a syntax error. */
    out->failed |= plain.failed;
    cf_free(plain.text);
}

/* In short lines, without the closing "(read by NAME)": an edge shows that. */
static void write_reason(cf_writer *out, const char *why, size_t column, const char *line_end) {
    while (*why && *why != '(') {
        size_t length = strcspn(why, " ");
        bool wraps = column + length > LINE_WIDTH;
        if (column) cf_write(out, "%s", wraps ? line_end : " ");
        write_markup(out, why, length);
        column = (wraps ? 0 : column) + length + 1;
        why += length + (why[length] != '\0');
    }
}

static void write_box(cf_writer *out, const json_t *report, const char *side, const json_t *box,
                      size_t position) {
    const char *tone = cf_member_text(box, "tone"), *attributes = "";
    const json_t *node = cf_report_find(report, side, cf_last_of(json_object_get(box, "nodes")));
    const json_t *removed = json_object_get(node, "removed");
    cf_write(out, "    %s%zu [label=<<b>", side, position);
    write_name(out, cf_member_text(box, "label"));
    cf_write(out, "</b><br/>" FAINT "%s = %s", cf_member_text(box, "type"),
             cf_member_text(box, "work"));
    for (size_t i = 0; i < CF_COUNT(tones); i++) {
        if (strcmp(tones[i].name, tone) != 0) continue;
        attributes = tones[i].attributes;
        if (tones[i].is_fate) cf_write(out, ", %s", tone);
    }
    if (removed && strcmp(tone, "op") != 0) {
        cf_write(out, "<br/>");
        write_reason(out, cf_member_text(removed, "why"), 0, "<br/>");
    }
    cf_write(out, "</font>> %s%s]\n", attributes,
             json_object_get(box, "output") ? " penwidth=2" : "");
}

static void open_kernel(cf_writer *out, const json_t *kernel) {
    size_t id = (size_t)cf_member_number(kernel, "id");
    const char *const *colors = kernel_colors[id % CF_COUNT(kernel_colors)];
    cf_write(out,
             "   subgraph cluster_kernel%zu {\n    style=\"rounded,filled\" labelloc=b labeljust=l",
             id);
    cf_write(out, " fillcolor=\"%s\" color=\"%s\" fontsize=11\n", colors[0], colors[1]);
    cf_write(out, "    label=<<b>%s kernel, moves ", cf_member_text(kernel, "kind"));
    cf_write_size(out, cf_member_number(kernel, "bytes"));
    if (json_object_get(kernel, "seconds")) {
        cf_write(out, " in ");
        cf_write_time(out, cf_member_number(kernel, "seconds"));
    }
    cf_write(out, "</b>" BREAK FAINT "ends:");
    write_reason(out, cf_member_text(kernel, "why"), strlen("ends: "), BREAK);
    cf_write(out, BREAK "</font>>\n");
}

/* An edge is heavy where the value goes through memory. */
static void write_edges(cf_writer *out, const char *side, const json_t *boxes) {
    for (size_t to = 0; to < json_array_size(boxes); to++) {
        const json_t *box = json_array_get(boxes, to), *sources = json_object_get(box, "from");
        for (size_t i = 0; i < json_array_size(sources); i++) {
            size_t from = (size_t)json_integer_value(json_array_get(sources, i));
            bool is_fused = json_equal(json_object_get(box, "kernel"),
                                       json_object_get(json_array_get(boxes, from), "kernel"));
            cf_write(out, "    %s%zu -> %s%zu%s\n", side, from, side, to,
                     is_fused ? " [weight=4]" : " [penwidth=2]");
        }
    }
}

static void write_side(cf_writer *out, const json_t *report, const json_t *picture,
                       const char *side, const char *costs_key) {
    const json_t *boxes = json_object_get(picture, side), *open = NULL;
    const json_t *costs = json_object_get(report, costs_key);
    double kernels = cf_member_number(costs, "kernels");
    cf_write(out, "  subgraph cluster_%s {\n    color=\"#d1d5db\" style=rounded margin=14\n", side);
    cf_write(out, "    label=<<b>As %s</b><br/>" FAINT "%.0f kernel%s, ", side, kernels,
             kernels == 1 ? "" : "s");
    cf_write_size(out, cf_member_number(costs, "bytes_moved"));
    cf_write(out, " moved</font>>\n");
    for (size_t i = 0; i <= json_array_size(boxes); i++) {
        const json_t *box = json_array_get(boxes, i);
        const json_t *kernel = cf_report_find(report, "kernels", json_object_get(box, "kernel"));
        if (open && kernel != open) cf_write(out, "   }\n");
        if (kernel && kernel != open) open_kernel(out, kernel);
        open = kernel;
        if (box) write_box(out, report, side, box, i);
    }
    write_edges(out, side, boxes);
    cf_write(out, "  }\n");
}

cf_status cf_render_dot(const json_t *report, const cf_dump_options *options, cf_writer *out) {
    (void)options;
    json_t *picture = cf_picture_new(report);
    if (!picture) return cf_fail(CF_ERR_MEMORY, "dump: out of memory");
    cf_write(out, "digraph castfuse {\n"
                  "  graph [fontname=Helvetica fontsize=14 ranksep=0.22 nodesep=0.25 newrank=true"
                  " labelloc=t pad=0.1]\n"
                  "  node [shape=box style=\"rounded,filled\" fillcolor=white color=\"#6b7280\""
                  " fontname=Helvetica fontsize=12 height=0.4 margin=\"0.14,0.05\"]\n"
                  "  edge [color=\"#8b93a1\" arrowsize=0.5]\n");
    if (*cf_member_text(report, "title")) {
        cf_write(out, "  label=<<b>");
        write_name(out, cf_member_text(report, "title"));
        cf_write(out, "</b>>\n");
    }
    write_side(out, report, picture, "recorded", "unfused");
    write_side(out, report, picture, "planned", "summary");
    cf_write(out, "}\n");
    json_decref(picture);
    return CF_OK;
}
