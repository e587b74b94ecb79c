/* A comparison with a reference, as text or as JSON. */
#include "drift/against/report.h"
#include "drift/spell.h"
#include "dump/report.h"

#include <math.h>

/* Fields may be added within a version. Removing one, or changing its meaning, needs a new one. */
enum { AGAINST_VERSION = 1 };

static const char *const cause_names[] = {[CF_LAYER_DIFFERS] = "difference",
                                          [CF_LAYER_ROUNDS] = "rounding",
                                          [CF_LAYER_IS_COARSE] = "coarse steps",
                                          [CF_LAYER_CLIPS] = "clipping",
                                          [CF_LAYER_OVERFLOWS] = "overflow"};

/* Text */

static void write_error(cf_writer *out, double error, int width) {
    if (isinf(error))
        cf_write(out, "%-*s", width, "broken");
    else
        cf_write_percent(out, error, width);
}

static void write_outputs(cf_writer *out, const cf_against *report) {
    cf_write(out, "Drift of the outputs, over %zu sample%s:\n  drift   cosine   output\n",
             report->sample_count, report->sample_count == 1 ? "" : "s");
    for (size_t i = 0; i < report->output_count; i++) {
        const cf_output_row *output = &report->outputs[i];
        long digits = lround(1e4 * fabs(output->cosine));
        cf_write(out, "  ");
        write_error(out, output->drift, 7);
        cf_write(out, "%c%ld.%04ld   ", output->cosine < 0 ? '-' : ' ', digits / 10000,
                 digits % 10000);
        cf_write_plain(out, output->name);
        cf_write(out, "\n");
    }
}

static void write_range(cf_writer *out, const char *before, double low, double high) {
    cf_write(out, "%s", before);
    cf_write_number(out, low, 3);
    cf_write(out, " to ");
    cf_write_number(out, high, 3);
}

static void write_layer(cf_writer *out, const cf_layer_row *layer) {
    cf_write(out, "  ");
    write_error(out, layer->added, 8);
    write_error(out, layer->local, 8);
    cf_write(out, "%-14s%s", cause_names[layer->cause],
             !layer->op           ? "input "
             : layer->only_rounds ? "output of "
                                  : "");
    cf_write_plain(out, layer->node);
    if (layer->op) {
        cf_write(out, " (");
        cf_write_plain(out, layer->op);
        cf_write(out, ")");
    }
    if (layer->step && layer->cause == CF_LAYER_IS_COARSE) {
        cf_write(out, ": steps of ");
        cf_write_number(out, layer->step, 3);
    } else if (layer->step && layer->cause == CF_LAYER_CLIPS) {
        write_range(out, ": ", layer->least, layer->greatest);
        write_range(out, " cut to ", layer->low, layer->high);
    } else if (layer->cause == CF_LAYER_OVERFLOWS) {
        write_range(out, ": gives ", layer->least, layer->greatest);
    }
    cf_write(out, "\n");
}

static void write_advice(cf_writer *out, const cf_drift *drift) {
    const cf_against *report = drift->against;
    if (!drift->finding_count) {
        cf_write(out, "\nNo finding: every output is within the tolerance of ");
        cf_write_percent(out, drift->options.tolerance, 0);
        cf_write(out, ".\n");
        return;
    }
    if (!report->keep_count) {
        cf_write(out, "\nThe layers do not explain this drift. It may come from random numbers, or "
                      "from integers that differ.\n");
        return;
    }
    cf_write(out, "\nKeep %zu node%s in f32, with ", report->keep_count,
             report->keep_count == 1 ? "" : "s");
    cf_write_percent(out, report->kept_weights, 0);
    cf_write(out, " of the weights, for a drift of about ");
    write_error(out, report->expected_drift, 0);
    cf_write(out, ".\nGive ONNX Runtime this list as nodes_to_exclude, or as node_block_list:\n[");
    for (size_t i = 0; i < report->keep_count; i++) {
        cf_write(out, "%s", i ? ",\n " : "");
        cf_write_quoted(out, report->keep[i]);
    }
    cf_write(out, "]\n");
}

void cf_write_against_text(cf_writer *out, const cf_drift *drift) {
    const cf_against *report = drift->against;
    write_outputs(out, report);
    for (size_t i = 0; i < report->layer_count && i < drift->options.top; i++) {
        if (report->layers[i].added == 0) break;
        if (i == 0)
            cf_write(out,
                     "\nThe layers that add most error to the outputs, of %zu:\n"
                     "  adds    local   by            layer\n",
                     report->layer_count);
        write_layer(out, &report->layers[i]);
    }
    write_advice(out, drift);
}

/* JSON. json_pack fails on a NULL, and releases the rest, so only the root needs a check. */

static json_t *range_json(double low, double high) {
    return json_pack("[oo]", cf_number_json(low), cf_number_json(high));
}

static json_t *layer_json(const cf_layer_row *layer) {
    return json_pack("{so so so ss so so so ss so so so}", "node", cf_name_json(layer->node), "op",
                     layer->op ? cf_name_json(layer->op) : json_null(), "value",
                     cf_name_json(layer->value), "part", layer->only_rounds ? "value" : "node",
                     "added_error", cf_number_json(layer->added), "local_error",
                     cf_number_json(layer->local), "drift", cf_number_json(layer->drift), "cause",
                     cause_names[layer->cause], "range", range_json(layer->least, layer->greatest),
                     "step", layer->step ? cf_number_json(layer->step) : json_null(), "limits",
                     layer->step ? range_json(layer->low, layer->high) : json_null());
}

static json_t *output_json(const cf_output_row *output) {
    return json_pack("{so so so}", "name", cf_name_json(output->name), "drift",
                     cf_number_json(output->drift), "cosine", cf_number_json(output->cosine));
}

void cf_write_against_json(cf_writer *out, const cf_drift *drift) {
    const cf_against *report = drift->against;
    json_t *outputs = json_array(), *keep = json_array(), *layers = json_array();
    for (size_t i = 0; i < report->output_count; i++)
        outputs = cf_appended(outputs, output_json(&report->outputs[i]));
    for (size_t i = 0; i < report->keep_count; i++)
        keep = cf_appended(keep, cf_name_json(report->keep[i]));
    for (size_t i = 0; i < report->layer_count; i++)
        layers = cf_appended(layers, layer_json(&report->layers[i]));
    json_t *root =
        json_pack("{ss si sI sf sb so so sf so so}", "format", "castfuse-drift-against", "version",
                  AGAINST_VERSION, "samples", (json_int_t)report->sample_count, "tolerance",
                  drift->options.tolerance, "within_tolerance", !drift->finding_count, "outputs",
                  outputs, "keep_in_f32", keep, "kept_weights", report->kept_weights,
                  "expected_drift", cf_number_json(report->expected_drift), "layers", layers);
    out->failed |= !root || cf_render_json(root, NULL, out) != CF_OK;
    json_decref(root);
}
