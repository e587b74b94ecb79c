/* Checking a run's inputs against what the model declares. */
#include "onnx/session.h"

#include <inttypes.h>

/* Some exporters write a shape that they do not know as one of no axes, so ONNX Runtime takes any
 * tensor for a declared scalar. */
static cf_status check_shape(const cf_port *port, const cf_tensor *tensor) {
    cf_dims shape = cf_tensor_shape(tensor), declared = port->shape;
    if (declared.count == 0) return CF_OK;
    if (shape.count != declared.count)
        return cf_fail(CF_ERR_SHAPE, "input '%.200s' must have rank %d, not the shape %s",
                       port->name, declared.count, cf_show_dims(shape).text);
    for (int axis = 0; axis < shape.count; axis++)
        if (declared.at[axis] >= 0 && declared.at[axis] != shape.at[axis])
            return cf_fail(CF_ERR_SHAPE,
                           "input '%.200s' must have the extent %" PRId64
                           " on axis %d, not the shape %s",
                           port->name, declared.at[axis], axis, cf_show_dims(shape).text);
    return CF_OK;
}

static cf_status check_feed(const cf_model *model, const cf_port *port, const cf_tensor *tensor) {
    if (!tensor)
        return port->required ? cf_fail(CF_ERR_ARGUMENT, "input '%.200s' is missing", port->name)
                              : CF_OK;
    cf_status status = cf_tensor_status(tensor);
    if (status != CF_OK) return cf_fail(status, "input '%.200s': %s", port->name, cf_last_error());
    bool sequence = cf_tensor_is_sequence(tensor);
    if (port->has_dtype && sequence != port->sequence)
        return cf_fail(CF_ERR_DTYPE, "input '%.200s' must be a %s, not a %s", port->name,
                       port->type, sequence ? "sequence" : "tensor");
    if (port->has_dtype && port->dtype != cf_tensor_dtype(tensor))
        return cf_fail(CF_ERR_DTYPE, "input '%.200s' must be %s, which is %s, not %s", port->name,
                       port->type, cf_dtype_name(port->dtype),
                       cf_dtype_name(cf_tensor_dtype(tensor)));
    for (size_t i = 0; i < (sequence ? cf_sequence_length(tensor) : 1); i++)
        if (cf_tensor_device(sequence ? cf_sequence_item(tensor, i) : tensor) != model->device)
            return cf_fail(CF_ERR_DEVICE, "input '%.200s' is not on the session's device",
                           port->name);
    return port->has_shape && !sequence ? check_shape(port, tensor) : CF_OK;
}

cf_status cf_check_feeds(const cf_model *model, cf_tensor *const *inputs) {
    for (int i = 0; i < model->graph->input_count; i++)
        CF_TRY(check_feed(model, &model->graph->inputs[i], inputs[i]));
    return CF_OK;
}
