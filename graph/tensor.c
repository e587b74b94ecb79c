/* The life of a node: made, published and released. */
#include "graph/tensor.h"

#include "core/author.h"
#include "core/device.h"
#include "core/error.h"
#include "core/lock.h"
#include "core/nest.h"
#include "core/refs.h"
#include "graph/graph.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static cf_tensor out_of_memory = {.refs = INT64_MAX / 2, .status = CF_ERR_MEMORY};

cf_tensor *cf_out_of_memory(void) { return &out_of_memory; }

cf_tensor *cf_poison_last(void) {
    cf_status status = cf_last_status();
    cf_text *message = cf_text_new(NULL, cf_last_error());
    cf_tensor *tensor = message ? cf_slab_alloc(NULL, sizeof *tensor) : NULL;
    if (!tensor) {
        cf_text_release(message);
        return &out_of_memory;
    }
    *tensor = (cf_tensor){.refs = 1, .status = status ? status : CF_ERR_ARGUMENT, .label = message};
    return cf_scope_adopt(tensor);
}

cf_tensor *cf_poison(cf_status status, const char *format, ...) {
    char message[CF_ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cf_fail(status, "%s", message);
    return cf_poison_last();
}

cf_status cf_tensor_status(const cf_tensor *tensor) {
    if (!tensor) return cf_fail(CF_ERR_ARGUMENT, "the tensor is NULL");
    if (tensor->status == CF_OK) return CF_OK;
    return cf_fail(tensor->status, "%s", tensor->label ? tensor->label->chars : "out of memory");
}

cf_tensor *cf_unusable(const char *name, cf_tensor *const *operands, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!operands || !operands[i])
            return cf_poison(CF_ERR_ARGUMENT, "%s: operand %zu is NULL", name, i);
        if (operands[i]->status != CF_OK) return cf_result(operands[i]);
        if (operands[i]->op == CF_OP_SEQUENCE)
            return cf_poison(CF_ERR_DTYPE, "%s: operand %zu is a sequence, not a tensor", name, i);
    }
    return NULL;
}

cf_status cf_check_shape(const char *name, cf_dtype dtype, cf_dims shape, int64_t *size) {
    if (!cf_dtype_is_valid(dtype))
        return cf_fail(CF_ERR_DTYPE, "%s: %d is not a dtype", name, (int)dtype);
    if (shape.count < 0 || (shape.count > 0 && !shape.at))
        return cf_fail(CF_ERR_ARGUMENT, "%s: the shape is not a list", name);
    if (shape.count > CF_MAX_RANK)
        return cf_fail(CF_ERR_LIMIT, "%s: a rank of %d is past the limit of %d", name, shape.count,
                       CF_MAX_RANK);
    /* An extent of 0 excuses no other, because strides are products of the rest. The limit leaves
     * room for the widest dtype and for sums of offsets, so that planning cannot overflow. */
    const int64_t most_elements = (int64_t)1 << 56;
    int64_t product = 1;
    bool empty = false;
    for (int i = 0; i < shape.count; i++) {
        int64_t extent = shape.at[i];
        if (extent < 0)
            return cf_fail(CF_ERR_SHAPE, "%s: %s has a negative extent", name,
                           cf_describe_shape(dtype, shape).text);
        empty |= extent == 0;
        if (extent &&
            (__builtin_mul_overflow(product, extent, &product) || product > most_elements))
            return cf_fail(CF_ERR_LIMIT, "%s: %s is too large: its size overflows 2^56 elements",
                           name, cf_describe_shape(dtype, shape).text);
    }
    *size = empty ? 0 : product;
    return CF_OK;
}

static cf_dims copy_dims(cf_dims dims, int64_t **room) {
    int64_t *at = *room;
    for (int i = 0; i < dims.count; i++)
        at[i] = dims.at[i];
    *room += dims.count;
    return cf_dims_of(at, dims.count);
}

static bool only_moves(cf_op op) {
    return cf_op_is(op, CF_PICKS) || op == CF_OP_TRANSFER || op == CF_OP_PLACE ||
           op == CF_OP_ASSEMBLE || op == CF_OP_COPY || op == CF_OP_WHERE;
}

/* These are settled while recording, so that they do not depend on what is fused or
 * evaluated.
 */

static bool is_computed(const cf_recipe *recipe) {
    cf_op op = recipe->op;
    if (!cf_is_float(recipe->dtype) || op == CF_OP_BITCAST) return false;
    bool moves = cf_op_is(op, CF_LEAF) || only_moves(op) ||
                 (op == CF_OP_CAST && recipe->in[0]->dtype == recipe->dtype &&
                  recipe->mode == CF_CAST_DEFAULT);
    for (int i = 0; moves && i < recipe->input_count; i++)
        moves = !recipe->in[i]->computed;
    return !moves;
}

static bool is_widened_half(const cf_recipe *recipe) {
    if (!cf_is_float(recipe->dtype) || cf_dtypes[recipe->dtype].size < sizeof(float)) return false;
    if (recipe->op == CF_OP_CAST) return recipe->in[0]->dtype == CF_F16 || recipe->in[0]->was_half;
    bool widened = only_moves(recipe->op);
    for (int i = 0; widened && i < recipe->input_count; i++)
        widened = recipe->in[i]->dtype != recipe->dtype || recipe->in[i]->was_half;
    return widened;
}

static bool is_dequantized(const cf_recipe *recipe) {
    cf_tensor *const *in = recipe->in;
    if (recipe->op != CF_OP_DEQUANTIZE)
        return cf_keeps_dequantized(recipe->op, recipe->mode, recipe->dtype) && in[0]->dequantized;
    return cf_dequantizes_bytes(in[0]->dtype, in[1]->dtype,
                                in[recipe->input_count > 2 ? 2 : 0]->dtype);
}

static bool has_headroom(const cf_recipe *recipe) {
    bool meets_half = recipe->dtype == CF_F16;
    for (int i = 0; i < recipe->input_count; i++)
        meets_half |= recipe->in[i]->dtype == CF_F16;
    if (!meets_half || !recipe->device || !recipe->input_count || recipe->op == CF_OP_BITCAST)
        return false;
    cf_author author = cf_current_author();
    cf_precision precision = author == CF_BY_PROGRAM ? recipe->device->settings.precision
                                                     : recipe->device->model_precision;
    if (author == CF_BY_EXACT || precision != CF_PRECISION_HEADROOM) return false;
    return !recipe->asked_for || author == CF_BY_MODEL || recipe->in[0]->dtype == CF_F16 ||
           recipe->in[0]->was_half;
}

/* An op that can fail is not moved out of a loop whose condition may be there to prevent that. */
static uint8_t least_loop_depth(const cf_recipe *recipe) {
    const cf_node node = {.op = recipe->op, .dtype = recipe->dtype, .mode = (uint8_t)recipe->mode};
    bool may_fail = cf_node_can_fail(&node) || recipe->op == CF_OP_LOOP;
    return may_fail ? (uint8_t)cf_current_nest().guarded_depth : 0;
}

/* What is recorded from a placeholder never lets go of it, and so needs no reference of its own. */
static bool holds_device(const cf_tensor *tensor) {
    return !tensor->symbolic || tensor->op == CF_OP_PLACEHOLDER;
}

cf_tensor *cf_node_new(const cf_recipe *recipe) {
    int64_t size = 0;
    if (cf_check_shape(cf_ops[recipe->op].name, recipe->dtype, recipe->shape, &size) != CF_OK)
        return NULL;
    size_t words = (size_t)recipe->shape.count + (size_t)recipe->attrs.count;
    bool derived = false;
    uint8_t loop_depth = least_loop_depth(recipe);
    for (int i = 0; i < recipe->input_count; i++) {
        derived |= recipe->in[i]->symbolic;
        if (recipe->in[i]->loop_depth > loop_depth) loop_depth = recipe->in[i]->loop_depth;
    }
    /* What a function is recorded from dies together. Any other node may be evaluated and kept, and
     * would then keep a whole slab. */
    cf_tensor *tensor = cf_slab_alloc(derived ? cf_scope_slabs() : NULL,
                                      sizeof *tensor + words * sizeof(int64_t) +
                                          (size_t)recipe->input_count * sizeof(cf_tensor *));
    if (!tensor) return NULL;
    int64_t *room = (int64_t *)(tensor + 1);
    cf_dims shape = copy_dims(recipe->shape, &room), attrs = copy_dims(recipe->attrs, &room);
    *tensor = (cf_tensor){.refs = 1,
                          .op = recipe->op,
                          .dtype = recipe->dtype,
                          .mode = recipe->op == CF_OP_BITCAST ? recipe->in[0]->computed
                                                              : (uint8_t)recipe->mode,
                          .computed = is_computed(recipe),
                          .headroom = has_headroom(recipe),
                          .was_half = is_widened_half(recipe),
                          .dequantized = is_dequantized(recipe),
                          .symbolic = derived || recipe->op == CF_OP_PLACEHOLDER,
                          .loop_depth = loop_depth,
                          .shape = shape,
                          .attrs = attrs,
                          .size = size,
                          .device = recipe->device,
                          .label = cf_text_retain(cf_scope_current_label()),
                          .input_count = recipe->input_count,
                          .in = (cf_tensor **)room};
    for (int i = 0; i < recipe->input_count; i++)
        tensor->in[i] = cf_retain(recipe->in[i]);
    if (holds_device(tensor)) cf_device_retain(tensor->device);
    return tensor;
}

cf_tensor *cf_record(const cf_recipe *recipe) {
    const char *name = cf_ops[recipe->op].name;
    cf_tensor *failed = cf_unusable(name, recipe->in, (size_t)recipe->input_count);
    if (failed) return failed;
    cf_recipe placed = *recipe;
    if (!placed.device && recipe->input_count) placed.device = recipe->in[0]->device;
    for (int i = 0; i < recipe->input_count && recipe->op != CF_OP_TRANSFER; i++) {
        if (!recipe->in[i]->device) placed.device = NULL;
        if (placed.device && recipe->in[i]->device != placed.device)
            return cf_poison(CF_ERR_DEVICE,
                             "%s: the operands are on different devices; use cf_to_device", name);
    }
    if (!placed.device)
        return cf_poison(CF_ERR_DEVICE, "%s: no device; a bare number needs a tensor beside it",
                         name);
    cf_tensor *tensor = cf_node_new(&placed);
    return tensor ? cf_scope_adopt(tensor) : cf_poison_last();
}

cf_tensor *cf_retain(cf_tensor *tensor) {
    if (tensor) cf_refs_add(&tensor->refs);
    return tensor;
}

/* Adds a tensor that has lost its last reference to the list of those to free. The list runs
 * through the tensors, so a chain of any length is released with no recursion and no allocation. */
static cf_tensor *drop(cf_tensor *tensor, cf_tensor *dead) {
    if (!cf_refs_drop(&tensor->refs)) return dead;
    cf_text_release(tensor->label);
    tensor->next_dead = dead;
    return tensor;
}

void cf_release(cf_tensor *tensor) {
    for (cf_tensor *dead = tensor ? drop(tensor, NULL) : NULL; (tensor = dead);) {
        dead = tensor->next_dead;
        for (int i = 0; i < tensor->input_count; i++)
            dead = drop(tensor->in[i], dead);
        cf_buffer_release(cf_tensor_buffer(tensor));
        if (holds_device(tensor)) cf_device_release(tensor->device);
        cf_slab_free(tensor);
    }
}

void cf_publish(cf_tensor *tensor, cf_buffer *buffer, cf_tensor *carried) {
    cf_lock(CF_LOCK_GRAPH);
    bool first = !cf_tensor_buffer(tensor);
    int count = first && !tensor->dequantized ? tensor->input_count : 0;
    cf_tensor *dropped = carried;
    if (count) {
        dropped = tensor->in[0];
        if (carried) tensor->in[0] = carried;
        tensor->input_count = tensor->overflowed = carried != NULL;
    }
    if (first) atomic_store_explicit(&tensor->buffer, buffer, memory_order_release);
    cf_unlock(CF_LOCK_GRAPH);
    if (!first) cf_buffer_release(buffer);
    cf_release(dropped);
    for (int i = 1; i < count; i++)
        cf_release(tensor->in[i]);
}

cf_tensor *cf_label(cf_tensor *tensor, const char *label) {
    if (!tensor || tensor->status != CF_OK) return tensor;
    cf_text *text = label ? cf_text_new(NULL, label) : NULL;
    cf_lock(CF_LOCK_GRAPH);
    cf_text *old = tensor->label;
    tensor->label = text;
    cf_unlock(CF_LOCK_GRAPH);
    cf_text_release(old);
    return tensor;
}

cf_dtype cf_tensor_dtype(const cf_tensor *tensor) { return tensor ? tensor->dtype : CF_BOOL; }
cf_dims cf_tensor_shape(const cf_tensor *tensor) { return tensor ? tensor->shape : CF_NO_DIMS; }
int64_t cf_tensor_size(const cf_tensor *tensor) { return tensor ? tensor->size : 0; }
cf_device *cf_tensor_device(const cf_tensor *tensor) { return tensor ? tensor->device : NULL; }
bool cf_tensor_is_evaluated(const cf_tensor *tensor) { return tensor && cf_tensor_buffer(tensor); }
bool cf_tensor_is_symbolic(const cf_tensor *tensor) { return tensor && tensor->symbolic; }

size_t cf_tensor_bytes(const cf_tensor *tensor) {
    return tensor ? (size_t)tensor->size * cf_dtypes[tensor->dtype].size : 0;
}
