/* Taking a model and its reference through the samples: each layer alone, and then those that
 * remain as more and more nodes are kept in f32. */
#include "core/dtype.h"
#include "drift/against/gap.h"
#include "drift/against/pair.h"

#include <math.h>
#include <stdlib.h>

/* Another order of summation gives an error this small, which is not worth a run to the end. */
static const double NEGLIGIBLE = 2e-6;

typedef struct {
    cf_gap local, drift;
    cf_gap clipped, clipped_entries;
    cf_gap *outputs;
} tally;

typedef struct {
    cf_pair pair;
    cf_tensor *const *samples;
    cf_drift *drift;
    cf_against *report;
    cf_indices outputs; /* The model's slots of those that are compared. */
    cf_gap *output_gaps;
    tally *tallies;
    bool *kept;
} survey;

/* A layer's error may make a later node fail, as a NaN does that becomes an index. */
static bool is_fatal(cf_status status) {
    return status == CF_ERR_MEMORY || status == CF_ERR_CANCELLED;
}

static cf_tensor *reference_tensor(const survey *self, int slot) {
    return cf_side_tensor(&self->pair.reference, self->pair.reference.values[slot]);
}

/* Each step works in a scope and an arena of its own. */

typedef cf_status step_fn(survey *self, int index, cf_arena *arena);

static cf_status take_step(survey *self, step_fn *step, int index) {
    cf_arena arena = {0};
    cf_scope *scope = cf_scope_open();
    cf_status status = step(self, index, &arena);
    cf_scope_close(scope);
    cf_arena_free(&arena);
    return status;
}

static cf_status for_each_sample(survey *self, step_fn *step) {
    for (size_t i = 0; i < self->report->sample_count; i++) {
        cf_status status = take_step(self, step, (int)i);
        if (status != CF_OK) return cf_fail(status, "drift: sample %zu: %s", i, cf_last_error());
    }
    return CF_OK;
}

static cf_status begin_sample(survey *self, int index, cf_arena *arena) {
    size_t width = (size_t)self->pair.model.graph->input_count;
    return cf_begin_sample(&self->pair, width ? self->samples + index * width : NULL, arena);
}

/* Outputs */

static cf_status find_outputs(survey *self) {
    cf_pair *pair = &self->pair;
    const cf_onnx_graph *graph = pair->model.graph, *other = pair->reference.graph;
    if (!(self->outputs.at = CF_NEW(&pair->arena, int, graph->output_count + 1)))
        return CF_ERR_MEMORY;
    for (int i = 0; i < graph->output_count; i++) {
        int slot = graph->outputs[i].slot, target = pair->namesake[slot];
        if (cf_is_tensor(pair->model.values[slot]) &&
            cf_is_tensor(pair->reference.values[target]) &&
            other->last_read[target - other->first_slot] == other->node_count)
            self->outputs.at[self->outputs.count++] = slot;
    }
    if (self->outputs.count) return CF_OK;
    return cf_fail(CF_ERR_ARGUMENT, "the model and the reference have no output of numbers with "
                                    "the same name, so they are not two forms of one model");
}

/* `values` are by the model's slots if `side` is the model, and else by the reference's. */
static cf_status compare_outputs(const survey *self, const cf_side *side,
                                 cf_onnx_value *const *values, cf_gap *gaps) {
    const cf_pair *pair = &self->pair;
    for (int i = 0; i < self->outputs.count; i++) {
        int slot = self->outputs.at[i], target = pair->namesake[slot];
        const cf_onnx_value *value = values[side == &pair->model ? slot : target];
        if (cf_is_tensor(value) && cf_is_tensor(pair->reference.values[target]))
            CF_TRY(
                cf_gap_add(&gaps[i], cf_side_tensor(side, value), reference_tensor(self, target)));
    }
    return CF_OK;
}

static cf_status end_trial(const survey *self, cf_trial *trial, cf_status status, cf_gap *gaps) {
    if (status == CF_OK) status = cf_finish_trial(trial);
    if (status == CF_OK)
        return compare_outputs(self, &self->pair.reference, trial->reference.slots, gaps);
    gaps[0].broken = true;
    return is_fatal(status) ? status : CF_OK;
}

static double worst_error(const survey *self, const cf_gap *gaps) {
    double worst = 0;
    for (int i = 0; i < self->outputs.count; i++)
        worst = fmax(worst, cf_gap_error(&gaps[i]));
    return worst;
}

/* Each layer alone */

static cf_status read_grid(const cf_pair *pair, cf_grid grid, double *low, double *high,
                           double *step) {
    const cf_dtype_info *info = &cf_dtypes[grid.dtype];
    double most = cf_is_float(grid.dtype) ? info->largest : ldexp(1, info->digits) - 1;
    double least = cf_is_float(grid.dtype) ? -most : info->has & CF_HAS_SIGN ? -most - 1 : 0;
    double numbers[2] = {0};
    const int slots[] = {grid.scale, grid.zero};
    for (int i = 0; i < 2 && slots[i] != CF_NO_SLOT; i++)
        CF_TRY(cf_read(cf_cast(cf_side_tensor(&pair->model, pair->model.values[slots[i]]), CF_F64),
                       &numbers[i], sizeof *numbers));
    *step = numbers[0];
    *low = (least - numbers[1]) * *step;
    *high = (most - numbers[1]) * *step;
    return CF_OK;
}

static cf_status measure_clipping(const survey *self, int form, cf_grid grid, cf_gap *gap) {
    if (!grid.scale) return CF_OK;
    double low, high, step;
    CF_TRY(read_grid(&self->pair, grid, &low, &high, &step));
    return cf_gap_add_clipping(gap, reference_tensor(self, self->pair.stands_for[form]),
                               low - step / 2, high + step / 2);
}

static cf_status measure_in_place(const survey *self, const cf_layer *layer, tally *sums) {
    const cf_pair *pair = &self->pair;
    cf_tensor *x = cf_side_tensor(&pair->model, pair->model.values[layer->form]);
    CF_TRY(cf_gap_add(&sums->drift, cf_off_grid(pair, x, pair->grids[layer->form]),
                      reference_tensor(self, layer->target)));
    for (const int *form = layer->entries.at; form < layer->entries.at + layer->entries.count;
         form++)
        CF_TRY(measure_clipping(self, *form, pair->grids[*form], &sums->clipped_entries));
    return measure_clipping(self, layer->form, layer->grid, &sums->clipped);
}

static cf_status try_layer(survey *self, int index, cf_arena *arena) {
    const cf_pair *pair = &self->pair;
    const cf_layer *layer = &pair->layers[index];
    tally *sums = &self->tallies[index];
    CF_TRY(measure_in_place(self, layer, sums));
    cf_trial trial;
    CF_TRY(cf_begin_trial(&trial, pair, arena));
    cf_status status = cf_apply_layer(&trial, layer);
    if (status == CF_OK) {
        CF_TRY(cf_gap_add(&sums->local, trial.reference.slots[layer->target]->tensor,
                          reference_tensor(self, layer->target)));
        if (cf_gap_error(&sums->local) < NEGLIGIBLE && layer->narrowest == CF_F32) return CF_OK;
        if (cf_gap_error(&sums->local) == 0)
            return compare_outputs(self, &pair->reference, pair->reference.values, sums->outputs);
    }
    return end_trial(self, &trial, status, sums->outputs);
}

static const char *copy_text(survey *self, const char *text) {
    return cf_arena_copy(&self->drift->arena, text, strlen(text) + 1, 1);
}

static cf_status start_row(survey *self, const cf_layer *layer, cf_layer_row *row) {
    const cf_side *reference = &self->pair.reference;
    const cf_onnx_node *node = cf_producer(reference, layer->target);
    /* Of a convolution and its Relu, it is the convolution that a reader looks for. */
    for (int i = 0; !layer->only_rounds && i < layer->owners.count; i++)
        if (self->pair.weights[layer->owners.at[i]] >
            self->pair.weights[node - reference->graph->nodes])
            node = &reference->graph->nodes[layer->owners.at[i]];
    row->value = copy_text(self, cf_slot_name(reference, layer->target));
    row->node = node ? copy_text(self, node->label) : row->value;
    row->op = node ? copy_text(self, node->op) : NULL;
    row->only_rounds = layer->only_rounds;
    if (!row->value || !row->node || (node && !row->op)) return CF_ERR_MEMORY;
    if (!layer->grid.scale) return CF_OK;
    return read_grid(&self->pair, layer->grid, &row->low, &row->high, &row->step);
}

/* Dtypes and shapes are known only once both sides have been recorded. */
static cf_status lay_out(survey *self) {
    cf_pair *pair = &self->pair;
    cf_against *report = self->report;
    CF_TRY(find_outputs(self));
    CF_TRY(cf_match_values(pair));
    CF_TRY(cf_find_layers(pair));
    CF_TRY(cf_weigh_nodes(pair));
    self->output_gaps = CF_NEW(&pair->arena, cf_gap, self->outputs.count);
    self->tallies = CF_NEW(&pair->arena, tally, pair->layer_count + 1);
    self->kept = CF_NEW(&pair->arena, bool, pair->reference.graph->node_count + 1);
    report->layers = CF_NEW(&self->drift->arena, cf_layer_row, pair->layer_count + 1);
    report->outputs = CF_NEW(&self->drift->arena, cf_output_row, self->outputs.count);
    if (!self->output_gaps || !self->tallies || !self->kept || !report->layers || !report->outputs)
        return CF_ERR_MEMORY;
    for (int i = 0; i < pair->layer_count; i++) {
        if (!(self->tallies[i].outputs = CF_NEW(&pair->arena, cf_gap, self->outputs.count)))
            return CF_ERR_MEMORY;
        CF_TRY(start_row(self, &pair->layers[i], &report->layers[report->layer_count++]));
    }
    return CF_OK;
}

/* The layers hold for the dtypes and the inputs that the first sample had. */
static cf_status check_like_first(const survey *self, int index) {
    const cf_onnx_graph *graph = self->pair.model.graph;
    for (int i = 0; i < graph->input_count; i++)
        if (!self->samples[i] != !self->samples[(size_t)index * graph->input_count + i])
            return cf_fail(CF_ERR_ARGUMENT, "every sample or none must give the input '%.200s'",
                           graph->inputs[i].name);
    for (int slot = 0; slot < self->pair.model.slot_end; slot++)
        if (self->pair.stands_for[slot] &&
            !(cf_is_tensor(self->pair.model.values[slot]) &&
              cf_is_tensor(self->pair.reference.values[self->pair.stands_for[slot]])))
            return cf_fail(CF_ERR_UNSUPPORTED, "'%.200s' is a tensor in some samples only",
                           cf_slot_name(&self->pair.model, slot));
    return CF_OK;
}

static cf_status try_each_layer(survey *self, int sample, cf_arena *arena) {
    cf_pair *pair = &self->pair;
    CF_TRY(begin_sample(self, sample, arena));
    CF_TRY(sample == 0 ? lay_out(self) : check_like_first(self, sample));
    CF_TRY(cf_evaluate_side(&pair->model, arena));
    CF_TRY(cf_evaluate_side(&pair->reference, arena));
    CF_TRY(compare_outputs(self, &pair->model, pair->model.values, self->output_gaps));
    for (int i = 0; i < pair->layer_count; i++)
        CF_TRY(take_step(self, try_layer, i));
    return CF_OK;
}

static cf_layer_cause cause_of(const cf_layer *layer, const tally *sums) {
    if (layer->narrowest == CF_F32) return CF_LAYER_DIFFERS;
    if (sums->local.broken) return CF_LAYER_OVERFLOWS;
    double clipped = fmax(cf_gap_error(&sums->clipped), cf_gap_error(&sums->clipped_entries));
    if (clipped > M_SQRT1_2 * cf_gap_error(&sums->local)) return CF_LAYER_CLIPS;
    return cf_is_real(layer->narrowest) ? CF_LAYER_ROUNDS : CF_LAYER_IS_COARSE;
}

static cf_status sum_up(survey *self) {
    cf_against *report = self->report;
    for (int i = 0; i < self->pair.layer_count; i++) {
        const tally *sums = &self->tallies[i];
        cf_layer_row *row = &report->layers[i];
        row->added = worst_error(self, sums->outputs);
        row->local = cf_gap_error(&sums->local);
        row->drift = cf_gap_error(&sums->drift);
        row->cause = cause_of(&self->pair.layers[i], sums);
        row->least = sums->local.least;
        row->greatest = sums->local.greatest;
    }
    for (int i = 0; i < self->outputs.count; i++) {
        const char *name = copy_text(self, cf_slot_name(&self->pair.model, self->outputs.at[i]));
        if (!name) return CF_ERR_MEMORY;
        const cf_gap *gap = &self->output_gaps[i];
        report->outputs[report->output_count++] =
            (cf_output_row){name, cf_gap_error(gap), cf_gap_cosine(gap)};
    }
    report->expected_drift = report->drift = worst_error(self, self->output_gaps);
    return CF_OK;
}

/* The layers that remain, together */

static cf_status try_remaining(survey *self, int sample, cf_arena *arena) {
    const cf_pair *pair = &self->pair;
    CF_TRY(begin_sample(self, sample, arena));
    CF_TRY(cf_evaluate_side(&pair->reference, arena));
    cf_trial trial;
    CF_TRY(cf_begin_trial(&trial, pair, arena));
    cf_status status = CF_OK;
    for (int i = 0; status == CF_OK && i < pair->layer_count; i++)
        if (self->report->layers[i].local > 0 && cf_layer_remains(&pair->layers[i], self->kept))
            status = cf_apply_layer(&trial, &pair->layers[i]);
    return end_trial(self, &trial, status, self->output_gaps);
}

static cf_status drift_without(survey *self, cf_indices order, int count, double *drift) {
    cf_mark_owners(&self->pair, order, count, self->kept);
    memset(self->output_gaps, 0, (size_t)self->outputs.count * sizeof *self->output_gaps);
    CF_TRY(for_each_sample(self, try_remaining));
    *drift = worst_error(self, self->output_gaps);
    return CF_OK;
}

/* Errors hide and feed each other, so each length of the list is tried, and not worked out. If
 * all the layers together fall far short of the model's drift, no list would help. */
static cf_status choose_nodes(survey *self) {
    cf_against *report = self->report;
    cf_indices order;
    CF_TRY(cf_order_by_worth(&self->pair, report->layers, &order));
    if (!order.count) return CF_OK;
    double drift;
    CF_TRY(drift_without(self, order, 0, &drift));
    if (drift < fmin(self->drift->options.tolerance, report->drift / 2)) return CF_OK;
    int too_few = 0, enough = order.count;
    while (too_few + 1 < enough && isinf(report->layers[order.at[too_few + 1]].local))
        too_few++;
    while (enough - too_few > 1) {
        int middle = (too_few + enough) / 2;
        CF_TRY(drift_without(self, order, middle, &drift));
        bool suffices = drift <= self->drift->options.tolerance;
        *(suffices ? &enough : &too_few) = middle;
        if (suffices) report->expected_drift = drift;
    }
    if (enough == order.count) CF_TRY(drift_without(self, order, enough, &report->expected_drift));
    cf_mark_owners(&self->pair, order, enough, self->kept);
    return cf_list_kept(&self->pair, self->kept, &self->drift->arena, report);
}

static int by_added_error(const void *left, const void *right) {
    const cf_layer_row *a = left, *b = right;
    if (a->added != b->added) return a->added > b->added ? -1 : 1;
    return a->order - b->order;
}

static cf_status run_survey(survey *self, const cf_model *model, const cf_model *reference) {
    cf_against *report = self->report;
    CF_TRY(cf_pair_init(&self->pair, model, reference));
    CF_TRY(for_each_sample(self, try_each_layer));
    CF_TRY(sum_up(self));
    for (size_t i = 0; i < report->output_count; i++)
        self->drift->finding_count += report->outputs[i].drift > self->drift->options.tolerance;
    if (self->drift->finding_count) CF_TRY(choose_nodes(self));
    for (size_t i = 0; i < report->layer_count; i++)
        report->layers[i].order = (int)i;
    qsort(report->layers, report->layer_count, sizeof *report->layers, by_added_error);
    return CF_OK;
}

cf_status cf_survey(const cf_model *model, const cf_model *reference, cf_tensor *const *samples,
                    size_t sample_count, cf_drift *report) {
    survey self = {.samples = samples, .drift = report};
    if (!(report->against = self.report = CF_NEW(&report->arena, cf_against, 1)))
        return CF_ERR_MEMORY;
    self.report->sample_count = sample_count;
    cf_status status = run_survey(&self, model, reference);
    cf_arena_free(&self.pair.arena);
    return status;
}
