/* The report's "recorded" and "planned" nodes. */
#include "core/numeral.h"
#include "dump/reporter.h"
#include "exec/matmul/blocks/formats.h"
#include "exec/matmul/quantized.h"
#include "graph/window.h"

#include <inttypes.h>

typedef struct {
    const cf_graph *graph;
    const char **names;
} graph_view;

/* The values of a constant of one element, or NULL. */
static const void *scalar_of(const cf_reporter *self, const cf_node *node) {
    if (node->op == CF_OP_LITERAL) return node->attrs.at;
    if (node->op != CF_OP_DATA || node->size != 1 || node->dtype == CF_STRING) return NULL;
    /* A leaf that only folded constants read keeps a slot that is no longer its own. */
    if (self->plan->fates[node->origin].planned < 0 || node->slot < self->frame->input_count)
        return NULL;
    const cf_buffer *buffer = self->frame->constants[node->slot - self->frame->input_count];
    return buffer ? buffer->data : NULL;
}

static void write_strides(cf_writer *out, cf_dims attrs) {
    cf_write(out, "strides ");
    for (int i = 1; i < attrs.count; i++)
        cf_write(out, "%s%" PRId64, i > 1 ? "," : "", attrs.at[i]);
    if (attrs.count == 1) cf_write(out, "none");
    if (attrs.at[0]) cf_write(out, " from %" PRId64, attrs.at[0]);
}

static void write_window(cf_writer *out, const cf_node *node) {
    cf_sliding sliding = cf_sliding_of(node->attrs.at);
    if (node->op == CF_OP_POOL) cf_write(out, node->mode & CF_POOL_MAX ? "maximum, " : "sum, ");
    if (node->mode & CF_CONV_TRANSPOSED) cf_write(out, "transposed, ");
    for (int i = 0; i < sliding.rank; i++)
        cf_write(out, "%s%" PRId64, i ? "x" : "window ", sliding.along[i].kernel);
    for (int i = 0; i < sliding.rank; i++)
        cf_write(out, "%s%" PRId64, i ? "x" : ", stride ", sliding.along[i].stride);
    if (sliding.groups > 1) cf_write(out, ", %" PRId64 " groups", sliding.groups);
}

/* What the op's name and operands leave unsaid. */
static void write_detail(cf_writer *out, const cf_graph *graph, const cf_node *node) {
    static const char *const cast_modes[] = {"", "saturating", "checked", ""};
    const int64_t *attrs = node->attrs.at;
    switch (node->op) {
    case CF_OP_CAST: cf_write(out, "%s", cast_modes[node->mode & CF_CAST_MODE_MASK]); break;
    case CF_OP_REDUCE: cf_write(out, "%s over %" PRId64, cf_ops[node->mode].name, attrs[1]); break;
    case CF_OP_MATMUL:
    case CF_OP_MATMUL_INT:
    case CF_OP_MATMUL_BLOCKS:
        cf_write(out, "batch %" PRId64 ", m %" PRId64 ", n %" PRId64 ", k %" PRId64, attrs[0],
                 attrs[1], attrs[2], attrs[3]);
        if (node->mode)
            cf_write(out, node->mode == CF_ON_CHANNELS ? ", depthwise" : ", on windows");
        if (node->op == CF_OP_MATMUL_BLOCKS)
            cf_write(out, ", %s weights%s", cf_block_formats[attrs[4 + CF_BLOCKS_FORMAT]].name,
                     attrs[4 + CF_BLOCKS_ON_BYTES] ? ", i8 activations" : "");
        break;
    case CF_OP_CONV:
    case CF_OP_CONV_INT:
    case CF_OP_POOL: write_window(out, node); break;
    case CF_OP_VIEW:
    case CF_OP_PLACE:
        if (node->op == CF_OP_VIEW && cf_node_is_reshape(graph, node))
            cf_write(out, "reshape");
        else
            write_strides(out, node->attrs);
        break;
    default: break;
    }
}

static void put_operands(cf_reporter *self, json_t *entry, const graph_view *view,
                         const cf_node *node) {
    json_t *inputs = cf_put(self, entry, "inputs", json_array());
    json_t *operands = cf_put(self, entry, "operands", json_array());
    for (int i = 0; i < node->input_count; i++) {
        cf_put_int(self, inputs, NULL, node->in[i]);
        const cf_node *operand = &view->graph->nodes[node->in[i]];
        const void *scalar = scalar_of(self, operand);
        cf_put_text(self, operands, NULL,
                    scalar
                        ? cf_numeral_of(cf_number_load(operand->dtype, scalar), operand->dtype).text
                        : view->names[node->in[i]]);
    }
}

static json_t *put_node(cf_reporter *self, json_t *list, const graph_view *view, int n) {
    const cf_node *node = &view->graph->nodes[n];
    json_t *entry = cf_put(self, list, NULL, json_object());
    cf_put_int(self, entry, "id", n);
    cf_put_text(self, entry, "name", view->names[n]);
    cf_put_text(self, entry, "label", cf_label_of(self, node->origin));
    cf_put_text(self, entry, "op", node->op == CF_OP_PLACEHOLDER ? "input" : cf_ops[node->op].name);
    cf_put_text(self, entry, "dtype", cf_dtypes[node->dtype].name);
    json_t *shape = cf_put(self, entry, "shape", json_array());
    for (int i = 0; i < node->shape.count; i++)
        cf_put_int(self, shape, NULL, node->shape.at[i]);
    put_operands(self, entry, view, node);
    write_detail(&self->words, view->graph, node);
    if (self->words.size) cf_put_words(self, entry, "detail");
    const void *scalar = scalar_of(self, node);
    if (scalar)
        cf_put_text(self, entry, "value",
                    cf_numeral_of(cf_number_load(node->dtype, scalar), node->dtype).text);
    return entry;
}

void cf_put_removal(cf_reporter *self, json_t *parent, int recorded) {
    const cf_fate *fate = &self->plan->fates[recorded];
    cf_put_reason(self, parent, fate->why, "see",
                  fate->other < 0 ? NULL : self->recorded_names[fate->other]);
}

static void put_fate(cf_reporter *self, json_t *entry, json_t *dropped, int n) {
    const cf_fate *fate = &self->plan->fates[n];
    if (fate->planned >= 0) cf_put_int(self, entry, "planned", fate->planned);
    if (fate->why) cf_put_removal(self, cf_put(self, entry, "removed", json_object()), n);
    if (fate->floats)
        cf_put_reason(self, cf_put(self, entry, "in_floats", json_object()), fate->floats, "",
                      NULL);
    if (fate->widened) cf_put_int(self, dropped, NULL, n);
}

static void put_place(cf_reporter *self, json_t *entry, int n) {
    static const char *const storages[] = {"registers", "given", "output", "workspace", "given"};
    const cf_place *place = &self->plan->places[n];
    cf_put_int(self, entry, "recorded", self->plan->graph.nodes[n].origin);
    cf_put_text(self, entry, "storage", storages[place->storage]);
    if (place->storage != CF_IN_OUTPUT && place->storage != CF_IN_WORKSPACE) return;
    cf_put_reason(self, cf_put(self, entry, "stored", json_object()), place->why, "read by",
                  place->reader < 0 ? NULL : self->planned_names[place->reader]);
}

void cf_report_graphs(cf_reporter *self, json_t *report) {
    const graph_view recorded = {self->plan->recorded, self->recorded_names};
    const graph_view planned = {&self->plan->graph, self->planned_names};
    json_t *outputs = cf_put(self, report, "outputs", json_array());
    for (int i = 0; i < recorded.graph->output_count; i++) {
        json_t *output = cf_put(self, outputs, NULL, json_object());
        cf_put_text(self, output, "name", recorded.names[recorded.graph->outputs[i]]);
        cf_put_int(self, output, "recorded", recorded.graph->outputs[i]);
        cf_put_int(self, output, "planned", planned.graph->outputs[i]);
    }
    json_t *dropped = cf_put(self, report, "dropped_roundings", json_array());
    json_t *list = cf_put(self, report, "recorded", json_array());
    for (int n = 0; n < recorded.graph->count; n++)
        if (self->shows_recorded[n]) put_fate(self, put_node(self, list, &recorded, n), dropped, n);
    list = cf_put(self, report, "planned", json_array());
    for (int n = 0; n < planned.graph->count; n++)
        if (self->shows_planned[n]) put_place(self, put_node(self, list, &planned, n), n);
}
