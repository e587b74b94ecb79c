/* What the parts of a report share while it is made. Any allocation may fail: that is noted in
 * `failed`, the functions below then accept the NULL that it left, and one check comes at the end.
 */
#ifndef CF_DUMP_REPORTER_H
#define CF_DUMP_REPORTER_H

#include "dump/report.h"

typedef struct {
    const cf_program *program;
    const cf_plan *plan;
    const cf_frame *frame;
    const cf_dump_options *options;
    const double *seconds;
    cf_arena arena;
    bool failed;
    cf_writer words; /* For cf_put_words. */

    /* By node: names that tell the nodes apart, and stay put when others are added. */
    const char **recorded_names, **planned_names;
    /* By node, and by step: whether `node` in the options leaves it in. */
    bool *shows_recorded, *shows_planned, *shows_step;
} cf_reporter;

/* A graph may be planned that no machine could run, so totals stop at the largest integer. */
static inline int64_t cf_add_sizes(int64_t a, int64_t b) {
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

/* report_put.c. With a NULL key, each appends to the array `parent`. */

/* Takes over the reference to `value`, and lends it back. */
json_t *cf_put(cf_reporter *self, json_t *parent, const char *key, json_t *value);
void cf_put_int(cf_reporter *self, json_t *parent, const char *key, int64_t value);
void cf_put_text(cf_reporter *self, json_t *parent, const char *key, const char *text);
/* Puts what was written to `words`, and empties that. */
void cf_put_words(cf_reporter *self, json_t *parent, const char *key);
/* Puts "reason" and "why". `other` names the node that it speaks of, or is NULL. */
void cf_put_reason(cf_reporter *self, json_t *parent, cf_reason why, const char *role,
                   const char *other);

/* report_names.c */

cf_status cf_name_nodes(cf_reporter *self);
cf_status cf_choose_nodes(cf_reporter *self);
/* The user's own name for a recorded node, which several may share; or else the dump's. */
const char *cf_label_of(const cf_reporter *self, int recorded);

/* The sections. Each adds to those before it. */

void cf_report_graphs(cf_reporter *self, json_t *report);
void cf_report_kernels(cf_reporter *self, json_t *report);
void cf_report_casts(cf_reporter *self, json_t *report);

/* Puts the fate of a recorded node that no step computes. */
void cf_put_removal(cf_reporter *self, json_t *parent, int recorded);

#endif
