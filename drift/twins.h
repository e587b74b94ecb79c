/* The two runs go through the model side by side, a node at a time. The recorder's slots hold the
 * exact run. Beside each slot is a twin, which keeps that value alive until its last reader has
 * run, and holds the wide run's value. So memory is bounded by what is live. */
#ifndef CF_DRIFT_TWINS_H
#define CF_DRIFT_TWINS_H

#include "drift/report.h"
#include "onnx/recorder.h"

typedef struct {
    cf_tensor *exact; /* Retained, as is `wide`. */
    cf_tensor *wide;  /* NULL where the runs share the value, as they do a weight or an index. */
    cf_drift_node *source;
    cf_dtype digits;     /* The dtype that it was last rounded to. */
    double digits_error; /* What such a rounding costs the wide value. */
    double drift;
    int64_t broken; /* Elements that are infinite or NaN in the exact run alone. */
    bool has_mask;
} cf_twin;

typedef struct {
    cf_drift *report;
    cf_twin *twins;        /* One for each slot. */
    cf_drift_node **nodes; /* By the slot of a node's first output that has a name. */
    size_t breakages;
} cf_lockstep;

/* Retains the tensors of `twin`, and releases those that it replaces. */
void cf_twin_set(cf_twin *place, cf_twin twin);

/* Records and evaluates a node that has no subgraph in both runs, and sets its outputs' twins. */
void cf_compare_node(cf_lockstep *self, cf_import *import);

#endif
