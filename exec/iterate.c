/* Runs a loop's body again and again. A carried value goes back and forth between two places, and
 * scanned and stacked entries are read and written where they lie, so an iteration only sets
 * pointers and runs its steps. */
#include "exec/iterate.h"

#include "core/cancel.h"
#include "core/error.h"
#include "core/memory.h"
#include "core/residence.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A run can be cancelled between slices of about this length. Loops that run side by side wait for
 * each other there, so theirs are longer. */
enum { SLICE_NANOSECONDS = 1000000, SHARED_SLICE_NANOSECONDS = 20000000 };

struct cf_loop_program {
    cf_program body;
    int beside;        /* So many of the next steps run with it, each on a thread of its own. */
    size_t scratch_at; /* In the run's scratch for calls: the body's own, its held products and its
                          `lists`. */
};

/* One loop of one run. */
typedef struct {
    _Alignas(CF_ALIGNMENT) cf_run run; /* The body's. */
    cf_frame frame;
    const cf_run *outer;
    const cf_loop_step *loop;
    const void **inputs;
    void **outputs;
    char **bases; /* By slot, and then by output: where the first entry is. */
    int64_t *strides;
    int *moving; /* The slots that change from one iteration to the next. */
    int moving_count;
    int64_t done, position;
    cf_status status;
    int failed_step;
} iterator;

static size_t held_bytes(const cf_loop_step *loop) {
    return cf_align((size_t)loop->body->step_count * sizeof(cf_held_product));
}

static size_t lists_bytes(const cf_loop_step *loop) {
    enum { LISTS = 5 };
    size_t entries = (size_t)(loop->head->slot_count + loop->recorded.output_count);
    return cf_align(LISTS * entries * sizeof(int64_t));
}

/* A loop that has all the threads to itself gains less from them than their number says: they meet
 * at each of its steps. */
static bool pays_to_run_side_by_side(const cf_step *steps, int count, const cf_context *context) {
    double in_turn = 0, longest = 0, all = 0;
    for (const cf_step *step = steps; step < steps + count; step++) {
        const cf_loop_step *loop = step->loop;
        if (loop->nanoseconds > SHARED_SLICE_NANOSECONDS) return false;
        double alone = (double)loop->head->count * (double)loop->nanoseconds;
        in_turn += 2 * alone / (1 + cf_threads_for(context, loop->nanoseconds));
        longest = alone > longest ? alone : longest;
        all += alone;
    }
    int threads = cf_threads_for(context, all < 1e15 ? (int64_t)all : (int64_t)1e15);
    return count > 1 && threads > 1 && longest < in_turn && all / threads < in_turn;
}

cf_status cf_loops_prepare(cf_program *program, int first, const cf_context *context) {
    cf_plan *plan = program->plan;
    const int count = 1 + plan->steps[first].peers;
    const bool together = pays_to_run_side_by_side(&plan->steps[first], count, context);
    size_t at = 0;
    for (int s = first; s < first + count; s++) {
        const cf_loop_step *loop = plan->steps[s].loop;
        cf_loop_program *made = CF_NEW(&plan->arena, cf_loop_program, 1);
        if (!made) return CF_ERR_MEMORY;
        program->prepared[s].loop = made;
        made->beside = together && s == first ? count - 1 : 0;
        made->scratch_at = together ? at : 0;
        loop->body->settings.threads = together ? 1 : plan->settings.threads;
        CF_TRY(cf_program_prepare(&made->body, loop->body));
        at = made->scratch_at + cf_program_scratch_bytes(&made->body) + held_bytes(loop) +
             lists_bytes(loop);
        if (at > program->call_scratch_bytes) program->call_scratch_bytes = at;
    }
    return CF_OK;
}

cf_program *cf_loop_body(const cf_program *program, int index) {
    cf_loop_program *made = program->plan->steps[index].loop ? program->prepared[index].loop : NULL;
    return made ? &made->body : NULL;
}

int cf_steps_beside(const cf_program *program, int index) {
    return program->plan->steps[index].loop ? program->prepared[index].loop->beside : 0;
}

static char *carried_place(const iterator *self, int64_t index, int64_t turn) {
    return self->run.workspace + self->loop->carried_at[2 * index + (turn & 1)];
}

/* The body pins a constant that it reads whole, and may pack it as a weight. */
static cf_buffer *whole_constant(const iterator *self, int64_t operand) {
    const cf_source *source = &self->loop->in[operand];
    bool captured = operand >= self->loop->head->carried + self->loop->head->scanned;
    return captured && source->node >= 0 && source->offset == 0
               ? cf_run_constant(self->outer, source->node)
               : NULL;
}

static void visit_pins(const iterator *self, void (*visit)(cf_buffer *, cf_pin)) {
    for (int i = 0; i < self->loop->operand_count; i++)
        if (self->loop->in[i].node >= 0 && !whole_constant(self, i))
            visit(cf_run_constant(self->outer, self->loop->in[i].node), CF_PIN_RUN);
}

static void bind_slots(iterator *self, const cf_node *node, cf_buffer **constants) {
    const cf_loop_step *loop = self->loop;
    const cf_node *nodes = self->outer->program->plan->graph.nodes;
    for (int slot = 0; slot < loop->head->slot_count; slot++) {
        const int64_t operand = loop->operands[slot];
        constants[slot] = NULL;
        self->inputs[slot] = &self->position;
        if (operand == CF_POSITION) continue;
        constants[slot] = whole_constant(self, operand);
        self->inputs[slot] = self->bases[slot] = cf_source_address(self->outer, &loop->in[operand]);
        self->strides[slot] = cf_node_bytes(&nodes[node->in[operand]]) / loop->head->count;
        if (operand < loop->head->carried + loop->head->scanned)
            self->moving[self->moving_count++] = slot;
    }
}

static void begin(iterator *self, const cf_run *outer, int index) {
    const cf_plan *plan = outer->program->plan;
    const cf_step *step = &plan->steps[index];
    const cf_loop_step *loop = step->loop;
    const cf_loop_program *made = outer->program->prepared[index].loop;
    const int64_t slots = loop->head->slot_count, entries = slots + loop->recorded.output_count;
    char *scratch = outer->context.scratch + made->scratch_at;
    char *held = scratch + cf_program_scratch_bytes(&made->body);
    void **lists = (void **)(held + held_bytes(loop));
    self->outer = outer;
    self->loop = loop;
    self->inputs = (const void **)lists;
    self->outputs = lists + slots;
    self->bases = (char **)(lists + entries);
    self->strides = (int64_t *)(lists + 2 * entries);
    self->moving = (int *)(lists + 3 * entries);
    self->moving_count = 0;
    self->done = 0;
    self->status = CF_OK;
    cf_buffer **constants = (cf_buffer **)(lists + 4 * entries);
    self->frame = *outer->frame;
    self->frame.inputs = self->inputs;
    self->frame.input_count = 0;
    self->frame.constants = constants;
    self->frame.outputs = self->outputs;
    self->frame.labels = loop->labels;
    cf_run_init(&self->run, &made->body, &self->frame, scratch, cf_run_address(outer, step->root));
    self->run.held = memset(held, 0, held_bytes(loop));
    bind_slots(self, &plan->graph.nodes[step->root], constants);
    visit_pins(self, cf_buffer_pin);
    cf_run_pin_constants(&self->run);
    for (int i = 0; i < loop->recorded.output_count; i++) {
        const int64_t bytes = self->strides[slots + i] = cf_loop_output_bytes(loop, i);
        self->bases[slots + i] =
            loop->results[i] < 0 ? NULL : cf_run_address(outer, loop->results[i]);
        if (i < loop->head->carried)
            memcpy(carried_place(self, i, 0), cf_source_address(outer, &loop->in[i]),
                   (size_t)bytes);
    }
}

static void point_at_next(iterator *self) {
    const cf_body_head *head = self->loop->head;
    const int64_t position = head->reverse ? head->count - 1 - self->done : self->done;
    self->position = position;
    for (int i = 0; i < self->moving_count; i++) {
        const int slot = self->moving[i];
        const int64_t operand = self->loop->operands[slot];
        self->inputs[slot] = operand < head->carried
                                 ? carried_place(self, operand, self->done)
                                 : self->bases[slot] + position * self->strides[slot];
    }
    for (int64_t i = 0, at = head->slot_count; i < self->loop->recorded.output_count; i++, at++)
        self->outputs[i] = i < head->carried ? carried_place(self, i, self->done + 1)
                                             : self->bases[at] + position * self->strides[at];
}

static cf_status take_iteration(iterator *self, bool is_long) {
    const cf_program *body = self->run.program;
    point_at_next(self);
    for (int s = 0; s < body->plan->step_count; s += 1 + cf_steps_beside(body, s)) {
        if (is_long && s > 0) CF_TRY(cf_check_cancelled());
        self->failed_step = s;
        CF_TRY(cf_step_run(&self->run, s));
    }
    self->done++;
    return CF_OK;
}

static bool has_more(const iterator *self) {
    const cf_body_head *head = self->loop->head;
    return self->status == CF_OK && self->done < head->count &&
           (!head->conditional || *carried_place(self, 0, self->done));
}

static void take_slice(iterator *self, int64_t nanoseconds) {
    const int64_t iterations = nanoseconds / self->loop->nanoseconds;
    for (int64_t i = 0; i <= iterations && has_more(self); i++)
        self->status = take_iteration(self, iterations == 0);
}

static void store_results(const iterator *self) {
    const cf_body_head *head = self->loop->head;
    for (int i = 0; i < self->loop->recorded.output_count; i++) {
        char *result = self->bases[head->slot_count + i];
        const int64_t bytes = self->strides[head->slot_count + i];
        if (i >= head->carried)
            memset(result + (head->reverse ? 0 : self->done * bytes), 0,
                   (size_t)((head->count - self->done) * bytes));
        else if (result)
            memcpy(result, carried_place(self, i, self->done), (size_t)bytes);
    }
}

/* A failed iteration has not written over what it read, so its values are there to be looked at. */
static cf_status end(iterator *self) {
    cf_status status = self->status;
    if (status == CF_OK) store_results(self);
    if (status == CF_ERR_VALUE && self->frame.names_faults) {
        status = cf_name_fault(self->loop->body, self->frame, self->failed_step);
        cf_fail(status, "iteration %" PRId64 ": %s", self->position, cf_last_error());
    }
    cf_run_unpin_constants(&self->run);
    visit_pins(self, cf_buffer_unpin);
    return status;
}

static cf_status run_alone(const cf_run *run, int index) {
    iterator self;
    begin(&self, run, index);
    take_slice(&self, SLICE_NANOSECONDS);
    while (has_more(&self) && (self.status = cf_check_cancelled()) == CF_OK)
        take_slice(&self, SLICE_NANOSECONDS);
    return end(&self);
}

typedef struct {
    iterator loops[CF_MOST_LOOP_PEERS];
    char messages[CF_MOST_LOOP_PEERS][CF_ERROR_BYTES]; /* An error belongs to its own thread. */
} peers;

static void take_shared_slice(void *shared, int thread, int64_t task) {
    (void)thread;
    peers *all = shared;
    iterator *self = &all->loops[task];
    take_slice(self, SHARED_SLICE_NANOSECONDS);
    if (self->status != CF_OK) snprintf(all->messages[task], CF_ERROR_BYTES, "%s", cf_last_error());
}

/* Not inlined, or each loop in a nest would have this much on the stack. */
static __attribute__((noinline)) cf_status run_side_by_side(const cf_run *run, int first,
                                                            int count) {
    peers all;
    for (int i = 0; i < count; i++)
        begin(&all.loops[i], run, first + i);
    cf_status status = CF_OK;
    for (int unfinished = count; unfinished && status == CF_OK;) {
        cf_watch watch = cf_watch_swap((cf_watch){0});
        cf_parallel(unfinished > 1 ? run->context.threads : 1, count, take_shared_slice, &all);
        cf_watch_swap(watch);
        unfinished = 0;
        for (int i = 0; i < count && status == CF_OK; i++) {
            unfinished += has_more(&all.loops[i]);
            if (all.loops[i].status != CF_OK)
                status = cf_fail(all.loops[i].status, "%s", all.messages[i]);
        }
        if (unfinished && status == CF_OK) status = cf_check_cancelled();
    }
    for (int i = 0; i < count; i++) {
        all.loops[i].status = status;
        end(&all.loops[i]);
    }
    return status;
}

cf_status cf_loops_run(const cf_run *run, int index) {
    int beside = cf_steps_beside(run->program, index);
    return beside ? run_side_by_side(run, index, 1 + beside) : run_alone(run, index);
}
