#include "dump/profile/ranking.h"

#include "core/error.h"
#include "core/memory.h"

#include <math.h>
#include <stdlib.h>

static const char *const peak_names[] = {"f32", "f64", "bf16", "int8", "memory", "cache"};

static void put_real(cf_ranking *self, json_t *entry, const char *key, double value) {
    cf_put(&self->maker, entry, key, json_real(value));
}

void cf_add_to(cf_ranking *self, json_t *entry, const char *key, double amount) {
    put_real(self, entry, key, cf_member_number(entry, key) + amount);
}

static int by_seconds(const void *left, const void *right) {
    double a = cf_member_number(*(json_t *const *)left, "seconds");
    double b = cf_member_number(*(json_t *const *)right, "seconds");
    return (a < b) - (a > b);
}

json_t *cf_slowest_first(cf_ranking *self, json_t *groups) {
    json_t **order = CF_NEW(&self->maker.arena, json_t *, json_object_size(groups) + 1), *group;
    if (!order) return NULL;
    const char *key;
    size_t count = 0;
    json_object_foreach(groups, key, group) order[count++] = group;
    qsort(order, count, sizeof *order, by_seconds);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        cf_put(&self->maker, list, NULL, json_incref(order[i]));
    return list;
}

const char *cf_timed_kernel_name(const cf_timings *timings, const cf_timed_kernel *kernel) {
    const json_t *dump = timings->plans[kernel->plan].dump;
    return cf_member_text(cf_report_entry(dump, "planned", kernel->leader), "label");
}

static int slowest_first(const void *left, const void *right) {
    const cf_ranked *a = left, *b = right;
    if (a->seconds != b->seconds) return a->seconds < b->seconds ? 1 : -1;
    return (a->kernel > b->kernel) - (a->kernel < b->kernel);
}

static void take_means(cf_ranking *self) {
    const cf_timings *all = self->timings;
    const double weight = 1.0 / (double)all->typical_count;
    double whole = 0;
    for (const cf_timed_run *run = all->typical; run < all->typical + all->typical_count; run++) {
        whole += (double)run->nanoseconds * 1e-9 * weight;
        for (size_t i = 0; i < run->event_count; i++) {
            const cf_timed_event *event = &all->events[run->first_event + i];
            cf_ranked *row = &self->rows[event->kernel];
            row->calls += weight;
            row->seconds += (double)(event->end - event->start) * 1e-9 / event->lanes * weight;
            row->arithmetic += (double)event->arithmetic * weight;
            row->bytes += (double)event->bytes * weight;
        }
    }
    for (size_t k = 0; k < all->kernel_count; k++) {
        cf_ranked row = self->rows[k];
        self->kernel_seconds += row.seconds;
        row.kernel = &all->kernels[k];
        row.dump = all->plans[row.kernel->plan].dump;
        row.entry = cf_report_entry(row.dump, "kernels", row.kernel->step);
        row.name = cf_timed_kernel_name(all, row.kernel);
        row.seconds = fmax(row.seconds, 1e-12);
        if (row.calls > 0 && row.entry) self->rows[self->row_count++] = row;
    }
    self->between_seconds = fmax(whole - self->kernel_seconds, 0);
    qsort(self->rows, self->row_count, sizeof *self->rows, slowest_first);
}

/* Nothing says where a kernel's operands were, except that it may be far too fast for memory,
 * whose measured limit is noisy. */
static void set_against_limits(const cf_ranking *self, cf_ranked *row) {
    const double *peaks = self->peaks;
    cf_peak source =
        row->bytes / row->seconds > 1.5 * peaks[CF_PEAK_MEMORY] ? CF_PEAK_CACHE : CF_PEAK_MEMORY;
    double moving = fmin(row->bytes / peaks[source], row->seconds);
    double computing = row->arithmetic / peaks[row->kernel->peak];
    row->bound = computing > moving ? row->kernel->peak : source;
    row->least_seconds = fmax(computing, moving);
}

/* Gives each plan that a typical run has its position in the profile, plus 1. */
static void put_plans(cf_ranking *self, int *positions) {
    cf_reporter *maker = &self->maker;
    const cf_timings *all = self->timings;
    json_t *list = cf_put(maker, self->profile, "plans", json_array());
    for (size_t i = 0; i < self->row_count; i++)
        positions[self->rows[i].kernel->plan] = 1;
    for (size_t p = 0; p < all->plan_count; p++) {
        if (!positions[p]) continue;
        json_t *entry = cf_put(maker, list, NULL, json_object()), *dump = all->plans[p].dump;
        positions[p] = (int)json_array_size(list);
        cf_put_int(maker, entry, "id", positions[p] - 1);
        cf_put(maker, entry, "shapes_vary", json_boolean(all->plans[p].shapes_vary));
        cf_put(maker, entry, "summary", json_incref(json_object_get(dump, "summary")));
        cf_put(maker, self->dumps, NULL, json_incref(dump));
    }
    for (const cf_ranked *row = self->rows; row < self->rows + self->row_count; row++) {
        json_t *entry = json_array_get(list, (size_t)positions[row->kernel->plan] - 1);
        put_real(self, entry, "calls", row->calls);
        cf_add_to(self, entry, "seconds", row->seconds);
    }
}

static void put_kernel(cf_ranking *self, json_t *entry, const cf_ranked *row, int plan) {
    cf_reporter *maker = &self->maker;
    cf_put_int(maker, entry, "plan", plan);
    cf_put_int(maker, entry, "id", row->kernel->step);
    cf_put_text(maker, entry, "name", row->name);
    cf_put_text(maker, entry, "op", row->kernel->op);
    cf_write_type(&maker->words, cf_report_entry(row->dump, "planned", row->kernel->leader));
    cf_put_words(maker, entry, "type");
    cf_put(maker, entry, "names", json_incref(json_object_get(row->entry, "names")));
    put_real(self, entry, "calls", row->calls);
    put_real(self, entry, "seconds", row->seconds);
    put_real(self, entry, "arithmetic", row->arithmetic);
    put_real(self, entry, "bytes", row->bytes);
    cf_put_text(maker, entry, "bound", peak_names[row->bound]);
    put_real(self, entry, "least_seconds", row->least_seconds);
}

static void put_heading(cf_ranking *self, const char *title) {
    cf_reporter *maker = &self->maker;
    json_t *profile = self->profile;
    cf_put_text(maker, profile, "format", "castfuse-profile");
    cf_put_int(maker, profile, "version", 1);
    if (title) cf_put_text(maker, profile, "title", title);
    cf_put(maker, profile, "settings", json_incref(json_object_get(self->rows->dump, "settings")));
    json_t *summary = cf_put(maker, profile, "summary", json_object());
    put_real(self, summary, "seconds", self->timings->seconds);
    put_real(self, summary, "first_seconds", self->timings->first_seconds);
    cf_put_int(maker, summary, "runs", (int64_t)self->timings->run_count);
    put_real(self, summary, "kernel_seconds", self->kernel_seconds);
    put_real(self, summary, "between_seconds", self->between_seconds);
    json_t *limits = cf_put(maker, profile, "limits", json_object());
    for (int i = 0; i < CF_PEAK_COUNT; i++)
        put_real(self, limits, peak_names[i], self->peaks[i]);
}

cf_status cf_rank(const cf_timings *timings, const char *title, cf_ranking *self) {
    *self = (cf_ranking){.timings = timings, .profile = json_object(), .dumps = json_array()};
    cf_reporter *maker = &self->maker;
    self->rows = CF_NEW(&maker->arena, cf_ranked, timings->kernel_count + 1);
    int *positions = CF_NEW(&maker->arena, int, timings->plan_count + 1);
    if (!self->rows || !positions) return CF_ERR_MEMORY;
    take_means(self);
    if (!self->row_count) return CF_OK;
    const cf_timed_plan *slowest = &timings->plans[self->rows->kernel->plan];
    CF_TRY(cf_measure_peaks(slowest->device, &slowest->settings, self->peaks));
    put_heading(self, title);
    put_plans(self, positions);
    if (maker->failed) return CF_ERR_MEMORY;
    json_t *list = cf_put(maker, self->profile, "kernels", json_array());
    for (cf_ranked *row = self->rows; row < self->rows + self->row_count; row++) {
        set_against_limits(self, row);
        put_kernel(self, cf_put(maker, list, NULL, json_object()), row,
                   positions[row->kernel->plan] - 1);
    }
    cf_put_totals(self);
    cf_put_advice(self);
    return maker->failed || maker->words.failed ? CF_ERR_MEMORY : CF_OK;
}

void cf_ranking_free(cf_ranking *ranking) {
    json_decref(ranking->profile);
    json_decref(ranking->dumps);
    cf_free(ranking->maker.words.text);
    cf_arena_free(&ranking->maker.arena);
}
