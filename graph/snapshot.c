#include "graph/snapshot.h"

#include "core/error.h"
#include "core/integers.h"
#include "core/lock.h"
#include "core/memory.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* A node's words are this, its extents, its attributes and its operands. */
typedef struct {
    uint8_t op, dtype, mode, rank;
    uint32_t flags : 4, attr_count : 28;
    uint32_t input_count;
    cf_dtype_set fits;
} header;

enum { HEADROOM = 1, TAME = 2, ZERO = 4 };
enum { HEADER_WORDS = 2, MAX_NODES = INT_MAX / 8 };
_Static_assert(sizeof(header) == HEADER_WORDS * sizeof(int64_t), "padding would spoil the key");
_Static_assert(sizeof(cf_settings) == sizeof(int64_t), "the settings are the first word");

static bool float_holds(cf_dtype dtype, double value) {
    if (!isfinite(value) || value == 0) return true;
    const cf_dtype_info *info = &cf_dtypes[dtype];
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    int lowest_bit = exponent - 52 + __builtin_ctzll(bits | (uint64_t)1 << 52);
    int unit = (exponent > info->min_exponent ? exponent : info->min_exponent) - info->digits + 1;
    return fabs(value) <= info->largest && lowest_bit >= unit;
}

/* A scalar often fits a narrower float than its own, which lets an op on it narrow. This and
 * the flags are all that a rewrite reads of a value, so they are all that the key holds of one. */
static cf_dtype_set leaf_fits(const cf_tensor *tensor) {
    cf_dtype_set fits = cf_dtype_holders(tensor->dtype);
    cf_buffer *buffer = cf_tensor_buffer(tensor);
    if (!buffer || tensor->size != 1 || (tensor->dtype != CF_F32 && tensor->dtype != CF_F64))
        return fits;
    double value;
    if (tensor->dtype == CF_F64) {
        memcpy(&value, buffer->data, sizeof value);
    } else {
        float narrow;
        memcpy(&narrow, buffer->data, sizeof narrow);
        value = narrow;
    }
    static const cf_dtype narrower[] = {CF_F32, CF_F16, CF_BF16};
    for (size_t i = 0; i < CF_COUNT(narrower); i++)
        if (float_holds(narrower[i], value)) fits |= cf_dtype_holders(narrower[i]);
    return fits;
}

/* What the rules for quantising need to know of a scale or a bound. */
static uint16_t leaf_flags(const cf_tensor *tensor) {
    const cf_buffer *buffer = cf_tensor_buffer(tensor);
    if (!buffer || tensor->size != 1 || tensor->dtype != CF_F32) return 0;
    float value;
    memcpy(&value, buffer->data, sizeof value);
    if (signbit(value) || !(value < 0x1p100f)) return 0;
    return value == 0 ? TAME | ZERO : TAME;
}

/* What costs nothing to repeat goes into a loop's body, where a product can then read a weight as
 * it is stored, and a dequantised one as integers. */
static bool goes_into_body(const cf_tensor *tensor) {
    if (tensor->dequantized || tensor->op == CF_OP_LITERAL) return true;
    if (cf_tensor_buffer(tensor)) return false;
    return tensor->op == CF_OP_VIEW ||
           (tensor->op == CF_OP_CAST && tensor->mode == CF_CAST_DEFAULT &&
            cf_dtypes[tensor->in[0]->dtype].size < cf_dtypes[tensor->dtype].size);
}

static bool is_leaf(const cf_snapshot *snapshot, const cf_tensor *tensor) {
    if (tensor->loop_depth < snapshot->loop_depth) return !goes_into_body(tensor);
    return (cf_tensor_buffer(tensor) && !tensor->overflowed && !tensor->dequantized) ||
           tensor->op == CF_OP_PLACEHOLDER || tensor->op == CF_OP_TRANSFER;
}

static int64_t *append_words(cf_snapshot *snapshot, size_t count) {
    size_t needed = snapshot->word_count + count;
    if (needed > snapshot->word_room &&
        cf_reserve(&snapshot->words, &snapshot->word_room, needed + 128, sizeof(int64_t)) != CF_OK)
        return NULL;
    snapshot->word_count = needed;
    return snapshot->words + needed - count;
}

/* Its operands are already there. A tensor's mark becomes its index, plus 1. */
static cf_status append_node(cf_snapshot *snapshot, cf_tensor *tensor) {
    if (snapshot->count == MAX_NODES)
        return cf_fail(CF_ERR_LIMIT, "the graph has more than %d nodes", MAX_NODES);
    bool leaf = is_leaf(snapshot, tensor);
    header head = {.op = !leaf              ? (uint8_t)tensor->op
                         : tensor->symbolic ? CF_OP_PLACEHOLDER
                                            : CF_OP_DATA,
                   .dtype = (uint8_t)tensor->dtype,
                   .mode = leaf ? 0 : tensor->mode,
                   .rank = (uint8_t)tensor->shape.count,
                   .attr_count = leaf ? 0 : (uint32_t)tensor->attrs.count & CF_MOST_ATTRS,
                   .flags = leaf               ? leaf_flags(tensor)
                            : tensor->headroom ? HEADROOM
                                               : 0,
                   .input_count = leaf ? 0 : (uint32_t)tensor->input_count,
                   .fits = leaf ? leaf_fits(tensor) : cf_dtype_holders(tensor->dtype)};
    if (tensor->overflowed && !leaf) { /* It stands for the rounding of the values that it kept. */
        head.op = CF_OP_CAST;
        head.mode = CF_CAST_DEFAULT;
        head.attr_count = 0;
    }
    if (snapshot->count == snapshot->room)
        CF_TRY(cf_reserve(&snapshot->nodes, &snapshot->room, snapshot->count + 1,
                          sizeof *snapshot->nodes));
    int64_t *word = append_words(snapshot, (size_t)HEADER_WORDS + head.rank + head.attr_count +
                                               head.input_count);
    if (!word) return CF_ERR_MEMORY;
    memcpy(word, &head, sizeof head);
    word += HEADER_WORDS;
    for (int i = 0; i < head.rank; i++)
        *word++ = tensor->shape.at[i];
    for (uint32_t i = 0; i < head.attr_count; i++)
        *word++ = tensor->attrs.at[i];
    for (uint32_t i = 0; i < head.input_count; i++)
        *word++ = tensor->in[i]->mark - 1;

    snapshot->nodes[snapshot->count++] =
        (cf_snapshot_node){tensor->symbolic ? tensor : cf_retain(tensor),
                           cf_text_retain(tensor->label), leaf, tensor->symbolic};
    snapshot->leaf_count += leaf;
    tensor->mark = (int)snapshot->count;
    return CF_OK;
}

typedef struct {
    struct visit {
        cf_tensor *tensor;
        int next_input;
    } * visits;
    size_t room;
} path;

static cf_status append_with_operands(cf_snapshot *snapshot, cf_tensor *tensor, path *stack) {
    size_t depth = 0;
    while (tensor || depth) {
        if (tensor && !tensor->mark) {
            if (depth == stack->room)
                CF_TRY(cf_reserve(&stack->visits, &stack->room, depth + 1, sizeof(struct visit)));
            stack->visits[depth++] = (struct visit){tensor, 0};
        }
        tensor = NULL;
        if (!depth) break;
        struct visit *top = &stack->visits[depth - 1];
        if (top->next_input < top->tensor->input_count && !is_leaf(snapshot, top->tensor)) {
            tensor = top->tensor->in[top->next_input++];
        } else {
            CF_TRY(append_node(snapshot, top->tensor));
            depth--;
        }
    }
    return CF_OK;
}

static cf_status append_all(cf_snapshot *snapshot, cf_tensor *const *outputs, size_t count,
                            const cf_settings *settings, path *stack) {
    int64_t *word = append_words(snapshot, 1);
    if (!word) return CF_ERR_MEMORY;
    memcpy(word, settings, sizeof *settings);
    for (size_t i = 0; i < count; i++)
        CF_TRY(append_with_operands(snapshot, outputs[i], stack));
    if (!(word = append_words(snapshot, count + 1))) return CF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        *word++ = outputs[i]->mark - 1;
    *word = (int64_t)count;
    return CF_OK;
}

static cf_status take(cf_tensor *const *outputs, size_t count, const cf_settings *settings,
                      int loop_depth, cf_snapshot *snapshot) {
    if (count > MAX_NODES) return cf_fail(CF_ERR_LIMIT, "%zu outputs are too many", count);
    *snapshot = (cf_snapshot){.output_count = (int)count, .loop_depth = loop_depth};
    path stack = {0};
    cf_lock(CF_LOCK_GRAPH);
    cf_status status = append_all(snapshot, outputs, count, settings, &stack);
    for (size_t i = 0; i < snapshot->count; i++)
        snapshot->nodes[i].tensor->mark = 0;
    cf_unlock(CF_LOCK_GRAPH);
    cf_free(stack.visits);
    if (status != CF_OK) cf_snapshot_free(snapshot);
    return status;
}

cf_status cf_snapshot_take(cf_tensor *const *outputs, size_t count, const cf_settings *settings,
                           cf_snapshot *snapshot) {
    return take(outputs, count, settings, 0, snapshot);
}

cf_status cf_snapshot_take_body(cf_tensor *const *outputs, size_t count, int loop_depth,
                                cf_snapshot *snapshot) {
    static const cf_settings those_of_the_loop;
    return take(outputs, count, &those_of_the_loop, loop_depth, snapshot);
}

void cf_snapshot_free(cf_snapshot *snapshot) {
    for (size_t i = snapshot->count; i-- > 0;) {
        cf_text_release(snapshot->nodes[i].label);
        if (!snapshot->nodes[i].symbolic) cf_release(snapshot->nodes[i].tensor);
    }
    cf_free(snapshot->nodes);
    cf_free(snapshot->words);
    *snapshot = (cf_snapshot){0};
}

static int *read_indices(cf_arena *arena, const int64_t *words, int count) {
    int *indices = CF_NEW(arena, int, count);
    for (int i = 0; indices && i < count; i++)
        indices[i] = (int)words[i];
    return indices;
}

cf_status cf_snapshot_graph(const cf_snapshot *snapshot, cf_arena *arena, cf_graph *graph) {
    const int64_t *words =
        cf_arena_copy(arena, snapshot->words, snapshot->word_count, sizeof *words);
    return words ? cf_graph_of_words(words, (int)snapshot->count, snapshot->output_count, arena,
                                     graph)
                 : CF_ERR_MEMORY;
}

cf_status cf_graph_of_words(const int64_t *words, int count, int output_count, cf_arena *arena,
                            cf_graph *graph) {
    cf_node *nodes = cf_arena_reserve(arena, (size_t)count, sizeof *nodes);
    if (!nodes) return CF_ERR_MEMORY;
    const int64_t *word = words + 1;
    for (int n = 0, slots = 0; n < count; n++) {
        header head;
        memcpy(&head, word, sizeof head);
        const int64_t *extents = word + HEADER_WORDS, *attrs = extents + head.rank;
        word = attrs + head.attr_count;
        nodes[n] =
            (cf_node){.op = head.op,
                      .dtype = head.dtype,
                      .mode = head.mode,
                      .headroom = head.flags & HEADROOM,
                      .tame = head.flags & TAME,
                      .is_zero = head.flags & ZERO,
                      .input_count = (int)head.input_count,
                      .in = read_indices(arena, word, (int)head.input_count),
                      .shape = cf_dims_of(extents, head.rank),
                      .attrs = cf_dims_of(attrs, (int)head.attr_count),
                      .size = cf_extent_product(cf_dims_of(extents, head.rank), 0, head.rank),
                      .slot = head.op == CF_OP_DATA || head.op == CF_OP_PLACEHOLDER ? slots++ : -1,
                      .origin = n,
                      .fits = head.fits};
        if (!nodes[n].in) return CF_ERR_MEMORY;
        word += head.input_count;
    }
    *graph = (cf_graph){nodes, count, read_indices(arena, word, output_count), output_count, 0};
    return graph->outputs ? CF_OK : CF_ERR_MEMORY;
}
