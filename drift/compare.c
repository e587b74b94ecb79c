/* One node in both runs. Its importer is called once for each of cf_versions, on other operands. */
#include "core/dtype.h"
#include "core/integers.h"
#include "core/memory.h"
#include "drift/measure.h"
#include "drift/twins.h"

#include <math.h>

typedef enum { EXACT, LOCAL, WIDE, PROBE, VERSION_COUNT } version;

/* Ops of which only the first few inputs are data. The rest decide a shape, and stay in f32 when a
 * model is converted. An op with no data, or one that is random, gives what both runs share. */
static const struct {
    const char *op;
    int data_inputs;
} special_ops[] = {
    {"Resize", 1},           {"Upsample", 1},      {"Constant", 0},
    {"ConstantOfShape", 0},  {"EyeLike", 0},       {"Range", 0},
    {"BitCast", 0},          {"Bernoulli", 0},     {"RandomNormal", 0},
    {"RandomNormalLike", 0}, {"RandomUniform", 0}, {"RandomUniformLike", 0},
};

typedef struct {
    cf_lockstep *run;
    cf_import *import;
    const cf_onnx_node *node;
    cf_dtype as_dtype;
    int data_inputs;
    bool is_cast;
    cf_onnx_value **inputs;                 /* The exact run's. */
    cf_onnx_value **outputs[VERSION_COUNT]; /* NULL for a version that could not be computed. */
    bool reads_mask, reads_broken, reads_drift;
    double digits_error; /* The largest among its inputs. */
} visit;

static int count_data_inputs(const cf_import *import) {
    const cf_onnx_node *node = import->node;
    for (size_t i = 0; i < CF_COUNT(special_ops); i++)
        if (strcmp(node->op, special_ops[i].op) == 0) return special_ops[i].data_inputs;
    const cf_onnx_value *training =
        strcmp(node->op, "Dropout") == 0 ? cf_input_value(import, 2) : NULL;
    bool is_random = training && !(training->host && training->size == 1 && !training->host[0]);
    return is_random ? 0 : node->input_count;
}

static bool is_compared(const cf_onnx_value *value) {
    return value && value->kind == CF_VALUE_TENSOR &&
           (cf_is_half(value->dtype) || value->dtype == CF_F32 || value->dtype == CF_F64);
}

static cf_dtype dtype_in_exact_run(const visit *self, const cf_onnx_value *value) {
    return value->dtype == CF_F32 ? self->as_dtype : value->dtype;
}

/* NULL unless the wide run has a value of its own. */
static const cf_twin *twin_of_input(const visit *self, int index) {
    const cf_twin *twin = &self->run->twins[self->node->reads[index]];
    return twin->wide && self->inputs[index] && twin->exact == self->inputs[index]->tensor ? twin
                                                                                           : NULL;
}

/* A value caches the tensor that is made for it, and may borrow its shape or its elements from
 * another's. Here either tensor could be released before the value is next read. */
static cf_onnx_value *private_copy(cf_import *import, const cf_onnx_value *value) {
    cf_onnx_value *copy = value ? cf_value_copy(import->recorder->arena, value) : NULL;
    if (value && !copy) cf_import_check(import, CF_ERR_MEMORY);
    return copy;
}

static void survey_input(visit *self, int index) {
    const cf_twin *twin = twin_of_input(self, index);
    bool has_mask = twin && twin->has_mask;
    if (twin) {
        self->reads_drift = true;
        self->reads_broken |= twin->broken > 0;
        self->digits_error = fmax(self->digits_error, twin->digits_error);
    } else if (is_compared(self->inputs[index])) {
        cf_tensor *x =
            cf_value_tensor(self->import, private_copy(self->import, self->inputs[index]));
        if (x) cf_import_check(self->import, cf_find_mask(x, &has_mask));
    }
    self->reads_mask |= has_mask;
}

static cf_tensor *operand_tensor(const visit *self, int index, cf_tensor *x, version which) {
    const cf_twin *twin = twin_of_input(self, index);
    if (index >= self->data_inputs) {
        if (cf_tensor_dtype(x) != CF_F32) return x;
        return twin && cf_is_half(self->as_dtype) ? twin->wide : x;
    }
    if (which == EXACT) {
        bool converts = !twin && cf_tensor_dtype(x) == CF_F32 && cf_is_half(self->as_dtype);
        return converts ? cf_as_if_half(x, self->as_dtype, self->reads_mask) : x;
    }
    if (which == LOCAL || !twin) return cf_widened(x);
    return which == PROBE && twin->digits_error > 0 ? cf_with_digits_of(twin->wide, twin->digits)
                                                    : twin->wide;
}

static cf_onnx_value *operand(const visit *self, int index, version which) {
    cf_onnx_value *value = private_copy(self->import, self->inputs[index]);
    cf_tensor *x = is_compared(value) ? cf_value_tensor(self->import, value) : NULL;
    cf_tensor *changed = x ? operand_tensor(self, index, x, which) : NULL;
    if (changed == x) return value;
    cf_onnx_value *result = cf_tensor_value(self->import, changed);
    if (result) result->sources = value->sources;
    return result;
}

/* A cast names its dtype, so wider operands alone would not keep it from rounding. */
static cf_tensor *record(const visit *self, version which) {
    if (which != EXACT && self->is_cast && cf_is_half(self->outputs[EXACT][0]->dtype))
        return cf_cast(cf_input(self->import, 0), CF_F32);
    return self->node->row->import(self->import);
}

/* Leaves the recorder's slots as they were. */
static cf_onnx_value **import_version(const visit *self, version which) {
    cf_import *import = self->import;
    const cf_onnx_node *node = self->node;
    cf_onnx_value **slots = import->recorder->slots;
    cf_onnx_value **outputs = cf_scratch(import, (size_t)node->output_count + 1, sizeof *outputs);
    for (int i = 0; i < node->input_count; i++)
        if (self->inputs[i]) slots[node->reads[i]] = operand(self, i, which);
    if (!cf_import_failed(import)) cf_set_output(import, 0, record(self, which));
    for (int i = 0; i < node->output_count; i++) {
        if (outputs) outputs[i] = private_copy(import, slots[node->outputs[i]]);
        slots[node->outputs[i]] = NULL;
    }
    for (int i = 0; i < node->input_count; i++)
        slots[node->reads[i]] = self->inputs[i];
    return cf_import_failed(import) ? NULL : outputs;
}

/* The wide run starts afresh after a node that does not take its operands in f32. */
static bool import_references(visit *self) {
    cf_recorder *recorder = self->import->recorder;
    for (version which = LOCAL; which < VERSION_COUNT; which++) {
        bool repeats = which == WIDE ? !self->reads_drift : which == PROBE && !self->digits_error;
        self->outputs[which] = repeats ? self->outputs[which - 1] : import_version(self, which);
        if (self->outputs[which]) continue;
        if (recorder->status != CF_ERR_MEMORY && recorder->status != CF_ERR_CANCELLED)
            recorder->status = CF_OK;
        return false;
    }
    return true;
}

/* The report's nodes */

static const char *copy_text(cf_drift *report, const char *text) {
    return cf_arena_copy(&report->arena, text, strlen(text) + 1, 1);
}

static cf_drift_node *new_entry(cf_drift *report, const cf_onnx_node *node) {
    cf_drift_node *entry = CF_NEW(&report->arena, cf_drift_node, 1);
    if (!entry || !(entry->name = copy_text(report, node->label)) ||
        !(entry->op = copy_text(report, node->op)) ||
        cf_reserve(&report->nodes, &report->node_room, report->node_count + 1, sizeof entry))
        return NULL;
    entry->order = report->node_count;
    return report->nodes[report->node_count++] = entry;
}

static cf_drift_node *entry_of(const visit *self) {
    const int *slot = self->node->outputs;
    while (*slot == CF_NO_SLOT)
        slot++;
    cf_drift_node **entry = &self->run->nodes[*slot];
    if (!*entry && !(*entry = new_entry(self->run->report, self->node))) return NULL;
    (*entry)->feeder_count = 0;
    for (int i = 0; i < self->node->input_count && (*entry)->feeder_count < CF_MOST_FEEDERS; i++) {
        const cf_twin *twin = twin_of_input(self, i);
        if (twin) (*entry)->feeders[(*entry)->feeder_count++] = twin->source;
    }
    return *entry;
}

static cf_drift_cause cause_of_magnifying(const char *op) {
    static const char *const sums[] = {"Add",  "Sub",  "Sum",    "Mean",    "MatMul",
                                       "Gemm", "Conv", "Einsum", "Average", "Norm"};
    for (size_t i = 0; i < CF_COUNT(sums); i++)
        if (strstr(op, sums[i])) return CF_BY_CANCELLATION;
    return CF_BY_SENSITIVITY;
}

static void note_error(const visit *self, cf_drift_node *entry, const cf_measures *found) {
    /* Passing on the rounding of an input adds nothing, and the probe is only an estimate: no node
     * has magnified more error than its output has. */
    double magnified = fmin(fmax(found->response - self->digits_error, 0), found->drift);
    double added = hypot(found->rounding, magnified);
    entry->drift = fmax(entry->drift, found->drift);
    entry->gain = fmax(entry->gain, self->digits_error ? found->response / self->digits_error : 0);
    if (added <= entry->added) return;
    entry->added = added;
    entry->flushed = found->flushed;
    /* More than one rounding can explain: it magnifies that of a weight or of a model's input. */
    bool excessive = found->rounding > ldexp(1, 1 - cf_dtypes[entry->dtype].digits);
    if (magnified <= found->rounding && found->mostly_underflow)
        entry->cause = CF_BY_UNDERFLOW;
    else if (magnified > found->rounding || excessive)
        entry->cause = cause_of_magnifying(entry->op);
    else
        entry->cause = CF_BY_ROUNDING;
}

static void note_range(const visit *self, cf_drift_node *entry, const cf_measures *found) {
    const cf_dtype_info *info = &cf_dtypes[entry->dtype];
    double least = ldexp(1, info->min_exponent - info->digits + 1);
    entry->largest = fmax(entry->largest, found->largest);
    entry->overflows |= found->largest > info->largest;
    entry->vanishes |=
        found->typical > 0 && found->typical * self->run->report->options.tolerance < least;
    const cf_breakage *breakage = &found->breakage;
    if (entry->fault || self->reads_broken || !(breakage->infinities + breakage->nans)) return;
    entry->fault = isnan(breakage->exact) ? CF_DRIFT_NAN : CF_DRIFT_OVERFLOW;
    entry->breakage = *breakage;
    entry->broke_at = ++self->run->breakages;
}

/* Outputs */

/* False if the runs disagree on the shape. */
static bool gather_versions(const visit *self, int index, cf_versions *versions) {
    cf_tensor *tensors[VERSION_COUNT];
    for (version which = EXACT; which < VERSION_COUNT; which++) {
        cf_onnx_value *value = self->outputs[which][index];
        if (!is_compared(value) || !cf_same_dims(value->shape, self->outputs[EXACT][index]->shape))
            return false;
        tensors[which] = cf_value_tensor(self->import, value);
    }
    *versions =
        (cf_versions){tensors[EXACT], tensors[LOCAL], cf_widened(tensors[WIDE]), tensors[PROBE]};
    return !cf_import_failed(self->import);
}

static cf_status compare_output(const visit *self, const cf_versions *versions, cf_dtype dtype,
                                cf_twin *twin) {
    cf_measures found;
    CF_TRY(cf_measure(versions, dtype, self->reads_mask, &found));
    if (!(twin->source = entry_of(self))) return CF_ERR_MEMORY;
    if (!cf_is_half(twin->source->dtype)) twin->source->dtype = dtype;
    note_error(self, twin->source, &found);
    note_range(self, twin->source, &found);

    twin->wide = found.has_mask ? cf_with_masks_of(versions->wide, twin->exact) : versions->wide;
    twin->drift = found.drift;
    twin->broken = found.breakage.infinities + found.breakage.nans;
    twin->has_mask = found.has_mask;
    const cf_twin *cast_from = self->is_cast ? twin_of_input(self, 0) : NULL;
    twin->digits = dtype == CF_F32 && cast_from ? cast_from->digits : dtype;
    CF_TRY(cf_eval(twin->wide));
    if (!cf_is_half(twin->digits)) return CF_OK;
    return cf_measure_digits(twin->wide, twin->digits, twin->has_mask, &twin->digits_error);
}

static bool needs_comparing(const visit *self, const cf_onnx_value *output) {
    return self->data_inputs > 0 && is_compared(output) &&
           (self->reads_drift || cf_is_half(dtype_in_exact_run(self, output)));
}

static cf_status finish_output(const visit *self, int index, bool has_references) {
    cf_onnx_value *value = self->outputs[EXACT][index];
    bool compares = needs_comparing(self, value);
    if (compares && !cf_value_tensor(self->import, value)) return CF_ERR_MEMORY;
    if (compares && value->dtype != dtype_in_exact_run(self, value)) {
        value->tensor = cf_as_if_half(value->tensor, self->as_dtype, false);
        value->host = NULL;
    }
    /* Evaluating lets go of the operands. A constant's are weights, and stay anyway. */
    if (value->kind == CF_VALUE_TENSOR && value->tensor && (compares || !self->node->constant))
        CF_TRY(cf_eval(value->tensor));
    cf_twin twin = {.exact = value->tensor};
    cf_versions versions;
    if (compares && has_references && gather_versions(self, index, &versions))
        CF_TRY(compare_output(self, &versions, dtype_in_exact_run(self, value), &twin));
    cf_twin_set(&self->run->twins[self->node->outputs[index]], twin);
    cf_set_value(self->import, index, value);
    return CF_OK;
}

static void visit_node(visit *self) {
    const cf_onnx_node *node = self->node;
    for (int i = 0; i < node->input_count; i++)
        self->inputs[i] = cf_input_value(self->import, i);
    for (int i = 0; i < node->input_count && i < self->data_inputs; i++)
        survey_input(self, i);
    if (!(self->outputs[EXACT] = import_version(self, EXACT))) return;
    bool compares = false;
    for (int i = 0; i < node->output_count; i++)
        compares |= needs_comparing(self, self->outputs[EXACT][i]);
    bool has_references = compares && import_references(self);
    for (int i = 0; i < node->output_count && !cf_import_failed(self->import); i++)
        if (self->outputs[EXACT][i])
            cf_import_check(self->import, finish_output(self, i, has_references));
}

void cf_compare_node(cf_lockstep *self, cf_import *import) {
    const cf_onnx_node *node = import->node;
    visit current = {
        .run = self,
        .import = import,
        .node = node,
        .as_dtype = self->report->options.as_dtype,
        .data_inputs = count_data_inputs(import),
        .is_cast = strcmp(node->op, "Cast") == 0 || strcmp(node->op, "CastLike") == 0,
        .inputs = cf_scratch(import, (size_t)node->input_count + 1, sizeof(cf_onnx_value *)),
    };
    if (!current.inputs) return;
    cf_scope *scope = cf_scope_open();
    visit_node(&current);
    cf_scope_close(scope);
}
