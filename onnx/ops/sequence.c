/* Sequences and optionals. An optional that has a value is simply that value. */
#include "onnx/ops/sequence.h"

#include "core/cancel.h"

#include <inttypes.h>

/* Borrowed; NULL if the input is of another kind, which fails the node. */
static cf_tensor *input_of_kind(cf_import *node, int index, cf_value_kind kind) {
    const cf_onnx_value *value = cf_input_value(node, index);
    if (value && value->kind == kind) return cf_input(node, index);
    return cf_refuse(node, CF_ERR_DTYPE, "input %d must be a %s", index,
                     kind == CF_VALUE_SEQUENCE ? "sequence" : "tensor");
}

/* A copy of the items, with room for one more. */
static cf_tensor **items_of(cf_import *node, const cf_tensor *sequence) {
    size_t length = cf_sequence_length(sequence);
    if (!cf_count_item_bytes(node, length, sizeof(cf_tensor *))) return NULL;
    cf_tensor **items = cf_scratch(node, length + 1, sizeof *items);
    for (size_t i = 0; items && i < length; i++)
        items[i] = cf_sequence_item(sequence, i);
    return items;
}

/* An insertion may also be `at_end`, just past the last item. */
static size_t position_in(cf_import *node, const cf_tensor *sequence, int index, bool at_end) {
    int64_t length = (int64_t)cf_sequence_length(sequence), last = length - !at_end;
    int64_t position = cf_input_int(node, index, at_end ? length : -1);
    if (position >= -length && position <= last)
        return (size_t)(position < 0 ? position + length : position);
    cf_refuse(node, CF_ERR_VALUE, "the position %" PRId64 " is outside a sequence of %" PRId64,
              position, length);
    return 0;
}

static cf_tensor *import_sequence_empty(cf_import *node) {
    return cf_sequence(cf_attr_dtype(node, "dtype", CF_F32), NULL, 0);
}

static cf_tensor *import_sequence_construct(cf_import *node) {
    int count = cf_input_count(node);
    cf_tensor **items = cf_scratch(node, (size_t)count, sizeof *items);
    if (!cf_expect_all_inputs(node)) return NULL;
    for (int i = 0; i < count; i++)
        items[i] = cf_input(node, i);
    return cf_sequence(cf_input_dtype(node, 0), items, (size_t)count);
}

static cf_tensor *import_sequence_length(cf_import *node) {
    size_t length = cf_sequence_length(input_of_kind(node, 0, CF_VALUE_SEQUENCE));
    return cf_give(node, cf_host_scalar(node, CF_I64, (int64_t)length));
}

static cf_tensor *import_sequence_at(cf_import *node) {
    cf_tensor *sequence = input_of_kind(node, 0, CF_VALUE_SEQUENCE);
    return cf_sequence_item(sequence, position_in(node, sequence, 1, false));
}

static cf_tensor *give_appended(cf_import *node, cf_tensor *sequence, cf_tensor *item) {
    cf_onnx_value *longer = cf_tensor_value(node, cf_sequence_append(sequence, item));
    if (longer) longer->settled_items = cf_input_value(node, 0)->settled_items;
    return cf_give(node, longer);
}

static cf_tensor *import_sequence_insert(cf_import *node) {
    cf_tensor *sequence = input_of_kind(node, 0, CF_VALUE_SEQUENCE);
    cf_tensor *item = input_of_kind(node, 1, CF_VALUE_TENSOR);
    size_t length = cf_sequence_length(sequence), position = position_in(node, sequence, 2, true);
    if (position == length) return give_appended(node, sequence, item);
    cf_tensor **items = items_of(node, sequence);
    if (cf_import_failed(node)) return NULL;
    memmove(items + position + 1, items + position, (length - position) * sizeof *items);
    items[position] = item;
    return cf_sequence(cf_input_dtype(node, 0), items, length + 1);
}

static cf_tensor *import_sequence_erase(cf_import *node) {
    cf_tensor *sequence = input_of_kind(node, 0, CF_VALUE_SEQUENCE),
              **items = items_of(node, sequence);
    size_t length = cf_sequence_length(sequence), position = position_in(node, sequence, 1, false);
    if (cf_import_failed(node)) return NULL;
    memmove(items + position, items + position + 1, (length - position - 1) * sizeof *items);
    return cf_sequence(cf_input_dtype(node, 0), items, length - 1);
}

/* The lengths are a list, or one length for every part but the last. */
static cf_tensor *import_split_to_sequence(cf_import *node) {
    int axis = cf_axis_in(node, cf_attr_int(node, "axis", 0), cf_input_shape(node, 0).count);
    bool squeezes = !cf_attr_flag(node, "keepdims", true) && !cf_has_input(node, 1);
    bool listed = cf_input_shape(node, 1).count > 0;
    cf_dims lengths = cf_has_input(node, 1) ? cf_input_ints(node, 1) : CF_DIMS(1);
    if (cf_import_failed(node)) return NULL;
    if (!listed && lengths.at[0] < 1)
        return cf_refuse(node, CF_ERR_VALUE, "cannot split into parts of %" PRId64, lengths.at[0]);
    cf_tensor *x = cf_input(node, 0);
    int64_t extent = extent_of(x, axis), start = 0, made = 0;
    int64_t count = listed ? lengths.count : extent ? (extent - 1) / lengths.at[0] + 1 : 0;
    if (!cf_count_item_bytes(node, (size_t)count, CF_LAZY_ITEM_BYTES)) return NULL;
    cf_tensor **items = cf_scratch(node, (size_t)count, sizeof *items);
    for (; items && made < count; made++) {
        int64_t length = listed ? lengths.at[made] : cf_min64(lengths.at[0], extent - start);
        if (length < 0 || length > extent - start) break;
        items[made] = squeezes ? entry_of(x, axis, start) : part_of(x, axis, start, length);
        start += length;
    }
    if (made < count || start != extent)
        return cf_refuse(node, CF_ERR_SHAPE, "cannot split an extent of %" PRId64 " into %s",
                         extent, cf_show_dims(lengths).text);
    return cf_sequence(cf_input_dtype(node, 0), items, (size_t)count);
}

static cf_tensor *join(cf_tensor **items, size_t count, int axis, bool new_axis) {
    cf_scope *scope = cf_scope_open();
    for (size_t i = 0; new_axis && i < count; i++)
        items[i] = insert_axis(items[i], axis);
    return cf_scope_return(scope, cf_cat(items, count, axis));
}

/* A plan takes kilobytes for each part. So what a long loop gave is joined a block at a time, by
 * one small plan that serves for them all. */
enum { BLOCK_ITEMS = 256 };

static cf_tensor *join_in_blocks(cf_import *node, cf_tensor **items, size_t count, int axis,
                                 bool new_axis) {
    size_t blocks = 0;
    for (size_t first = 0; first < count; first += BLOCK_ITEMS) {
        size_t left = count - first;
        cf_tensor *block =
            join(items + first, left < BLOCK_ITEMS ? left : BLOCK_ITEMS, axis, new_axis);
        if (!cf_import_check(node, cf_check_cancelled()) || !cf_import_check(node, cf_eval(block)))
            return NULL;
        node->recorder->evaluations++;
        items[blocks++] = block;
    }
    return cf_cat(items, blocks, axis);
}

cf_tensor *cf_join_items(cf_import *node, const cf_tensor *sequence, int64_t axis, bool new_axis) {
    size_t length = cf_sequence_length(sequence);
    cf_tensor **items = items_of(node, sequence);
    if (!items) return NULL;
    int along = cf_axis_in(node, axis, rank_of(items[0]) + new_axis);
    bool in_blocks = length > BLOCK_ITEMS && node->recorder->mode == CF_RECORD_ONCE;
    for (size_t i = 0; i < length; i++) {
        cf_dims shape = cf_tensor_shape(items[i]), first = cf_tensor_shape(items[0]);
        if (new_axis && !cf_same_dims(shape, first))
            return cf_refuse(node, CF_ERR_SHAPE, "cannot stack %s on %s", cf_show_dims(shape).text,
                             cf_show_dims(first).text);
        in_blocks &= cf_tensor_is_evaluated(items[i]);
    }
    if (!cf_count_item_bytes(node, in_blocks ? length / BLOCK_ITEMS : length, CF_LAZY_ITEM_BYTES))
        return NULL;
    return in_blocks ? join_in_blocks(node, items, length, along, new_axis)
                     : join(items, length, along, new_axis);
}

static cf_tensor *import_concat_from_sequence(cf_import *node) {
    cf_tensor *sequence = input_of_kind(node, 0, CF_VALUE_SEQUENCE);
    if (cf_sequence_length(sequence) == 0)
        return cf_refuse(node, CF_ERR_SHAPE, "the sequence is empty");
    return cf_join_items(node, sequence, cf_attr_int(node, "axis", 0),
                         cf_attr_flag(node, "new_axis", false));
}

static bool has_element(const cf_import *node) {
    return cf_has_input(node, 0) && cf_input_value(node, 0)->kind != CF_VALUE_NOTHING;
}

static cf_tensor *import_optional(cf_import *node) {
    return cf_give(node, has_element(node) ? cf_input_value(node, 0) : cf_nothing(node));
}

static cf_tensor *import_optional_has_element(cf_import *node) {
    return cf_give(node, cf_host_scalar(node, CF_BOOL, has_element(node)));
}

static cf_tensor *import_optional_get_element(cf_import *node) {
    if (!has_element(node)) return cf_refuse(node, CF_ERR_VALUE, "the optional has no value");
    return cf_give(node, cf_input_value(node, 0));
}

const cf_importer cf_sequence_importers[] = {
    {"SequenceEmpty", 11, {0, 0}, 1, "dtype:d", import_sequence_empty, 0},
    {"SequenceConstruct", 11, {1, CF_MANY}, 1, "", import_sequence_construct, 0},
    {"SequenceLength", 11, {1, 1}, 1, "", import_sequence_length, CF_TAKES_CONTAINERS},
    {"SequenceAt", 11, {2, 2}, 1, "", import_sequence_at, CF_TAKES_CONTAINERS},
    {"SequenceInsert", 11, {2, 3}, 1, "", import_sequence_insert, CF_TAKES_CONTAINERS},
    {"SequenceErase", 11, {1, 2}, 1, "", import_sequence_erase, CF_TAKES_CONTAINERS},
    {"SplitToSequence", 11, {1, 2}, 1, "axis:i keepdims:i", import_split_to_sequence, 0},
    {"ConcatFromSequence",
     11,
     {1, 1},
     1,
     "axis:i! new_axis:i",
     import_concat_from_sequence,
     CF_TAKES_CONTAINERS},
    {"Optional", 15, {0, 1}, 1, "type:p", import_optional, CF_TAKES_CONTAINERS},
    {"OptionalHasElement", 15, {0, 1}, 1, "", import_optional_has_element, CF_TAKES_CONTAINERS},
    {"OptionalGetElement", 15, {1, 1}, 1, "", import_optional_get_element, CF_TAKES_CONTAINERS},
    {0},
};
