/* Lowers a group to stages of terms.
 *
 * Stages are numbered so that the even ones have a value for each row, and the odd ones one for
 * each element. An item goes in the first stage of its kind in which its operands are ready. */
#include "core/memory.h"
#include "fusion/ir.h"
#include "fusion/planner.h"
#include "fusion/tiling.h"

typedef struct value {
    cf_item *item;
    int stage;     /* Where it is computed and stored. A reduction accumulates in the one before. */
    bool per_row;  /* It does not change along a row. */
    bool cheap;    /* A load, or a widening of one: any stage that needs it does it again. */
    bool kept;     /* A later stage reads it, from `scratch`. */
    int last_read; /* The last stage that does. */
    size_t scratch;
    struct value *overwrites; /* The value that had that scratch, until this one's stage. */
    int term, term_stage;     /* Its term in stage term_stage - 1. */
} value;

enum { MAX_VALUES = 2 * CF_MAX_LOOP_ARGS, STREAMING_BYTES = 24 << 20 };

typedef struct {
    cf_planner *planner;
    const cf_graph *graph;
    const cf_group *group;
    cf_kernel *kernel;
    cf_tiling tiling;
    value values[MAX_VALUES];
    int value_count, last_stage;

    int number; /* The stage that is being written. */
    cf_stage stage;
} lowering;

static const cf_node *node_of(const lowering *self, const value *v) {
    return &self->graph->nodes[v->item->node];
}

static value *value_of(lowering *self, cf_item *item) {
    return &self->values[cf_item_value(item)->index];
}

static int operand_count(const lowering *self, const value *v) {
    cf_item_kind kind = v->item->kind;
    return kind == CF_ITEM_LOAD || kind == CF_ITEM_PRODUCT || kind == CF_ITEM_GATHER
               ? 0
               : node_of(self, v)->input_count;
}

static int first_stage_from(int ready, bool per_row) { return ready + (ready % 2 == per_row); }

static void schedule(lowering *self, value *v) {
    const cf_space *space = &self->group->space;
    v->per_row = self->group->row_extent &&
                 !(cf_map_axes(space, v->item->map) & cf_space_axes(space, CF_ROLE_ROW));
    int count = operand_count(self, v), ready = 0;
    v->cheap = (count == 0 && v->item->kind != CF_ITEM_GATHER) ||
               (v->item->kind == CF_ITEM_OP && value_of(self, v->item->in[0])->cheap &&
                cf_is_cheap_cast(self->graph, node_of(self, v)));
    for (int i = 0; i < count; i++) {
        const value *operand = value_of(self, v->item->in[i]);
        if (!operand->cheap && operand->stage > ready) ready = operand->stage;
    }
    bool reduces = v->item->kind == CF_ITEM_REDUCE;
    int reads_in = first_stage_from(ready, v->per_row && !reduces);
    v->stage = reads_in + reduces;
    v->kept = reduces;
    for (int i = 0; i < count; i++) {
        value *operand = value_of(self, v->item->in[i]);
        operand->kept |= !operand->cheap && operand->stage != reads_in;
        if (reads_in > operand->last_read) operand->last_read = reads_in;
    }
    if (v->stage > self->last_stage) self->last_stage = v->stage;
}

/* An alias has a value of its own only to be stored. */
static void schedule_items(lowering *self) {
    for (cf_item *item = self->group->items; item; item = item->next) {
        if (item->kind == CF_ITEM_ALIAS && item->stored_in < 0) continue;
        item->index = self->value_count++;
        self->values[item->index] = (value){.item = item};
        schedule(self, &self->values[item->index]);
    }
}

static cf_stage_kind stage_kind(const lowering *self, bool per_row) {
    return per_row ? CF_STAGE_PER_ROW : self->group->across ? CF_STAGE_ACROSS : CF_STAGE_ALONG;
}

static bool is_still(cf_walk walk) { return walk.rank <= 1 && cf_walk_step(walk) == 0; }

/* Sets how a loop of this kind reaches an operand whose walks are known. */
static void classify(cf_operand *operand, cf_stage_kind kind) {
    cf_walk cols = kind == CF_STAGE_ALONG ? operand->q : operand->p;
    cf_walk rows = kind == CF_STAGE_ALONG    ? operand->p
                   : kind == CF_STAGE_ACROSS ? operand->q
                                             : (cf_walk){0};
    bool vector = operand->written || !is_still(cols);
    operand->access = vector ? CF_ACCESS_VECTOR : is_still(rows) ? CF_ACCESS_SCALAR : CF_ACCESS_ROW;
    operand->buffered = operand->home == CF_HOME_GATHER || rows.rank > 1 ||
                        (vector && (cols.rank > 1 || (cols.rank == 1 && cf_walk_step(cols) != 1)));
}

static bool picks_columns(const lowering *self, const cf_node *gather) {
    const int rank = self->graph->nodes[gather->in[0]].shape.count;
    return gather->mode == CF_INDEX_SLICES && rank > 1 && gather->attrs.at[0] == rank - 1;
}

static void weigh_access(const lowering *self, const value *v, const cf_map *map, bool written,
                         cf_block_load *load) {
    const cf_space *space = &self->group->space;
    if (v->per_row || !cf_map_axes(space, map)) return;
    cf_axis p[CF_MAX_AXES], q[CF_MAX_AXES];
    cf_operand operand = {.home = v->item->kind == CF_ITEM_GATHER ? CF_HOME_GATHER : CF_HOME_MEMORY,
                          .written = written,
                          .p = cf_map_walk(space, map, &self->tiling.p, p),
                          .q = cf_map_walk(space, map, &self->tiling.q, q)};
    classify(&operand, stage_kind(self, false));
    load->bytes_per_element += cf_dtypes[node_of(self, v)->dtype].size;
    load->gathers |= operand.home == CF_HOME_GATHER;
    load->shares_picks |= operand.home == CF_HOME_GATHER && picks_columns(self, node_of(self, v));
    load->buffered |= operand.buffered;
    load->transposed |= !self->group->across && operand.buffered && cf_walk_step(operand.p) == 1;
}

/* How many rows of accumulators a reduction across rows has, or 0 for just its totals. A float
 * sum's order needs them. So does a long, narrow one, where each row would wait for the store
 * before. */
static int lanes_of(const lowering *self, const value *v) {
    enum { NARROW = 64, LONG = 512 };
    const cf_node *node = node_of(self, v);
    if (v->item->kind != CF_ITEM_REDUCE || !self->group->across) return 0;
    const int size = cf_dtypes[node->dtype].size;
    bool ordered = cf_is_float(node->dtype) && (node->mode == CF_OP_ADD || node->mode == CF_OP_MUL);
    bool waits = size >= 4 && node->attrs.at[2] < NARROW && self->group->row_extent >= LONG;
    return ordered || waits ? CF_IR_REDUCE_BYTES / size : 0;
}

static void choose_blocks(lowering *self) {
    const cf_map *maps[2 * MAX_VALUES];
    int map_count = 0;
    for (const value *v = self->values; v < self->values + self->value_count; v++) {
        if (v->item->kind == CF_ITEM_LOAD || v->item->kind == CF_ITEM_GATHER)
            maps[map_count++] = v->item->map;
        if (v->item->stored_in >= 0) maps[map_count++] = v->item->store_map;
    }
    self->tiling = cf_choose_tiling(self->group, maps, map_count);

    cf_block_load load = {.one_stage = self->last_stage < 3,
                          .threads = self->planner->plan->settings.threads};
    for (const value *v = self->values; v < self->values + self->value_count; v++) {
        if (operand_count(self, v) == 0) weigh_access(self, v, v->item->map, false, &load);
        if (v->item->stored_in >= 0) weigh_access(self, v, v->item->store_map, true, &load);
        int lanes = lanes_of(self, v);
        if (lanes && (!load.lanes || lanes < load.lanes)) load.lanes = lanes;
        if (v->kept && !v->per_row)
            load.bytes_per_element += cf_dtypes[node_of(self, v)->dtype].size;
    }
    load.bytes_per_element = cf_max64(load.bytes_per_element, 1);
    cf_choose_blocks(self->group, &self->tiling, &load, self->kernel);
}

static size_t take_scratch(lowering *self, int64_t elements, cf_dtype dtype) {
    size_t start = self->kernel->scratch_bytes;
    self->kernel->scratch_bytes += cf_align((size_t)elements * cf_dtypes[dtype].size);
    return start;
}

/* Scratch rows start on whole vectors. */
static int64_t padded(int64_t cols) { return (cols + 15) & ~(int64_t)15; }

/* A kept value of the same size that v's stage is the last to read. Writing over it saves the cache
 * a second block, as between the stages of a softmax. */
static value *spent_operand(lowering *self, const value *v) {
    for (value *old = self->values; !v->per_row && old < v; old++) {
        if (!old->kept || old->per_row || old->last_read != v->stage ||
            cf_dtypes[node_of(self, old)->dtype].size != cf_dtypes[node_of(self, v)->dtype].size)
            continue;
        old->last_read = 0; /* No other value may have it too. */
        return old;
    }
    return NULL;
}

static void place_kept_values(lowering *self) {
    const cf_kernel *kernel = self->kernel;
    int64_t block = self->group->across ? padded(kernel->block_p) * kernel->block_q
                                        : kernel->block_p * padded(kernel->block_q);
    for (value *v = self->values; v < self->values + self->value_count; v++) {
        if (!v->kept) continue;
        v->overwrites = spent_operand(self, v);
        v->scratch = v->overwrites ? v->overwrites->scratch
                                   : take_scratch(self, v->per_row ? kernel->block_p : block,
                                                  node_of(self, v)->dtype);
    }
}

static cf_walk even_walk(lowering *self, int64_t extent, int64_t stride) {
    cf_axis axis = {extent, stride};
    return (cf_walk){1, cf_arena_copy(self->planner->keep, &axis, 1, sizeof axis)};
}

static cf_operand scratch_operand(lowering *self, const value *v) {
    const cf_kernel *kernel = self->kernel;
    cf_operand operand = {
        .home = CF_HOME_SCRATCH, .dtype = node_of(self, v)->dtype, .scratch = v->scratch};
    bool across = self->group->across;
    operand.p =
        even_walk(self, kernel->block_p, v->per_row || across ? 1 : padded(kernel->block_q));
    if (!v->per_row)
        operand.q = even_walk(self, kernel->block_q, across ? padded(kernel->block_p) : 1);
    return operand;
}

/* The stride between a tile's rows is known only when it arrives, so any that is not 1 stands in.
 */
static cf_operand tile_operand(lowering *self, const value *v, cf_home home) {
    return (cf_operand){.home = (uint8_t)home,
                        .dtype = node_of(self, v)->dtype,
                        .p = even_walk(self, self->kernel->p, 2),
                        .q = even_walk(self, self->kernel->q, 1)};
}

static cf_operand memory_operand(lowering *self, int node, const cf_map *map) {
    const cf_space *space = &self->group->space;
    cf_arena *keep = self->planner->keep;
    return (cf_operand){.home = CF_HOME_MEMORY,
                        .dtype = self->graph->nodes[node].dtype,
                        .node = node,
                        .offset = map->offset,
                        .batch = cf_map_keep_walk(space, map, &self->tiling.batch, keep),
                        .p = cf_map_keep_walk(space, map, &self->tiling.p, keep),
                        .q = cf_map_keep_walk(space, map, &self->tiling.q, keep)};
}

static cf_operand gathered_operand(lowering *self, const cf_item *item) {
    cf_operand operand = memory_operand(self, item->node, item->map);
    operand.home = CF_HOME_GATHER;
    operand.gather = cf_bind_gather(self->planner, item);
    return operand;
}

/* A short row that is broadcast looks the same in every block, if blocks start where it does. */
static bool repeats(const lowering *self, const cf_operand *operand) {
    const cf_kernel *kernel = self->kernel;
    if (self->group->row_extent || cf_group_is_tiled(self->group) || operand->written ||
        !is_still(operand->batch) || !is_still(operand->p))
        return false;
    const cf_axis *outermost = operand->q.axes;
    return kernel->block_q == kernel->q ||
           (outermost->stride == 0 && kernel->block_q % (kernel->q / outermost->extent) == 0);
}

static uint16_t add_arg(lowering *self, cf_operand operand, bool written) {
    const cf_kernel *kernel = self->kernel;
    operand.written = written;
    classify(&operand, self->stage.kind);
    if (operand.buffered) {
        operand.repeats = repeats(self, &operand);
        int64_t q = self->stage.kind == CF_STAGE_PER_ROW ? 1 : kernel->chunk_q;
        operand.scratch = take_scratch(self, kernel->block_p * q, operand.dtype);
    }
    self->stage.args[self->stage.arg_count] = operand;
    return (uint16_t)self->stage.arg_count++;
}

static uint16_t add_term(lowering *self, cf_term term) {
    self->stage.terms[self->stage.term_count] = term;
    return (uint16_t)self->stage.term_count++;
}

static uint16_t add_load(lowering *self, uint16_t arg) {
    const cf_operand *operand = &self->stage.args[arg];
    return add_term(self, (cf_term){.kind = CF_TERM_LOAD,
                                    .dtype = operand->dtype,
                                    .mode = operand->access,
                                    .arg = arg});
}

static void add_store(lowering *self, uint16_t arg, uint16_t term) {
    add_term(self, (cf_term){.kind = CF_TERM_STORE,
                             .dtype = self->stage.args[arg].dtype,
                             .arg = arg,
                             .in = {term}});
}

/* It recurses only through cheap values, since the others are emitted in order. */
static uint16_t term_of(lowering *self, value *v) {
    if (v->term_stage == self->number + 1) return (uint16_t)v->term;
    const cf_item *item = v->item;
    const cf_node *node = node_of(self, v);
    if (item->kind == CF_ITEM_OP && (v->cheap || v->stage == self->number)) {
        cf_term term = {.kind = node->probe ? CF_TERM_FAULT : CF_TERM_OP,
                        .op = node->op,
                        .dtype = node->probe ? (uint8_t)node->attrs.at[0] : node->dtype,
                        .mode = node->mode};
        for (int i = 0; i < node->input_count; i++)
            term.in[i] = term_of(self, value_of(self, item->in[i]));
        v->term = add_term(self, term);
        self->kernel->rounds_half |=
            node->dtype == CF_F16 && cf_node_may_overflow(self->graph, node);
    } else {
        cf_operand from = item->kind == CF_ITEM_LOAD ? memory_operand(self, item->node, item->map)
                          : item->kind == CF_ITEM_GATHER && v->stage == self->number
                              ? gathered_operand(self, item)
                          : item->kind == CF_ITEM_PRODUCT ? tile_operand(self, v, CF_HOME_PRODUCT)
                                                          : scratch_operand(self, v);
        v->term = add_load(self, add_arg(self, from, false));
    }
    v->term_stage = self->number + 1;
    return (uint16_t)v->term;
}

static cf_operand lane_operand(lowering *self, const value *v, int lanes) {
    cf_operand operand = scratch_operand(self, v);
    int64_t stride = padded(self->kernel->block_p), rows = cf_min64(lanes, self->kernel->q);
    operand.lanes = (uint8_t)lanes;
    operand.totals = operand.scratch;
    operand.scratch = take_scratch(self, rows * stride, operand.dtype);
    operand.q = even_walk(self, rows, stride);
    return operand;
}

/* Across rows, a reduction is an ordinary op on a row of accumulators. A lane that gets just one
 * element is set to it. */
static void accumulate(lowering *self, const value *v) {
    const cf_node *node = node_of(self, v);
    uint16_t element = term_of(self, value_of(self, v->item->in[0]));
    int lanes = lanes_of(self, v);
    cf_operand accumulator = lanes ? lane_operand(self, v, lanes) : scratch_operand(self, v);
    accumulator.reduction = node->mode;
    uint16_t arg = add_arg(self, accumulator, lanes != 0);
    cf_term term = {.op = node->mode, .dtype = node->dtype, .in = {element}};
    if (self->stage.kind == CF_STAGE_ALONG) {
        term.kind = CF_TERM_REDUCE;
        term.arg = arg;
        add_term(self, term);
    } else if (self->kernel->q <= lanes) {
        add_store(self, arg, element);
    } else {
        term.kind = CF_TERM_OP;
        term.in[1] = add_load(self, arg);
        add_store(self, arg, add_term(self, term));
    }
}

static void write_result(lowering *self, const value *v) {
    const cf_item *item = v->item;
    uint16_t term = term_of(self, value_of(self, v->item));
    cf_operand to = self->group->handed_on ? tile_operand(self, v, CF_HOME_WEIGHTS)
                                           : memory_operand(self, item->stored_in, item->store_map);
    if (self->group->in_parts && item->kind == CF_ITEM_REDUCE)
        to.part_stride = node_of(self, v)->shape.at[2];
    add_store(self, add_arg(self, to, true), term);
}

static void emit(lowering *self, value *v) {
    bool reduces = v->item->kind == CF_ITEM_REDUCE;
    if (reduces && v->stage - 1 == self->number) accumulate(self, v);
    if (v->stage != self->number) return;
    if (v->item->kind != CF_ITEM_REDUCE && v->item->kind != CF_ITEM_ALIAS && !v->cheap) {
        uint16_t term = term_of(self, v);
        if (v->overwrites) term_of(self, v->overwrites); /* Loaded while it is still there. */
        if (v->kept) add_store(self, add_arg(self, scratch_operand(self, v), true), term);
    }
    if (v->item->stored_in >= 0) write_result(self, v);
}

static int64_t picoseconds_for(const cf_term *term) {
    if (term->kind != CF_TERM_OP) return 20 + 25 * cf_dtypes[term->dtype].size;
    return (cf_op_is(term->op, CF_COSTLY) ? 400 : 25) * (cf_dtypes[term->dtype].size == 8 ? 3 : 1);
}

static bool is_streamed(const cf_kernel *kernel, const cf_operand *arg) {
    return arg->home == CF_HOME_MEMORY && arg->access == CF_ACCESS_VECTOR &&
           (kernel->p == 1 || !is_still(arg->p));
}

static void estimate_cost(cf_kernel *kernel) {
    double picoseconds = 0, bytes = 0;
    for (cf_stage *stage = kernel->stages; stage < kernel->stages + kernel->stage_count; stage++) {
        double elements = (double)kernel->batch * (double)kernel->p *
                          (stage->kind == CF_STAGE_PER_ROW ? 1 : (double)kernel->q);
        int64_t each = 0;
        for (int i = 0; i < stage->term_count; i++) {
            const cf_term *term = &stage->terms[i];
            if (term->kind != CF_TERM_LOAD || term->mode == CF_ACCESS_VECTOR)
                each += picoseconds_for(term);
        }
        for (const cf_operand *arg = stage->args; arg < stage->args + stage->arg_count; arg++) {
            if (arg->buffered) each += 300;
            if (!is_streamed(kernel, arg)) continue;
            bytes += elements * cf_dtypes[arg->dtype].size;
            stage->streams |= !arg->buffered;
        }
        picoseconds += elements * (double)each;
    }
    kernel->nanoseconds = picoseconds < 1e18 ? (int64_t)(picoseconds / 1000) : (int64_t)1e15;
    kernel->streaming = bytes > STREAMING_BYTES;
}

/* Loops tidy the spare bits of narrower dtypes, so those are no plain copies. */
static bool only_copies(const cf_stage *stage) {
    const cf_operand *from = &stage->args[0], *to = &stage->args[1];
    return stage->kind == CF_STAGE_ALONG && stage->arg_count == 2 && to->written &&
           (stage->term_count == 2 ||
            (stage->term_count == 3 && stage->terms[1].op == CF_OP_COPY)) &&
           from->home == CF_HOME_MEMORY && to->home == CF_HOME_MEMORY && !from->repeats &&
           from->access == CF_ACCESS_VECTOR && from->buffered != to->buffered &&
           (from->buffered || from->p.rank == 0 || cf_walk_step(from->p)) &&
           from->dtype != CF_BOOL && cf_dtypes[from->dtype].bits >= 8;
}

cf_kernel *cf_make_kernel(cf_planner *planner, cf_group *group) {
    cf_kernel *kernel = CF_NEW(planner->keep, cf_kernel, 1);
    lowering self; /* Not zeroed: it is large, and planning makes very many small kernels. */
    self.planner = planner;
    self.graph = &planner->plan->graph;
    self.group = group;
    self.kernel = kernel;
    self.value_count = self.last_stage = 0;
    schedule_items(&self);
    choose_blocks(&self);
    place_kept_values(&self);

    cf_term terms[CF_MAX_TERMS];
    cf_operand args[CF_MAX_LOOP_ARGS];
    kernel->reduces = group->row_extent != 0;
    kernel->stages = CF_NEW(planner->keep, cf_stage, self.last_stage + 1);
    for (self.number = 0; self.number <= self.last_stage; self.number++) {
        self.stage = (cf_stage){
            .kind = stage_kind(&self, self.number % 2 == 0), .terms = terms, .args = args};
        for (int i = 0; i < self.value_count; i++)
            emit(&self, &self.values[i]);
        if (self.stage.term_count == 0) continue;
        cf_stage *stage = &kernel->stages[kernel->stage_count++];
        *stage = self.stage;
        stage->copies = only_copies(stage);
        stage->loop = planner->plan->loop_count++;
        stage->terms =
            cf_arena_copy(planner->keep, terms, (size_t)stage->term_count, sizeof *terms);
        stage->args = cf_arena_copy(planner->keep, args, (size_t)stage->arg_count, sizeof *args);
    }
    cf_join_short_rows(kernel);
    estimate_cost(kernel);
    return kernel;
}
