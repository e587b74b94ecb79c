/* Outputs that take over the memory of inputs: see cf_run_options. */
#include "onnx/recorder.h"

#include <string.h>

static bool is_wanted(const cf_recorder *recorder, int output) {
    return !recorder->wanted || recorder->wanted[output];
}

bool cf_output_takes_over(const cf_import *node, int output, int input) {
    const cf_recorder *recorder = node->recorder;
    const cf_onnx_graph *graph = recorder->model->graph;
    if (!recorder->takes_over || !cf_has_output(node, output) || !cf_has_input(node, input))
        return false;
    for (int i = 0; i < graph->output_count; i++)
        if (graph->outputs[i].slot == node->node->outputs[output] && is_wanted(recorder, i) &&
            recorder->takes_over[i] >= 0 &&
            graph->inputs[recorder->takes_over[i]].slot == node->node->reads[input])
            return true;
    return false;
}

cf_status cf_check_donors(const cf_onnx_graph *graph, cf_tensor *const *inputs,
                          const int *takes_over) {
    for (int i = 0; takes_over && i < graph->output_count; i++) {
        const int input = takes_over[i];
        if (input == -1) continue;
        if (input < 0 || input >= graph->input_count || !inputs[input] ||
            cf_tensor_is_sequence(inputs[input]) || cf_tensor_dtype(inputs[input]) == CF_STRING)
            return cf_fail(
                CF_ERR_ARGUMENT,
                "output '%.200s' cannot take over input %d: no numbers were given for it",
                graph->outputs[i].name, input);
        for (int earlier = 0; earlier < i; earlier++)
            if (takes_over[earlier] == input)
                return cf_fail(CF_ERR_ARGUMENT, "two outputs take over input '%.200s'",
                               graph->inputs[input].name);
    }
    return CF_OK;
}

static bool is_like(const cf_tensor *output, const cf_onnx_value *input) {
    const cf_dims shape = cf_tensor_shape(output);
    return output && !cf_tensor_is_sequence(output) && cf_tensor_dtype(output) == input->dtype &&
           shape.count == input->shape.count &&
           (!shape.count ||
            !memcmp(shape.at, input->shape.at, (size_t)shape.count * sizeof *shape.at));
}

cf_status cf_check_heirs(const cf_recorder *recorder, cf_onnx_value *const *inputs,
                         cf_tensor *const *outputs) {
    const cf_onnx_graph *graph = recorder->model->graph;
    for (int i = 0; recorder->takes_over && i < graph->output_count; i++) {
        const int input = recorder->takes_over[i];
        if (input < 0 || !is_wanted(recorder, i)) continue;
        if (!is_like(outputs[i], inputs[input]))
            return cf_fail(CF_ERR_ARGUMENT,
                           "output '%.200s' cannot take over input '%.200s': they differ in dtype "
                           "or shape",
                           graph->outputs[i].name, graph->inputs[input].name);
    }
    return CF_OK;
}
