/* What a comparison of the two runs leaves behind. Every error here is relative, in the L2 norm. */
#ifndef CF_DRIFT_REPORT_H
#define CF_DRIFT_REPORT_H

#include "castfuse/drift.h"
#include "core/arena.h"

typedef enum { CF_DRIFT_SOUND, CF_DRIFT_OVERFLOW, CF_DRIFT_NAN, CF_DRIFT_LOSS } cf_drift_fault;
/* The last two magnify the rounding of the inputs: in a sum, or in any other function. */
typedef enum {
    CF_BY_ROUNDING,
    CF_BY_UNDERFLOW,
    CF_BY_CANCELLATION,
    CF_BY_SENSITIVITY
} cf_drift_cause;

/* The elements that are infinite or NaN in the exact run alone. */
typedef struct {
    int64_t infinities, nans;
    int64_t size;       /* Of the whole tensor. */
    int64_t index;      /* Of the one that is largest in the wide run. */
    double exact, wide; /* Its two values. */
} cf_breakage;

enum { CF_MOST_FEEDERS = 8 };

/* A node that ran several times, or has several outputs, keeps its worst figures. */
typedef struct cf_drift_node {
    const char *name, *op;
    cf_dtype dtype;
    size_t order; /* Among the nodes, by when each first ran. */

    double added;    /* The error that it makes itself. */
    double drift;    /* The error of its output, with all that it inherits. */
    double gain;     /* How much it magnifies the rounding of its inputs. */
    double largest;  /* The largest finite magnitude that it gives in the wide run, masks aside. */
    int64_t flushed; /* Elements that it rounds to zero. */
    cf_drift_cause cause;

    cf_drift_fault fault;
    cf_breakage breakage;
    size_t broke_at; /* Counts the breakages, so that a loop's are in the order of time. */

    bool overflows; /* Its dtype cannot hold the largest of its wide values... */
    bool vanishes;  /* ...or is too coarse near zero for most of them. */
    bool keep;      /* It should be computed in f32. */
    double weight;  /* How much a later loss magnifies an error in its output. */
    struct cf_drift_node *feeders[CF_MOST_FEEDERS];
    int feeder_count;
} cf_drift_node;

typedef struct {
    const char *name;
    bool compared; /* It has a value of its own in the wide run. */
    double drift;
    int64_t broken;
} cf_drift_output;

struct cf_drift {
    cf_arena arena;
    cf_drift_options options;
    cf_drift_node **nodes; /* In the order in which they ran. */
    size_t node_count, node_room;
    cf_drift_output *outputs;
    size_t output_count;

    cf_drift_node **ranking;  /* Every node, by the error that it adds. */
    cf_drift_node **findings; /* Breakages in the order of time, and then losses as ranked. */
    size_t finding_count;

    /* Of a comparison with a reference, which has no other list. NULL otherwise. */
    struct cf_against *against;
};

/* Fills in the ranking, the findings and the nodes to keep. */
cf_status cf_drift_judge(cf_drift *report);

#endif
