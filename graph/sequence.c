/* A sequence is a node whose operands are its items. It is never evaluated, so it keeps them. */
#include "castfuse/session.h"
#include "graph/tensor.h"

#include <limits.h>

cf_tensor *cf_sequence(cf_dtype dtype, cf_tensor *const *items, size_t count) {
    if (count > INT_MAX) return cf_poison(CF_ERR_LIMIT, "sequence: %zu items are too many", count);
    cf_tensor *failed = cf_unusable("sequence", items, count);
    if (failed) return failed;
    for (size_t i = 0; i < count; i++)
        if (items[i]->dtype != dtype)
            return cf_poison(CF_ERR_DTYPE, "sequence: item %zu is %s, in a sequence of %s", i,
                             cf_describe(items[i]).text,
                             cf_dtype_is_valid(dtype) ? cf_dtype_name(dtype) : "no dtype");
    cf_tensor *sequence = cf_node_new(&(cf_recipe){.op = CF_OP_SEQUENCE,
                                                   .dtype = dtype,
                                                   .in = items,
                                                   .input_count = (int)count,
                                                   .device = count ? items[0]->device : NULL});
    return sequence ? cf_scope_adopt(sequence) : cf_poison_last();
}

bool cf_tensor_is_sequence(const cf_tensor *tensor) {
    return tensor && tensor->op == CF_OP_SEQUENCE;
}

size_t cf_sequence_length(const cf_tensor *sequence) {
    return cf_tensor_is_sequence(sequence) ? (size_t)sequence->input_count : 0;
}

cf_tensor *cf_sequence_item(const cf_tensor *sequence, size_t index) {
    return index < cf_sequence_length(sequence) ? sequence->in[index] : NULL;
}
