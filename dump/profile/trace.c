/* The run of the median time, as it happened, in Chrome's trace format. */
#include "core/integers.h"
#include "dump/profile/ranking.h"

#include <math.h>

typedef struct {
    const cf_timings *timings;
    cf_writer *out;
    const char *separator;
} timeline;

static void write_microseconds(cf_writer *out, const char *key, long long nanoseconds) {
    cf_write(out, ", \"%s\": %lld.%03lld", key, nanoseconds / 1000, nanoseconds % 1000);
}

/* The caller adds a name, and closes it. */
static void open_event(timeline *self, const char *category, int lane, int64_t start, int64_t end) {
    cf_write(self->out, "%s\n{\"ph\": \"X\", \"pid\": 1, \"tid\": %d, \"cat\": \"%s\"",
             self->separator, lane + 1, category);
    write_microseconds(self->out, "ts", start);
    write_microseconds(self->out, "dur", end - start);
    self->separator = ",";
}

static void write_kernel(timeline *self, const cf_timed_event *event, bool by_leader) {
    static const char *const details[] = {"executor", "names", "ops", "flops", "why"};
    const cf_timed_kernel *kernel = &self->timings->kernels[event->kernel];
    const json_t *dump = self->timings->plans[kernel->plan].dump;
    const json_t *entry = cf_report_entry(dump, "kernels", kernel->step);
    cf_writer *out = self->out;
    if (!entry) return;
    open_event(self, cf_member_text(entry, "kind"), event->lane, event->start, event->end);
    cf_write(out, ", \"name\": ");
    cf_write_json(
        out, by_leader ? json_object_get(cf_report_entry(dump, "planned", kernel->leader), "label")
                       : json_object_get(entry, "name"));
    cf_write(out, ", \"args\": {\"bytes\": %lld, \"arithmetic\": %lld, \"gb_per_second\": ",
             (long long)event->bytes, (long long)event->arithmetic);
    cf_write_figure(out, (double)event->bytes / fmax((double)(event->end - event->start), 1), "");
    for (size_t d = 0; d < CF_COUNT(details); d++) {
        cf_write(out, ", \"%s\": ", details[d]);
        cf_write_json(out, json_object_get(entry, details[d]));
    }
    cf_write(out, "}}");
}

/* A plan lasts until the next one's first step. */
static void write_plan(timeline *self, const cf_timed_event *first, const cf_timed_event *end,
                       int number) {
    const cf_timed_event *last = first;
    while (last + 1 < end && self->timings->kernels[last[1].kernel].step > 0)
        last++;
    open_event(self, "plan", 0, first->start, last->end);
    cf_write(self->out, ", \"name\": \"plan %d\"}", number);
}

void cf_write_timeline(const cf_timings *timings, bool spans, cf_writer *out) {
    const cf_timed_run *run = &timings->typical[timings->typical_count / 2];
    timeline self = {timings, out, ""};
    cf_write(out, "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [");
    if (spans) {
        open_event(&self, "run", 0, 0, run->nanoseconds);
        cf_write(out, ", \"name\": \"run\"}");
    }
    for (size_t i = 0; i < run->event_count; i++) {
        const cf_timed_event *events = timings->events + run->first_event;
        const cf_timed_kernel *kernel = &timings->kernels[events[i].kernel];
        if (spans && kernel->step == 0)
            write_plan(&self, &events[i], events + run->event_count, kernel->plan);
        write_kernel(&self, &events[i], spans);
    }
    cf_write(out, "\n]}\n");
}
