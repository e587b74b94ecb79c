/* A profile as one screen of text: with 10 kernels, at most 50 lines. */
#include "core/integers.h"
#include "core/memory.h"
#include "dump/profile/ranking.h"

#include <math.h>
#include <string.h>

enum { OPS_SHOWN = 5, ADVICE_SHOWN = 5, NAME_WIDTH = 52 };

typedef struct {
    const json_t *profile;
    cf_writer *out;
    bool color;
    double whole; /* What the rows add up to. */
    cf_writer cell;
} screen;

static void end_cell(screen *self, int width) {
    self->out->failed |= self->cell.failed;
    cf_write(self->out, "%*s", width, self->cell.size ? self->cell.text : "");
    self->cell.size = 0;
}

/* A long name keeps its end, which tells it from the others. */
static void write_name(screen *self, const char *name) {
    cf_write_plain(&self->cell, name);
    size_t start = self->cell.size;
    for (int characters = 0; start > 0 && characters < NAME_WIDTH;)
        characters += (self->cell.text[--start] & 0xc0) != 0x80;
    if (self->cell.size) cf_write(self->out, "%s%s", start ? "..." : "", self->cell.text + start);
    self->cell.size = 0;
}

static void write_title(screen *self, const char *title) {
    cf_write(self->out, self->color ? "\n\033[1m%s\033[0m\n" : "\n%s\n", title);
}

static void write_time(screen *self, double seconds) {
    cf_write_time(&self->cell, seconds);
    end_cell(self, 9);
    long tenths = lround(1000 * seconds / self->whole);
    cf_write(self->out, "%4ld.%ld%%", tenths / 10, tenths % 10);
}

static void write_rates(screen *self, const json_t *row) {
    const double seconds = cf_member_number(row, "seconds");
    write_time(self, seconds);
    cf_write_figure(&self->cell, cf_member_number(row, "arithmetic") / seconds * 1e-9, "");
    end_cell(self, 9);
    cf_write_figure(&self->cell, cf_member_number(row, "bytes") / seconds * 1e-9, "");
    end_cell(self, 7);
    cf_write(self->out, "%5.0f%%", 100 * cf_member_number(row, "least_seconds") / seconds);
}

static void write_count(screen *self, double count, const char *noun) {
    cf_write(self->out, "%.0f %s%s", count, noun, lround(count) == 1 ? "" : "s");
}

static void write_rest(screen *self, const json_t *list, size_t shown, const char *noun) {
    if (json_array_size(list) <= shown) return;
    double seconds = 0;
    for (size_t i = shown; i < json_array_size(list); i++)
        seconds += cf_member_number(json_array_get(list, i), "seconds");
    write_time(self, seconds);
    cf_write(self->out, "  ");
    write_count(self, (double)(json_array_size(list) - shown), noun);
    cf_write(self->out, "\n");
}

static void write_heading(screen *self) {
    const json_t *summary = json_object_get(self->profile, "summary");
    const json_t *settings = json_object_get(self->profile, "settings");
    const json_t *limits = json_object_get(self->profile, "limits");
    cf_writer *out = self->out;
    if (json_object_get(self->profile, "title")) {
        cf_write_plain(out, cf_member_text(self->profile, "title"));
        cf_write(out, "\n");
    }
    cf_write(out, "run      ");
    cf_write_time(out, cf_member_number(summary, "seconds"));
    cf_write(out, ", the median of %.0f; the first took ", cf_member_number(summary, "runs"));
    cf_write_time(out, cf_member_number(summary, "first_seconds"));
    cf_write(out, "\nplanned  ");
    write_count(self, (double)json_array_size(json_object_get(self->profile, "kernels")), "kernel");
    cf_write(out, " in ");
    write_count(self, (double)json_array_size(json_object_get(self->profile, "plans")), "plan");
    cf_write(out, "; fusion %s, precision %s, %s, ", cf_member_text(settings, "fusion"),
             cf_member_text(settings, "precision"), cf_member_text(settings, "isa"));
    write_count(self, cf_member_number(settings, "threads"), "thread");
    static const char *const shown[][3] = {{"\nlimits   ", "f32", ""}, {", ", "f64", ""},
                                           {", ", "bf16", ""},         {", ", "int8", " GFLOP/s"},
                                           {"; ", "memory", ""},       {", ", "cache", " GB/s\n"}};
    for (size_t i = 0; i < CF_COUNT(shown); i++) {
        cf_write(out, "%s%s ", shown[i][0], shown[i][1]);
        cf_write_figure(out, cf_member_number(limits, shown[i][1]) * 1e-9, shown[i][2]);
    }
}

static void write_kernels(screen *self, size_t rows) {
    const json_t *kernels = json_object_get(self->profile, "kernels");
    const json_t *summary = json_object_get(self->profile, "summary");
    write_title(self, "     time  share  GFLOP/s   GB/s  of limit     op            kernel");
    for (size_t i = 0; i < rows && i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        write_rates(self, kernel);
        cf_write(self->out, " %-8s%-13s ", cf_member_text(kernel, "bound"),
                 cf_member_text(kernel, "op"));
        write_name(self, cf_member_text(kernel, "name"));
        if (cf_member_number(kernel, "calls") >= 1.5)
            cf_write(self->out, ", %.0f times", cf_member_number(kernel, "calls"));
        cf_write(self->out, "\n");
    }
    write_rest(self, kernels, rows, "other kernel");
    write_time(self, cf_member_number(summary, "between_seconds"));
    cf_write(self->out, "  between kernels\n");
    write_time(self, self->whole);
    const double ratio = self->whole / fmax(cf_member_number(summary, "seconds"), 1e-9);
    cf_write(self->out, "  in all, which is %.0f%% of the run%s\n", 100 * ratio,
             fabs(ratio - 1) > 0.1 ? ": the runs vary, or the kernels are too short to time" : "");
}

static void write_totals(screen *self, const char *title, const char *key, size_t rows,
                         const char *others) {
    const json_t *groups = json_object_get(self->profile, key);
    write_title(self, title);
    rows += json_array_size(groups) == rows + 1;
    for (size_t i = 0; i < rows && i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        write_rates(self, group);
        cf_write(self->out, "         ");
        write_name(self, cf_member_text(group, "name"));
        cf_write(self->out, ", ");
        write_count(self, cf_member_number(group, "kernels"), "kernel");
        cf_write(self->out, "\n");
    }
    write_rest(self, groups, rows, others);
}

static void write_finding(screen *self, const json_t *finding) {
    static const char *const kinds[][2] = {{"standalone_cast", "casts that stand alone"},
                                           {"in_floats", "products that stayed in floats"},
                                           {"fallback", "convolutions that fell back"},
                                           {"not_compiled", "loops that were not compiled"},
                                           {"copy", "copies"},
                                           {"unfused", "ops that were not fused"},
                                           {"headroom", "work with headroom"},
                                           {"product", "products"},
                                           {"between", "between kernels"}};
    const json_t *ranks = json_object_get(finding, "kernels");
    write_time(self, cf_member_number(finding, "seconds"));
    for (size_t i = 0; i < CF_COUNT(kinds); i++)
        if (strcmp(kinds[i][0], cf_member_text(finding, "kind")) == 0)
            cf_write(self->out, "  %s", kinds[i][1]);
    if (strcmp(cf_member_text(finding, "kind"), "product") == 0)
        cf_write(self->out, " at %.0f%% of their limit",
                 100 * cf_member_number(finding, "least_seconds") /
                     cf_member_number(finding, "seconds"));
    if (json_array_size(ranks)) {
        const json_t *slowest =
            json_array_get(json_object_get(self->profile, "kernels"),
                           (size_t)json_integer_value(json_array_get(ranks, 0)));
        cf_write(self->out, ": ");
        write_name(self, cf_member_text(slowest, "name"));
        if (json_array_size(ranks) > 1)
            cf_write(self->out, " and %zu more", json_array_size(ranks) - 1);
    }
    const char *remedy = cf_member_text(finding, "remedy");
    cf_write(self->out, "\n%18sbecause %s.%s%s\n", "", cf_member_text(finding, "why"),
             *remedy ? " " : "", remedy);
}

static void write_advice(screen *self) {
    const json_t *advice = json_object_get(self->profile, "advice");
    const size_t count = json_array_size(advice);
    write_title(self, "What to do");
    for (size_t i = 0; i < ADVICE_SHOWN && i < count; i++)
        write_finding(self, json_array_get(advice, i));
    if (count > ADVICE_SHOWN)
        cf_write(self->out, "%18sand %zu more, in the html and json formats\n", "",
                 count - ADVICE_SHOWN);
    if (!count)
        cf_write(self->out, "  Nothing stands out: no cast stands alone, and nothing fell back.\n");
}

void cf_write_profile_text(const json_t *profile, int rows, bool color, cf_writer *out) {
    const json_t *summary = json_object_get(profile, "summary");
    screen self = {.profile = profile,
                   .out = out,
                   .color = color,
                   .whole = fmax(cf_member_number(summary, "kernel_seconds") +
                                     cf_member_number(summary, "between_seconds"),
                                 1e-9)};
    write_heading(&self);
    write_kernels(&self, (size_t)rows);
    write_totals(&self, "By op", "ops", OPS_SHOWN, "other op");
    write_totals(&self, "By layer", "layers", CF_LAYERS_SHOWN, "other layer");
    write_advice(&self);
    cf_free(self.cell.text);
}
