#include "generate/model.h"

#include "castfuse/linalg.h"
#include "generate/error.h"
#include "generate/metadata.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LAYERS = 1024, MOST_EXTENT = 1 << 24, MOST_TENSORS_IN_A_LAYER = 18 };

/* They differ further in their biases and norms, which a file has or has not. */
static const struct {
    const char *name;
    bool rotates_neighbours;
} architectures[] = {{"llama", true}, {"qwen2", false}, {"qwen3", false}};

typedef struct {
    const cf_weights *file;
    language_model *model;
    const char *architecture;
    char prefix[32]; /* Of the names of the tensors that are being read. */
} loader;

/* Settings. A `usual` value of 0 means that the file must give one. */

static bool read_extent(const loader *in, const char *name, int64_t usual, int64_t *extent) {
    double value = (double)usual;
    if (!metadata_number(in->file, in->architecture, name, &value)) return false;
    if (!(value >= 1 && value <= MOST_EXTENT && value == floor(value)))
        return gen_fail("%s.%s must be given, as a whole number from 1 to %d", in->architecture,
                        name, MOST_EXTENT);
    *extent = (int64_t)value;
    return true;
}

static bool read_positive(const loader *in, const char *name, double usual, double *value) {
    *value = usual;
    return metadata_number(in->file, in->architecture, name, value) &&
           ((*value > 0 && isfinite(*value)) ||
            gen_fail("%s.%s must be given, as a positive number", in->architecture, name));
}

static bool read_architecture(loader *in) {
    double parts = 1, experts = 0;
    in->architecture = "";
    if (!metadata_text(in->file, "general", "architecture", &in->architecture) ||
        !metadata_number(in->file, "split", "count", &parts))
        return false;
    if (parts > 1) return gen_fail("it is one of %g parts, which must be merged first", parts);
    if (!*in->architecture) return gen_fail("it names no architecture, as a GGUF model does");
    for (size_t i = 0; i < sizeof architectures / sizeof *architectures; i++) {
        if (strcmp(in->architecture, architectures[i].name) != 0) continue;
        in->model->rotates_neighbours = architectures[i].rotates_neighbours;
        return metadata_number(in->file, in->architecture, "expert_count", &experts) &&
               (experts == 0 || gen_fail("a mixture of experts is not implemented"));
    }
    return gen_fail("the architecture '%.100s' is not implemented: only llama, qwen2 and qwen3 are",
                    in->architecture);
}

static bool read_rope(const loader *in) {
    language_model *m = in->model;
    const char *scaling = "linear";
    if (!read_extent(in, "rope.dimension_count", m->head_width, &m->rotated) ||
        !read_positive(in, "rope.freq_base", 10000, &m->rope_base) ||
        !metadata_number(in->file, in->architecture, "rope.scale_linear", &m->rope_scale) ||
        !metadata_number(in->file, in->architecture, "rope.scaling.factor", &m->rope_scale) ||
        !metadata_text(in->file, in->architecture, "rope.scaling.type", &scaling))
        return false;
    if (m->rotated % 2 || m->rotated > m->head_width)
        return gen_fail("cannot rotate %" PRId64 " of a head's %" PRId64 " values in pairs",
                        m->rotated, m->head_width);
    const bool unscaled = strcmp(scaling, "none") == 0;
    if (!unscaled && strcmp(scaling, "linear") != 0)
        return gen_fail("the rope scaling '%.100s' is not implemented", scaling);
    if (unscaled || m->rope_scale == 0) m->rope_scale = 1; /* A factor of 0 stands for none. */
    return (m->rope_scale > 0 && isfinite(m->rope_scale)) ||
           gen_fail("the rope scaling's factor cannot be %g", m->rope_scale);
}

static bool read_settings(const loader *in) {
    language_model *m = in->model;
    if (!read_extent(in, "block_count", 0, &m->layer_count) ||
        !read_extent(in, "context_length", 0, &m->context) ||
        !read_extent(in, "embedding_length", 0, &m->hidden) ||
        !read_extent(in, "feed_forward_length", 0, &m->mlp) ||
        !read_extent(in, "attention.head_count", 0, &m->heads) ||
        !read_extent(in, "attention.head_count_kv", m->heads, &m->kv_heads) ||
        !read_extent(in, "attention.key_length", m->hidden / m->heads, &m->head_width) ||
        !read_positive(in, "attention.layer_norm_rms_epsilon", 0, &m->epsilon))
        return false;
    if (m->layer_count > MOST_LAYERS) return gen_fail("it has over %d layers", MOST_LAYERS);
    if (m->heads % m->kv_heads)
        return gen_fail("its %" PRId64 " heads do not make %" PRId64 " groups", m->heads,
                        m->kv_heads);
    return read_rope(in);
}

/* Tensors. One that is optional stays NULL if the file lacks it. */

typedef enum { REQUIRED, OPTIONAL } presence;

/* With `format`, it may be stored in blocks. */
static bool read_tensor(const loader *in, const char *stem, const char *ending, cf_dims shape,
                        presence need, cf_tensor **tensor, const char **format) {
    char name[128];
    snprintf(name, sizeof name, "%s%s.%s", in->prefix, stem, ending);
    const char *type = cf_weights_type(in->file, name);
    if (!type) return need == OPTIONAL || gen_fail("it has no tensor '%s'", name);
    cf_dims got = cf_weights_shape(in->file, name);
    if (got.count != shape.count || memcmp(got.at, shape.at, got.count * sizeof *got.at) != 0)
        return gen_fail("the shape of '%s' does not fit the model's settings", name);
    *tensor = cf_retain(cf_weights_tensor(in->file, name));
    in->model->held[in->model->held_count++] = *tensor;
    if (!gen_ok(cf_tensor_status(*tensor))) return false;
    cf_dtype dtype = cf_tensor_dtype(*tensor);
    if (dtype == CF_F32 || dtype == CF_F16 || dtype == CF_BF16) return true;
    if (!format || cf_packed_format_size(type, NULL, NULL) != CF_OK)
        return gen_fail("the type %s, of '%s', is not implemented", type, name);
    *format = type;
    return true;
}

static bool read_vector(const loader *in, const char *stem, int64_t length, presence need,
                        cf_tensor **tensor) {
    return read_tensor(in, stem, "weight", CF_DIMS(length), need, tensor, NULL);
}

static bool read_matrix(const loader *in, const char *stem, int64_t outputs, int64_t inputs,
                        presence need, model_linear *linear) {
    return read_tensor(in, stem, "weight", CF_DIMS(outputs, inputs), need, &linear->weights,
                       &linear->format);
}

static bool read_linear(const loader *in, const char *stem, int64_t outputs, int64_t inputs,
                        model_linear *linear) {
    return read_matrix(in, stem, outputs, inputs, REQUIRED, linear) &&
           read_tensor(in, stem, "bias", CF_DIMS(outputs), OPTIONAL, &linear->bias, NULL);
}

static bool read_layer(loader in, int64_t index) {
    const language_model *m = in.model;
    model_layer *layer = &m->layers[index];
    int64_t queries = m->heads * m->head_width, keys = m->kv_heads * m->head_width;
    snprintf(in.prefix, sizeof in.prefix, "blk.%" PRId64 ".", index);
    return read_vector(&in, "attn_norm", m->hidden, REQUIRED, &layer->attention_norm) &&
           read_linear(&in, "attn_q", queries, m->hidden, &layer->query) &&
           read_linear(&in, "attn_k", keys, m->hidden, &layer->key) &&
           read_linear(&in, "attn_v", keys, m->hidden, &layer->value) &&
           read_vector(&in, "attn_q_norm", m->head_width, OPTIONAL, &layer->query_norm) &&
           read_vector(&in, "attn_k_norm", m->head_width, OPTIONAL, &layer->key_norm) &&
           read_linear(&in, "attn_output", m->hidden, queries, &layer->output) &&
           read_vector(&in, "ffn_norm", m->hidden, REQUIRED, &layer->mlp_norm) &&
           read_linear(&in, "ffn_gate", m->mlp, m->hidden, &layer->gate) &&
           read_linear(&in, "ffn_up", m->mlp, m->hidden, &layer->up) &&
           read_linear(&in, "ffn_down", m->hidden, m->mlp, &layer->down);
}

static bool read_ends(const loader *in) {
    language_model *m = in->model;
    cf_dims table = cf_weights_shape(in->file, "token_embd.weight");
    m->vocabulary = table.count ? table.at[0] : 1;
    if (m->vocabulary < 1 || m->vocabulary > MOST_EXTENT)
        return gen_fail("its vocabulary must have from 1 to %d tokens", MOST_EXTENT);
    if (!read_matrix(in, "token_embd", m->vocabulary, m->hidden, REQUIRED, &m->embedding) ||
        !read_matrix(in, "output", m->vocabulary, m->hidden, OPTIONAL, &m->head))
        return false;
    if (!m->head.weights) m->head = m->embedding;
    return read_vector(in, "output_norm", m->hidden, REQUIRED, &m->output_norm) &&
           read_vector(in, "rope_freqs", m->rotated / 2, OPTIONAL, &m->rope_factors);
}

/* A tensor that is left over belongs to some variant, which would run and give nonsense. */
static bool check_all_are_used(const loader *in) {
    const language_model *m = in->model;
    if (!cf_weights_name(in->file, m->held_count)) return true;
    for (size_t i = 0;; i++) {
        const char *name = cf_weights_name(in->file, i);
        const cf_tensor *tensor = cf_weights_tensor(in->file, name);
        size_t at = 0;
        while (at < m->held_count && m->held[at] != tensor)
            at++;
        if (at == m->held_count)
            return gen_fail("%s has no use for the tensor '%.200s'", in->architecture, name);
    }
}

static bool read_tensors(const loader *in) {
    language_model *m = in->model;
    m->layers = gen_alloc(m->layer_count, sizeof *m->layers);
    m->held = gen_alloc((m->layer_count + 1) * MOST_TENSORS_IN_A_LAYER, sizeof(cf_tensor *));
    bool ok = m->layers && m->held && read_ends(in);
    for (int64_t i = 0; ok && i < m->layer_count; i++)
        ok = read_layer(*in, i);
    return ok && check_all_are_used(in);
}

bool model_load(const cf_weights *file, cf_device *device, language_model *model) {
    *model = (language_model){.device = device};
    loader in = {.file = file, .model = model};
    cf_scope *scope = cf_scope_open();
    bool ok = read_architecture(&in) && read_settings(&in) && read_tensors(&in);
    cf_scope_close(scope);
    return ok;
}

void model_free(language_model *model) {
    while (model->held_count)
        cf_release(model->held[--model->held_count]);
    free(model->held);
    free(model->layers);
    *model = (language_model){0};
}
