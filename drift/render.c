/* A report as text or as JSON. */
#include "core/dtype.h"
#include "core/error.h"
#include "drift/against/report.h"
#include "drift/spell.h"
#include "dump/report.h"

#include <fenv.h>
#include <inttypes.h>
#include <string.h>

/* Fields may be added within a version. Removing one, or changing its meaning, needs a new one. */
enum { DRIFT_VERSION = 1 };

static const char *const fault_names[] = {
    [CF_DRIFT_OVERFLOW] = "overflow", [CF_DRIFT_NAN] = "nan", [CF_DRIFT_LOSS] = "precision"};
static const char *const cause_names[] = {[CF_BY_ROUNDING] = "rounding",
                                          [CF_BY_UNDERFLOW] = "underflow",
                                          [CF_BY_CANCELLATION] = "cancellation",
                                          [CF_BY_SENSITIVITY] = "sensitivity"};

static int64_t broken_count(const cf_drift_node *node) {
    return node->fault == CF_DRIFT_NAN ? node->breakage.nans : node->breakage.infinities;
}

/* Text */

static void write_node(cf_writer *out, const cf_drift_node *node) {
    cf_write_plain(out, node->name);
    cf_write(out, " (");
    cf_write_plain(out, node->op);
    cf_write(out, ", %s)", cf_dtype_name(node->dtype));
}

static void write_breakage(cf_writer *out, const cf_drift_node *node) {
    const cf_breakage *breakage = &node->breakage;
    cf_write(out, "%" PRId64 " of %" PRId64 " values become %s. Element %" PRId64 " is ",
             broken_count(node), breakage->size, node->fault == CF_DRIFT_NAN ? "NaN" : "infinite",
             breakage->index);
    cf_write_number(out, breakage->wide, 6);
    cf_write(out, " in wide precision");
    if (node->overflows) {
        cf_write(out, ", and %s ends at ", cf_dtype_name(node->dtype));
        cf_write_number(out, cf_dtypes[node->dtype].largest, 6);
    }
}

static void write_loss(cf_writer *out, const cf_drift_node *node) {
    cf_write(out, "It adds an error of ");
    cf_write_percent(out, node->added, 0);
    cf_write(out, " by %s", cause_names[node->cause]);
    if (node->cause >= CF_BY_CANCELLATION && node->gain >= 2)
        cf_write(out, ": it magnifies the rounding of its inputs %.0f times", node->gain);
    if (node->cause == CF_BY_UNDERFLOW && node->flushed)
        cf_write(out, ": %" PRId64 " values become 0", node->flushed);
}

static void write_findings(cf_writer *out, const cf_drift *report) {
    static const char *const headings[] = {[CF_DRIFT_OVERFLOW] = "Overflow",
                                           [CF_DRIFT_NAN] = "NaN",
                                           [CF_DRIFT_LOSS] = "Precision loss"};
    if (!report->finding_count)
        cf_write(out, "No finding: no overflow, no new NaN, and no loss that harms an output.\n");
    for (size_t i = 0; i < report->finding_count; i++) {
        const cf_drift_node *node = report->findings[i];
        cf_write(out, "%s%s at ", headings[node->fault], i == 0 && node->broke_at ? ", first" : "");
        write_node(out, node);
        cf_write(out, "\n  ");
        (node->fault == CF_DRIFT_LOSS ? write_loss : write_breakage)(out, node);
        cf_write(out, ".\n");
    }
}

static void write_ranking(cf_writer *out, const cf_drift *report) {
    for (size_t i = 0; i < report->node_count && i < report->options.top; i++) {
        const cf_drift_node *node = report->ranking[i];
        if (node->added == 0) break;
        if (i == 0)
            cf_write(out,
                     "\nThe nodes that add most error, of %zu:\n"
                     "  adds    drift   by            node\n",
                     report->node_count);
        cf_write(out, "  ");
        cf_write_percent(out, node->added, 8);
        cf_write_percent(out, node->drift, 8);
        cf_write(out, "%-14s", cause_names[node->cause]);
        write_node(out, node);
        cf_write(out, "\n");
    }
}

static void write_outputs(cf_writer *out, const cf_drift *report) {
    const char *heading = "\nDrift of the outputs:\n";
    for (size_t i = 0; i < report->output_count; i++) {
        const cf_drift_output *output = &report->outputs[i];
        if (!output->compared) continue;
        cf_write(out, "%s  ", heading);
        heading = "";
        if (output->broken)
            cf_write(out, "broken  ");
        else
            cf_write_percent(out, output->drift, 8);
        cf_write_plain(out, output->name);
        if (output->broken) cf_write(out, ": %" PRId64 " infinite or NaN", output->broken);
        cf_write(out, "\n");
    }
}

static void write_advice(cf_writer *out, const cf_drift *report) {
    if (report->finding_count) cf_write(out, "\nKeep in f32:\n");
    for (size_t i = 0; i < report->node_count; i++) {
        if (!report->nodes[i]->keep) continue;
        cf_write(out, "  ");
        write_node(out, report->nodes[i]);
        cf_write(out, "\n");
    }
}

static void write_text(cf_writer *out, const cf_drift *report) {
    if (!report->node_count) {
        cf_write(out, "No node computes in f16 or bf16, so nothing was checked.\n"
                      "To compare a quantised model with its original, use --against (in Python, "
                      "drift_against).\n");
        if (report->options.as_dtype == CF_F32)
            cf_write(out,
                     "To try an f32 model in half precision, use --as (in Python, as_dtype).\n");
        return;
    }
    write_findings(out, report);
    write_ranking(out, report);
    write_outputs(out, report);
    write_advice(out, report);
}

/* JSON. json_pack fails on a NULL, and releases the rest, so only the root needs a check. */

static json_t *node_json(const cf_drift_node *node) {
    return json_pack("{so so ss sf sf ss sf sI}", "node", cf_name_json(node->name), "op",
                     cf_name_json(node->op), "dtype", cf_dtype_name(node->dtype), "added_error",
                     node->added, "drift", node->drift, "cause", cause_names[node->cause],
                     "largest", node->largest, "flushed", (json_int_t)node->flushed);
}

static json_t *finding_json(const cf_drift_node *node) {
    const cf_breakage *breakage = &node->breakage;
    const char *kind = fault_names[node->fault];
    json_t *finding =
        node->fault == CF_DRIFT_LOSS
            ? json_pack("{ss}", "kind", kind)
            : json_pack("{ss sI sI sI so}", "kind", kind, "count", (json_int_t)broken_count(node),
                        "size", (json_int_t)breakage->size, "index", (json_int_t)breakage->index,
                        "value", cf_number_json(breakage->wide));
    if (json_object_update_new(finding, node_json(node)) == 0) return finding;
    json_decref(finding);
    return NULL;
}

static json_t *output_json(const cf_drift_output *output) {
    return json_pack("{so so sI}", "name", cf_name_json(output->name), "drift",
                     output->compared ? json_real(output->drift) : json_null(), "broken",
                     (json_int_t)output->broken);
}

static void write_json(cf_writer *out, const cf_drift *report) {
    json_t *findings = json_array(), *keep = json_array();
    json_t *outputs = json_array(), *nodes = json_array();
    for (size_t i = 0; i < report->finding_count; i++)
        findings = cf_appended(findings, finding_json(report->findings[i]));
    for (size_t i = 0; i < report->output_count; i++)
        outputs = cf_appended(outputs, output_json(&report->outputs[i]));
    for (size_t i = 0; i < report->node_count; i++) {
        nodes = cf_appended(nodes, node_json(report->ranking[i]));
        if (report->nodes[i]->keep) keep = cf_appended(keep, cf_name_json(report->nodes[i]->name));
    }
    cf_dtype as_dtype = report->options.as_dtype;
    json_t *root = json_pack(
        "{ss si ss? sf so so so so}", "format", "castfuse-drift", "version", DRIFT_VERSION, "as",
        as_dtype == CF_F32 ? NULL : cf_dtype_name(as_dtype), "tolerance", report->options.tolerance,
        "findings", findings, "keep_in_f32", keep, "outputs", outputs, "nodes", nodes);
    out->failed |= !root || cf_render_json(root, NULL, out) != CF_OK;
    json_decref(root);
}

cf_status cf_drift_render(const cf_drift *report, const char *format, char **text) {
    if (text) *text = NULL;
    if (!report || !text) return cf_fail(CF_ERR_ARGUMENT, "drift_render: an argument is NULL");
    bool is_json = format && strcmp(format, "json") == 0;
    if (format && !is_json && strcmp(format, "text") != 0)
        return cf_fail(CF_ERR_ARGUMENT, "drift: the format is text or json, not '%.100s'", format);
    cf_writer out = {0};
    /* The whole environment: printf rounds by the x87's mode, which cf_float_mode leaves alone. */
    fenv_t saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    if (report->against)
        (is_json ? cf_write_against_json : cf_write_against_text)(&out, report);
    else
        (is_json ? write_json : write_text)(&out, report);
    fesetenv(&saved);
    *text = cf_writer_finish(&out);
    return *text ? CF_OK : cf_fail(CF_ERR_MEMORY, "drift: out of memory for the report");
}
