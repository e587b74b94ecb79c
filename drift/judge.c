/* From each node's figures to findings and advice. */
#include "core/error.h"
#include "drift/report.h"

#include <math.h>
#include <stdlib.h>

/* As shares of the tolerance: the drift of an output that shows that a loss has reached it, and
 * the part of a loss for which an earlier node is worth keeping in f32. */
static const double NOTICEABLE = 0.1, WORTH_KEEPING = 0.2;

/* A mean that should be 0 has a huge relative error, and does no harm. So a loss must also show in
 * an output, unless there is one of which we cannot tell. */
static bool outputs_suffer(const cf_drift *report) {
    for (size_t i = 0; i < report->output_count; i++) {
        const cf_drift_output *output = &report->outputs[i];
        if (!output->compared || output->broken ||
            output->drift > NOTICEABLE * report->options.tolerance)
            return true;
    }
    return false;
}

static int by_added_error(const void *left, const void *right) {
    const cf_drift_node *a = *(cf_drift_node *const *)left, *b = *(cf_drift_node *const *)right;
    if (a->added != b->added) return a->added > b->added ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static int by_time_of_breakage(const void *left, const void *right) {
    const cf_drift_node *a = *(cf_drift_node *const *)left, *b = *(cf_drift_node *const *)right;
    return (a->broke_at > b->broke_at) - (a->broke_at < b->broke_at);
}

static void list_findings(cf_drift *report) {
    for (size_t i = 0; i < report->node_count; i++)
        if (report->nodes[i]->fault) report->findings[report->finding_count++] = report->nodes[i];
    qsort(report->findings, report->finding_count, sizeof *report->findings, by_time_of_breakage);
    if (!outputs_suffer(report)) return;
    for (size_t i = 0; i < report->node_count; i++) {
        cf_drift_node *node = report->ranking[i];
        if (node->fault || node->added <= report->options.tolerance) continue;
        node->fault = CF_DRIFT_LOSS;
        report->findings[report->finding_count++] = node;
    }
}

/* A subtraction that cancels is itself exact: the digits were lost in the nodes before it. */
static void keep_what_is_magnified(cf_drift *report) {
    for (size_t i = report->node_count; i-- > 0;) {
        cf_drift_node *node = report->nodes[i];
        bool broke_in_range = node->broke_at && !node->overflows;
        double weight = fmax(node->weight, node->fault ? 1 : 0) * node->gain;
        for (int f = 0; f < node->feeder_count; f++) {
            cf_drift_node *feeder = node->feeders[f];
            if (weight * feeder->drift <= WORTH_KEEPING * report->options.tolerance &&
                !(broke_in_range && feeder->drift > 0))
                continue;
            feeder->keep = true;
            feeder->weight = fmax(feeder->weight, weight);
        }
    }
}

/* A value that half precision cannot hold must stay in f32 until some node brings it into range. */
static void keep_what_does_not_fit(cf_drift *report) {
    for (size_t i = 0; i < report->node_count; i++) {
        cf_drift_node *node = report->nodes[i];
        node->keep |= node->fault || node->overflows;
        for (int f = 0; f < node->feeder_count; f++) {
            const cf_drift_node *feeder = node->feeders[f];
            node->keep |= feeder->keep && (feeder->overflows || feeder->vanishes);
        }
    }
}

cf_status cf_drift_judge(cf_drift *report) {
    report->ranking = CF_NEW(&report->arena, cf_drift_node *, report->node_count + 1);
    report->findings = CF_NEW(&report->arena, cf_drift_node *, report->node_count + 1);
    if (!report->ranking || !report->findings) return CF_ERR_MEMORY;
    for (size_t i = 0; i < report->node_count; i++)
        report->ranking[i] = report->nodes[i];
    qsort(report->ranking, report->node_count, sizeof *report->ranking, by_added_error);
    list_findings(report);
    if (!report->finding_count) return CF_OK;
    keep_what_is_magnified(report);
    keep_what_does_not_fit(report);
    return CF_OK;
}
