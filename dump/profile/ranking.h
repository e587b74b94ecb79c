/* Turns timings into a profile, which is the JSON tree that docs/dumps.md describes. */
#ifndef CF_DUMP_PROFILE_RANKING_H
#define CF_DUMP_PROFILE_RANKING_H

#include "dump/profile/timings.h"
#include "dump/reporter.h"

/* A kernel's means for one run. */
typedef struct {
    const cf_timed_kernel *kernel;
    const json_t *dump, *entry; /* Of its plan, and its own in that. */
    const char *name;
    double calls, seconds, arithmetic, bytes;
    cf_peak bound;        /* The limit that it is nearest to. */
    double least_seconds; /* At that limit. */
} cf_ranked;

typedef struct {
    cf_reporter maker; /* Only its arena, its words and its note of failure are used. */
    const cf_timings *timings;
    double peaks[CF_PEAK_COUNT];
    cf_ranked *rows; /* The slowest first. */
    size_t row_count;
    double kernel_seconds, between_seconds;
    json_t *profile;
    json_t *dumps; /* Of the profile's "plans", in their order. */
} cf_ranking;

/* Free it even if this fails. */
cf_status cf_rank(const cf_timings *timings, const char *title, cf_ranking *ranking);
void cf_ranking_free(cf_ranking *ranking);

/* Adds to a number in an object, which starts at 0. */
void cf_add_to(cf_ranking *self, json_t *entry, const char *key, double amount);
/* The values of an object, as an array with the most "seconds" first. */
json_t *cf_slowest_first(cf_ranking *self, json_t *groups);

/* totals.c and advice.c: sections of the profile. */
void cf_put_totals(cf_ranking *self);
void cf_put_advice(cf_ranking *self);

/* So many layers are meant to hold nearly all of the time. */
enum { CF_LAYERS_SHOWN = 6 };

/* text.c and trace.c. With `spans`, a trace has the run and each plan as events too. */
void cf_write_profile_text(const json_t *profile, int rows, bool color, cf_writer *out);
void cf_write_timeline(const cf_timings *timings, bool spans, cf_writer *out);

/* The name that a profile gives a kernel, which its dump must show. */
const char *cf_timed_kernel_name(const cf_timings *timings, const cf_timed_kernel *kernel);

#endif
