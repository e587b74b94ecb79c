/* An op that fails hands its error on to all that follow, so only cf_function_new is checked. */
#include "generate/graph.h"

#include "castfuse/castfuse.h"
#include "generate/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const language_model *model;
    cf_dtype activations;
    /* Each has a row for each token. */
    cf_tensor *positions, *cosines, *sines;
} recorder;

static void label(int64_t layer, const char *part) {
    char text[64];
    snprintf(text, sizeof text, "blk.%" PRId64 ".%s", layer, part);
    cf_scope_label(text);
}

/* The weights stay at their stored width. A product widens them as it reads them. */
static cf_tensor *linear(const recorder *r, cf_tensor *x, model_linear by) {
    cf_tensor *y = by.format ? cf_matmul_packed(x, by.weights, by.format, r->activations)
                             : cf_matmul(x, cf_transpose(by.weights));
    return by.bias ? cf_add(y, by.bias) : y;
}

static cf_tensor *embed(model_linear table, cf_tensor *tokens) {
    return table.format ? cf_select_packed(table.weights, tokens, table.format)
                        : cf_cast(cf_select(table.weights, 0, tokens), CF_F32);
}

static cf_tensor *norm(const recorder *r, cf_tensor *x, cf_tensor *gains) {
    return cf_rms_norm(x, -1, gains, r->model->epsilon);
}

/* In f64, since an f32 angle at position 100,000 is off by a hundredth of a radian. */
static void record_angles(recorder *r) {
    const language_model *m = r->model;
    cf_tensor *pairs = cf_iota(m->device, CF_F64, m->rotated / 2);
    cf_tensor *powers = cf_mul(pairs, cf_float(-2.0 / (double)m->rotated));
    cf_tensor *rates = cf_div(cf_pow(cf_float(m->rope_base), powers), cf_float(m->rope_scale));
    if (m->rope_factors) rates = cf_div(rates, m->rope_factors);
    cf_tensor *angles = cf_mul(cf_reshape(cf_cast(r->positions, CF_F64), CF_DIMS(-1, 1)), rates);
    r->cosines = cf_cast(cf_cos(angles), CF_F32);
    r->sines = cf_cast(cf_sin(angles), CF_F32);
}

/* From [tokens, hidden] to [1, heads, tokens, head_width]. `gains` may be NULL. */
static cf_tensor *project(const recorder *r, cf_tensor *x, model_linear by, int64_t heads,
                          cf_tensor *gains) {
    cf_tensor *y = cf_reshape(linear(r, x, by), CF_DIMS(1, -1, heads, r->model->head_width));
    return cf_swap_dims(gains ? norm(r, y, gains) : y, 1, 2);
}

static cf_tensor *rotate(const recorder *r, cf_tensor *x) {
    return cf_rotary_embedding(x, r->cosines, r->sines, r->model->rotates_neighbours);
}

/* Replaces the layer's two caches by ones that have the new rows. */
static void remember(const recorder *r, cf_tensor *x, const model_layer *layer,
                     cf_tensor *caches[2]) {
    cf_tensor *keys = rotate(r, project(r, x, layer->key, r->model->kv_heads, layer->key_norm));
    cf_tensor *values = project(r, x, layer->value, r->model->kv_heads, NULL);
    caches[0] = cf_select_set(caches[0], 2, r->positions, cf_cast(keys, CF_F16));
    caches[1] = cf_select_set(caches[1], 2, r->positions, cf_cast(values, CF_F16));
}

/* The caches go in whole. Attention reads only the keys that a query's position lets it see. */
static cf_tensor *attend(const recorder *r, cf_tensor *x, const model_layer *layer,
                         cf_tensor *const caches[2]) {
    const language_model *m = r->model;
    cf_attention_options how = CF_ATTENTION_OPTIONS_INIT;
    how.causal = true;
    how.query_offset = cf_slice(r->positions, 0, 0, 1, 1);
    cf_tensor *queries = rotate(r, project(r, x, layer->query, m->heads, layer->query_norm));
    cf_tensor *y = cf_attention_with(queries, caches[0], caches[1], &how);
    y = cf_reshape(cf_swap_dims(y, 1, 2), CF_DIMS(-1, m->heads * m->head_width));
    return linear(r, y, layer->output);
}

static cf_tensor *mlp(const recorder *r, cf_tensor *x, const model_layer *layer) {
    cf_tensor *gate = cf_silu(linear(r, x, layer->gate));
    return linear(r, cf_mul(gate, linear(r, x, layer->up)), layer->down);
}

static void keep_last_row(cf_tensor **x) { *x = cf_slice(*x, 0, -1, INT64_MAX, 1); }

static cf_tensor *record_logits(recorder *r, cf_tensor *tokens, bool of_last, cf_tensor **caches) {
    const language_model *m = r->model;
    cf_scope_label("rope");
    record_angles(r);
    cf_scope_label("token_embd");
    cf_tensor *x = embed(m->embedding, tokens);
    for (int64_t i = 0; i < m->layer_count; i++) {
        const model_layer *layer = &m->layers[i];
        label(i, "attn");
        cf_tensor *normed = norm(r, x, layer->attention_norm);
        remember(r, normed, layer, &caches[2 * i]);
        if (of_last && i == m->layer_count - 1) { /* Nothing more is needed of the other tokens. */
            cf_tensor **rows[] = {&x, &normed, &r->positions, &r->cosines, &r->sines};
            for (size_t j = 0; j < sizeof rows / sizeof *rows; j++)
                keep_last_row(rows[j]);
        }
        x = cf_add(x, attend(r, normed, layer, &caches[2 * i]));
        label(i, "ffn");
        x = cf_add(x, mlp(r, norm(r, x, layer->mlp_norm), layer));
    }
    cf_scope_label("output");
    return linear(r, norm(r, x, m->output_norm), m->head);
}

bool graph_plan_step(const language_model *model, step_kind kind, cf_function **function) {
    size_t caches = 2 * (size_t)model->layer_count;
    cf_tensor **inputs = gen_alloc(STEP_CACHES + 2 * caches + 1, sizeof(cf_tensor *));
    if (!inputs) return false;
    cf_tensor **outputs = inputs + STEP_CACHES + caches;

    cf_scope *scope = cf_scope_open();
    inputs[STEP_TOKENS] = cf_placeholder(model->device, CF_I32, CF_DIMS(kind.tokens));
    inputs[STEP_POSITIONS] = cf_placeholder(model->device, CF_I32, CF_DIMS(kind.tokens));
    for (size_t i = 0; i < caches; i++)
        outputs[i] = inputs[STEP_CACHES + i] = cf_placeholder(
            model->device, CF_F16, CF_DIMS(1, model->kv_heads, kind.capacity, model->head_width));
    recorder r = {model, kind.activations, inputs[STEP_POSITIONS], NULL, NULL};
    outputs[caches] =
        record_logits(&r, inputs[STEP_TOKENS], kind.logits == LOGITS_OF_LAST, outputs);
    /* Without the logits among the outputs, what leads only to them is not planned. */
    bool ok = gen_ok(cf_function_new(inputs, STEP_CACHES + caches, outputs,
                                     caches + (kind.logits != LOGITS_OF_NONE), function));
    cf_scope_close(scope);
    free(inputs);
    return ok;
}
