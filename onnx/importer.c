/* What an importer asks of its node. evaluate.c has the questions that may need an evaluation. */
#include "onnx/limits.h"
#include "onnx/recorder.h"
#include "onnx/schema.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* The node */

int cf_opset(const cf_import *node) { return node->node->opset; }
int cf_variant(const cf_import *node) { return node->node->row->variant; }
bool cf_import_failed(const cf_import *node) { return node->recorder->status != CF_OK; }

/* No op can be recorded without a tensor or the device, so the label is set when one of those is
 * asked for. Most nodes of a model only do shape arithmetic, and never pay for it. */
static void start_recording(const cf_import *node) {
    cf_recorder *recorder = node->recorder;
    if (recorder->labelled == node) return;
    recorder->labelled = node;
    recorder->recorded_nodes++;
    cf_scope_label(node->node->label);
}

cf_device *cf_import_device(const cf_import *node) {
    start_recording(node);
    return node->recorder->model->device;
}

cf_tensor *cf_refuse(cf_import *node, cf_status status, const char *format, ...) {
    cf_recorder *recorder = node->recorder;
    if (recorder->status != CF_OK) return NULL;
    recorder->status = status;
    recorder->blocked_by = node->sources;
    int used = snprintf(recorder->message, CF_ERROR_BYTES,
                        "node '%.200s' (%.200s): ", node->node->label, node->node->op);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(recorder->message + used, (size_t)(CF_ERROR_BYTES - used), format, arguments);
    va_end(arguments);
    return NULL;
}

bool cf_import_check(cf_import *node, cf_status status) {
    if (status != CF_OK) cf_refuse(node, status, "%s", cf_last_error());
    return !cf_import_failed(node);
}

static void *allocated(cf_import *node, void *memory) {
    if (!memory) cf_import_check(node, CF_ERR_MEMORY);
    return memory;
}

void *cf_scratch(cf_import *node, size_t count, size_t size) {
    /* A few bytes of a model can ask for any number of tables, of any length. */
    enum { LARGEST_UNCOUNTED = 1 << 20 };
    const cf_recorder *recorder = node->recorder;
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
    if (bytes > LARGEST_UNCOUNTED) {
        size_t limit = (size_t)cf_device_get(recorder->model->device, CF_SETTING_MEMORY_LIMIT);
        if (cf_avoids_work(recorder))
            cf_give_up_plan(node, "it needs a large table");
        else if (bytes > limit || recorder->arena->total > limit - bytes)
            cf_refuse(node, CF_ERR_MEMORY,
                      "out of memory: a table of %zu entries would pass the device's memory "
                      "limit of %zu bytes",
                      count, limit);
        if (cf_import_failed(node)) return NULL;
    }
    return allocated(node, cf_arena_alloc(recorder->arena, count, size));
}

bool cf_count_item_bytes(cf_import *node, size_t count, size_t bytes_each) {
    cf_recorder *recorder = node->recorder;
    if (count > (CF_ONNX_MOST_ITEM_BYTES - recorder->item_bytes) / bytes_each)
        cf_refuse(node, CF_ERR_LIMIT,
                  "sequences and gathered outputs have too many items: describing them passes the "
                  "limit of %d bytes",
                  CF_ONNX_MOST_ITEM_BYTES);
    else
        recorder->item_bytes += count * bytes_each;
    return !cf_import_failed(node);
}

/* Values */

cf_tensor *cf_value_tensor(cf_import *node, cf_onnx_value *value) {
    if (!value || value->kind == CF_VALUE_NOTHING) return NULL;
    cf_device *device = cf_import_device(node);
    if (value->tensor) return value->tensor;
    cf_tensor *tensor = cf_tensor_of_host(device, value);
    if (cf_import_check(node, cf_tensor_status(tensor)) && value->home == node->recorder->arena)
        value->tensor = tensor;
    return tensor;
}

cf_onnx_value *cf_tensor_value(cf_import *node, cf_tensor *tensor) {
    if (cf_import_failed(node) || !cf_import_check(node, cf_tensor_status(tensor))) return NULL;
    cf_onnx_value *value = allocated(node, cf_value_of_tensor(node->recorder->arena, tensor));
    if (value) value->sources = node->sources;
    return value;
}

cf_onnx_value *cf_host_value(cf_import *node, cf_dtype dtype, cf_dims shape, const int64_t *words) {
    if (!words) return NULL;
    return allocated(node, cf_value_of_host(node->recorder->arena, dtype, shape, words));
}

cf_onnx_value *cf_host_scalar(cf_import *node, cf_dtype dtype, int64_t word) {
    int64_t *kept = cf_scratch(node, 1, sizeof *kept);
    if (kept) *kept = word;
    return cf_host_value(node, dtype, CF_NO_DIMS, kept);
}

cf_onnx_value *cf_nothing(cf_import *node) {
    cf_onnx_value *value = cf_scratch(node, 1, sizeof *value);
    if (value) value->kind = CF_VALUE_NOTHING;
    return value;
}

/* Inputs */

int cf_input_count(const cf_import *node) { return node->node->input_count; }
bool cf_has_input(const cf_import *node, int index) { return cf_input_value(node, index) != NULL; }

cf_tensor *cf_input(cf_import *node, int index) {
    return cf_value_tensor(node, cf_input_value(node, index));
}

cf_dims cf_input_shape(const cf_import *node, int index) {
    const cf_onnx_value *value = cf_input_value(node, index);
    return value ? value->shape : CF_NO_DIMS;
}

cf_dtype cf_input_dtype(const cf_import *node, int index) {
    const cf_onnx_value *value = cf_input_value(node, index);
    return value ? value->dtype : CF_F32;
}

bool cf_expect_rank(cf_import *node, int index, int least, int most) {
    cf_dims shape = cf_input_shape(node, index);
    if (shape.count < least || shape.count > most)
        cf_refuse(node, CF_ERR_SHAPE, "input %d must have a rank of %s%d, not the shape %s", index,
                  least == most         ? ""
                  : shape.count < least ? "at least "
                                        : "at most ",
                  shape.count < least ? least : most, cf_show_dims(shape).text);
    return !cf_import_failed(node);
}

int cf_axis_in(cf_import *node, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    cf_refuse(node, CF_ERR_SHAPE, "the axis %" PRId64 " is out of range for rank %d", axis, rank);
    return 0;
}

/* Attributes */

const cf_onnx_attribute *cf_find_attr(const cf_import *node, const char *name) {
    for (int i = 0; i < node->node->attribute_count; i++)
        if (strcmp(node->node->attributes[i].name, name) == 0) return &node->node->attributes[i];
    return NULL;
}

bool cf_has_attr(const cf_import *node, const char *name) {
    return cf_find_attr(node, name) != NULL;
}

cf_dims cf_attr_ints(const cf_import *node, const char *name) {
    const cf_onnx_attribute *attribute = cf_find_attr(node, name);
    return attribute ? cf_dims_of(attribute->ints, attribute->count) : CF_NO_DIMS;
}

cf_reals cf_attr_floats(const cf_import *node, const char *name) {
    const cf_onnx_attribute *attribute = cf_find_attr(node, name);
    return attribute ? (cf_reals){attribute->count, attribute->floats} : (cf_reals){0};
}

const char *cf_attr_string_at(const cf_import *node, const char *name, int index) {
    const cf_onnx_attribute *attribute = cf_find_attr(node, name);
    return attribute && index < attribute->count ? attribute->strings[index].data : NULL;
}

int64_t cf_attr_int(const cf_import *node, const char *name, int64_t otherwise) {
    cf_dims list = cf_attr_ints(node, name);
    return list.count ? list.at[0] : otherwise;
}

double cf_attr_float(const cf_import *node, const char *name, double otherwise) {
    cf_reals list = cf_attr_floats(node, name);
    return list.count ? list.at[0] : otherwise;
}

const char *cf_attr_string(const cf_import *node, const char *name, const char *otherwise) {
    const char *string = cf_attr_string_at(node, name, 0);
    return string ? string : otherwise;
}

cf_tensor *cf_attr_tensor(cf_import *node, const char *name) {
    const cf_onnx_attribute *attribute = cf_find_attr(node, name);
    return attribute ? cf_value_tensor(node, attribute->tensor) : NULL;
}

bool cf_attr_flag(cf_import *node, const char *name, bool otherwise) {
    int64_t flag = cf_attr_int(node, name, otherwise);
    if (flag == 0 || flag == 1) return flag;
    cf_refuse(node, CF_ERR_UNSUPPORTED, "the attribute '%s' must be 0 or 1, not %" PRId64, name,
              flag);
    return otherwise;
}

int cf_attr_choice(cf_import *node, const char *name, const char *choices) {
    const char *chosen = cf_attr_string(node, name, NULL), *choice = choices;
    if (!chosen) return 0;
    for (int position = 0; *choice; position++) {
        size_t length = strcspn(choice, " ");
        if (strncmp(choice, chosen, length) == 0 && chosen[length] == 0) return position;
        choice += length + (choice[length] == ' ');
    }
    cf_refuse(node, CF_ERR_UNSUPPORTED, "the attribute '%s' is '%.200s', which is none of: %s",
              name, chosen, choices);
    return 0;
}

cf_dtype cf_attr_dtype(cf_import *node, const char *name, cf_dtype otherwise) {
    int64_t code = cf_attr_int(node, name, 0);
    const cf_onnx_type *type = code ? cf_onnx_type_of_code(code) : NULL;
    if (code && !type)
        cf_refuse(node, cf_last_status(), "the attribute '%s': %s", name, cf_last_error());
    return type ? type->dtype : otherwise;
}

/* Outputs */

int cf_output_count(const cf_import *node) { return node->node->output_count; }

bool cf_wants_output(const cf_import *node, int index) {
    const cf_onnx_frame *frame = node->recorder->frame;
    return index < node->node->output_count &&
           cf_slot_is_read(frame->graph, frame->last_read, node->node->outputs[index]);
}

bool cf_has_output(const cf_import *node, int index) {
    return index < node->node->output_count && node->node->outputs[index] != CF_NO_SLOT;
}

void cf_set_value(cf_import *node, int index, cf_onnx_value *value) {
    if (cf_has_output(node, index)) node->recorder->slots[node->node->outputs[index]] = value;
}

void cf_set_output(cf_import *node, int index, cf_tensor *tensor) {
    if (tensor && cf_has_output(node, index))
        cf_set_value(node, index, cf_tensor_value(node, tensor));
}
