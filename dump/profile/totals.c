/* A profile's "ops" and "layers": its kernels, added up. */
#include "dump/profile/ranking.h"

#include <string.h>

enum { DEEPEST_LAYER = 12 };

static void add_row(cf_ranking *self, json_t *groups, const char *name, const cf_ranked *row) {
    json_t *group = json_object_get(groups, name);
    if (!group) {
        group = cf_put(&self->maker, groups, name, json_object());
        cf_put(&self->maker, group, "name", json_string_nocheck(name));
    }
    cf_put_int(&self->maker, group, "kernels", (int64_t)cf_member_number(group, "kernels") + 1);
    cf_add_to(self, group, "seconds", row->seconds);
    cf_add_to(self, group, "arithmetic", row->arithmetic);
    cf_add_to(self, group, "bytes", row->bytes);
    cf_add_to(self, group, "least_seconds", row->least_seconds);
}

/* The first `depth` parts of a node's path, without the node's own. Layers that repeat count as
 * one: "/encoder/layer.3/output/Add" is in "/encoder/layer.*" and then in its "output". */
static void write_layer(cf_writer *out, const char *name, int depth) {
    if (*name == '%') name = "(no name)";
    const char separator = strchr(name + (*name == '/'), '/') ? '/' : '.';
    const char *end = strrchr(name, separator);
    if (!end || end == name) end = name + strlen(name);
    for (const char *at = name; at < end;) {
        if (*at == separator && at > name && --depth == 0) break;
        size_t digits = at > name && strchr("./_", at[-1]) ? strspn(at, "0123456789") : 0;
        bool is_index = digits && strchr("./_", at[digits]); /* Or the terminator. */
        cf_write_bytes(out, is_index ? "*" : at, 1);
        at += is_index ? digits : 1;
    }
    cf_write_bytes(out, "", 0);
}

/* By op, with a depth of 0. */
static json_t *totals(cf_ranking *self, int depth) {
    cf_writer *words = &self->maker.words;
    json_t *groups = json_object();
    for (const cf_ranked *row = self->rows; row < self->rows + self->row_count; row++) {
        if (depth) write_layer(words, row->name, depth);
        if (!words->failed) add_row(self, groups, depth ? words->text : row->kernel->op, row);
        words->size = 0;
    }
    json_t *list = cf_slowest_first(self, groups);
    json_decref(groups);
    return list;
}

static bool has_few_that_matter(const cf_ranking *self, const json_t *layers) {
    double shown = 0;
    for (size_t i = 0; i < CF_LAYERS_SHOWN; i++)
        shown += cf_member_number(json_array_get(layers, i), "seconds");
    return shown >= 0.8 * self->kernel_seconds;
}

void cf_put_totals(cf_ranking *self) {
    cf_put(&self->maker, self->profile, "ops", totals(self, 0));
    for (int depth = 1; depth <= DEEPEST_LAYER; depth++) {
        json_t *layers = totals(self, depth);
        if (depth > 1 && layers && !has_few_that_matter(self, layers)) {
            json_decref(layers);
            return;
        }
        cf_put(&self->maker, self->profile, "layers", layers);
    }
}
