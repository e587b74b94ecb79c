/* A sequence is a node that is never evaluated, and so keeps its operands. Those are its items; or,
 * if it has an attribute, which is its length, they are a shorter sequence and one more item. */
#include "castfuse/session.h"
#include "graph/tensor.h"

#include <limits.h>

/* The operands of a sequence that was made by appending. SHORTCUT is an earlier sequence of the
 * same chain, at a distance that follows the skew binary numbers: so any item is found in a
 * logarithmic number of steps. */
enum { BEFORE, LAST_ITEM, SHORTCUT };

static bool is_appended(const cf_tensor *sequence) { return sequence->attrs.count > 0; }

/* NULL if the items, which start at `position`, can go into a sequence of `dtype`. */
static cf_tensor *refuse_items(cf_dtype dtype, cf_tensor *const *items, size_t count,
                               size_t position) {
    if (count > INT_MAX - position)
        return cf_poison(CF_ERR_LIMIT, "sequence: %zu items are too many", position + count);
    cf_tensor *failed = cf_unusable("sequence", items, count);
    for (size_t i = 0; !failed && i < count; i++)
        if (items[i]->dtype != dtype)
            failed = cf_poison(CF_ERR_DTYPE, "sequence: item %zu is %s, in a sequence of %s",
                               position + i, cf_describe(items[i]).text, cf_dtype_name(dtype));
    return failed;
}

static cf_tensor *record_sequence(const cf_recipe *recipe) {
    cf_tensor *sequence = cf_node_new(recipe);
    return sequence ? cf_scope_adopt(sequence) : cf_poison_last();
}

cf_tensor *cf_sequence(cf_dtype dtype, cf_tensor *const *items, size_t count) {
    if (!cf_dtype_is_valid(dtype))
        return cf_poison(CF_ERR_ARGUMENT, "sequence: there is no dtype %d", (int)dtype);
    cf_tensor *failed = refuse_items(dtype, items, count, 0);
    if (failed) return failed;
    return record_sequence(&(cf_recipe){.op = CF_OP_SEQUENCE,
                                        .dtype = dtype,
                                        .in = items,
                                        .input_count = (int)count,
                                        .device = count ? items[0]->device : NULL});
}

static size_t shortcut_span(const cf_tensor *sequence) {
    return cf_sequence_length(sequence) - cf_sequence_length(sequence->in[SHORTCUT]);
}

static cf_tensor *shortcut_after(cf_tensor *before) {
    if (!is_appended(before)) return before;
    cf_tensor *earlier = before->in[SHORTCUT];
    bool joins = is_appended(earlier) && shortcut_span(before) == shortcut_span(earlier);
    return joins ? earlier->in[SHORTCUT] : before;
}

cf_tensor *cf_sequence_append(cf_tensor *sequence, cf_tensor *item) {
    if (sequence && sequence->status != CF_OK) return cf_result(sequence);
    if (!cf_tensor_is_sequence(sequence))
        return cf_poison(CF_ERR_ARGUMENT, "sequence_append: the first operand is no sequence");
    size_t length = cf_sequence_length(sequence);
    cf_tensor *failed = refuse_items(sequence->dtype, &item, 1, length);
    if (failed) return failed;
    cf_tensor *operands[] = {
        [BEFORE] = sequence, [LAST_ITEM] = item, [SHORTCUT] = shortcut_after(sequence)};
    return record_sequence(&(cf_recipe){.op = CF_OP_SEQUENCE,
                                        .dtype = sequence->dtype,
                                        .attrs = CF_DIMS((int64_t)length + 1),
                                        .in = operands,
                                        .input_count = SHORTCUT + 1,
                                        .device = length ? sequence->device : item->device});
}

bool cf_tensor_is_sequence(const cf_tensor *tensor) {
    return tensor && tensor->op == CF_OP_SEQUENCE;
}

size_t cf_sequence_length(const cf_tensor *sequence) {
    if (!cf_tensor_is_sequence(sequence)) return 0;
    return (size_t)(is_appended(sequence) ? sequence->attrs.at[0] : sequence->input_count);
}

cf_tensor *cf_sequence_item(const cf_tensor *sequence, size_t index) {
    if (index >= cf_sequence_length(sequence)) return NULL;
    while (is_appended(sequence) && index < cf_sequence_length(sequence->in[BEFORE])) {
        const cf_tensor *shortcut = sequence->in[SHORTCUT];
        sequence = index < cf_sequence_length(shortcut) ? shortcut : sequence->in[BEFORE];
    }
    return sequence->in[is_appended(sequence) ? LAST_ITEM : index];
}
