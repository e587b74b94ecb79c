#include "cli/feeds.h"

#include "castfuse/ops.h"
#include "cli/decoding.h"
#include "cli/files.h"
#include "cli/step.h"
#include "cli/text.h"
#include "cli/value_file.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static const cli_option options[] = {
    {"input", 'i', "[NAME=]FILE", cli_as_list, offsetof(cli_feed_flags, files),
     "An input, as .npy or .pb. Without a name, the next in the model's order. Inputs that are not "
     "given come from a test_data_set_0 beside the model, or else are seeded."},
    {"data", 0, "FOLDER", cli_as_text, offsetof(cli_feed_flags, data_set),
     "Take input_0.pb and so on (or .npy) from this folder."},
    {"shape", 's', "NAME=SIZE,...", cli_as_list, offsetof(cli_feed_flags, shapes),
     "Bind symbolic sizes (batch=1,seq=16), or an input's whole shape (image=1x3x224x224). A size "
     "that nothing binds is 1."},
    {"seed", 0, "N", cli_as_count, offsetof(cli_feed_flags, seed),
     "Seed the inputs that are not given, even beside a test_data_set_0. Floats are normal, and "
     "integers are 0 or 1."},
    {"activations", 0, CLI_ACTIVATIONS, cli_as_choice, offsetof(cli_feed_flags, activations),
     "For a GGUF model, as in generate. Its sizes are --shape tokens=1,past=0."},
    {0},
};

cli_group cli_feed_group(cli_feed_flags *flags) {
    *flags = (cli_feed_flags){.seed = CLI_UNSET, .activations = CLI_UNSET};
    return (cli_group){"Inputs", options, flags};
}

void cli_feed_flags_free(cli_feed_flags *flags) {
    free(flags->files.at);
    free(flags->shapes.at);
}

typedef struct {
    int rank; /* Negative if it is not known. */
    int64_t at[CF_MAX_RANK];
} extents;

typedef struct {
    cli_model *model;
    cf_device *device;
    json_t *symbols; /* The size of each symbol that is bound so far. */
    extents *asked;  /* For each input, the shape that --shape gave it. */
} feeder;

static const cf_port *port_of(const feeder *f, size_t input) {
    return cf_session_input(f->model->session, input);
}

/* What is known of an input's shape by now, with -1 for an extent that is still free. */
static extents known_shape(const feeder *f, size_t input) {
    extents known = f->asked[input];
    cf_dims declared;
    if (known.rank >= 0 || !cf_port_shape(port_of(f, input), &declared)) return known;
    for (known.rank = 0; known.rank < declared.count && known.rank < CF_MAX_RANK; known.rank++) {
        const char *symbol = cf_port_symbol(port_of(f, input), known.rank);
        json_t *bound = symbol ? json_object_get(f->symbols, symbol) : NULL;
        known.at[known.rank] = bound ? json_integer_value(bound) : declared.at[known.rank];
    }
    return known;
}

static void bind_symbols(feeder *f, size_t input, cf_dims shape) {
    extents known = known_shape(f, input);
    for (int axis = 0; axis < shape.count && shape.count == known.rank; axis++) {
        const char *symbol = cf_port_symbol(port_of(f, input), axis);
        if (symbol && !json_object_get(f->symbols, symbol))
            json_object_set_new_nocheck(f->symbols, symbol, json_integer(shape.at[axis]));
    }
}

static bool is_tensor(const cf_tensor *value) { return value && !cf_tensor_is_sequence(value); }

/* Whether a value agrees with the sizes that were asked for, or that other inputs have set. */
static bool fits(const feeder *f, size_t input, const cf_tensor *value) {
    extents known = known_shape(f, input);
    if (!is_tensor(value) || known.rank < 0) return true;
    cf_dims shape = cf_tensor_shape(value);
    for (int axis = 0; axis < shape.count && axis < known.rank; axis++)
        if (known.at[axis] >= 0 && known.at[axis] != shape.at[axis]) return false;
    return shape.count == known.rank;
}

static bool parse_extents(char *text, extents *shape) {
    for (shape->rank = 0; text; shape->rank++)
        if (shape->rank == CF_MAX_RANK ||
            !cli_as_count(NULL, strsep(&text, "x"), &shape->at[shape->rank]))
            return false;
    return true;
}

/* Each symbol of the model's inputs, as a key. */
static json_t *model_symbols(const feeder *f) {
    json_t *symbols = json_object();
    for (size_t i = 0; i < f->model->input_count; i++) {
        cf_dims declared = CF_NO_DIMS;
        int rank = cf_port_shape(port_of(f, i), &declared) ? declared.count : 0;
        for (int axis = 0; axis < rank; axis++)
            if (cf_port_symbol(port_of(f, i), axis))
                json_object_set_new_nocheck(symbols, cf_port_symbol(port_of(f, i), axis),
                                            json_true());
    }
    return symbols;
}

static bool bind_name(feeder *f, const char *name, extents shape, json_t *symbols) {
    if (json_object_get(symbols, name) && shape.rank == 1)
        return json_object_set_new_nocheck(f->symbols, name, json_integer(shape.at[0])) == 0;
    for (size_t i = 0; i < f->model->input_count; i++) {
        if (strcmp(cf_port_name(port_of(f, i)), name) != 0) continue;
        bind_symbols(f, i, cf_dims_of(shape.at, shape.rank));
        f->asked[i] = shape;
        return true;
    }
    if (json_object_get(symbols, name)) return cli_fail("--shape: '%s' takes one size", name);
    cli_text known = {""};
    for (void *at = json_object_iter(symbols); at; at = json_object_iter_next(symbols, at))
        cli_append(&known, "%s%s", *known.text ? ", " : "", json_object_iter_key(at));
    return cli_fail(
        "--shape: '%s' is neither an input nor a symbolic size of %s (its symbolic sizes: %s)",
        name, f->model->path, *known.text ? known.text : "none");
}

static bool bind_shapes(feeder *f, const char *argument) {
    char *copy = cli_format("%s", argument), *rest = copy;
    json_t *symbols = model_symbols(f);
    bool ok = true;
    while (ok && rest) {
        char *item = strsep(&rest, ","), *equals = strrchr(item, '=');
        extents shape;
        if (equals && parse_extents(equals + 1, &shape)) {
            *equals = '\0';
            ok = bind_name(f, item + strspn(item, " "), shape, symbols);
        } else {
            ok =
                cli_fail("--shape expects batch=1,seq=16 or image=1x3x224x224, not '%s'", argument);
        }
    }
    json_decref(symbols);
    free(copy);
    return ok;
}

static void accept(feeder *f, size_t input, cf_tensor *value, const char *source) {
    f->model->inputs[input] = value;
    f->model->sources[input] = cli_format("%s", source);
    if (is_tensor(value)) bind_symbols(f, input, cf_tensor_shape(value));
}

static bool feed_files(feeder *f, const cli_feed_flags *flags) {
    const char **files = cli_alloc(f->model->input_count, sizeof *files);
    bool ok = true;
    for (size_t i = 0; ok && i < flags->files.count; i++)
        ok = cli_assign_file(f->model, cf_session_input, "input", flags->files.at[i], files);
    for (size_t i = 0; ok && i < f->model->input_count; i++) {
        if (!files[i]) continue;
        cf_tensor *value;
        ok = cli_read_value(f->device, port_of(f, i), files[i], &value);
        /* Without --shape, the session has the better words for a shape that is wrong. */
        if (ok && flags->shapes.count && !fits(f, i, value))
            ok = cli_fail("%s is %s, which does not fit input '%s' with that --shape", files[i],
                          cli_describe(value).text, cf_port_name(port_of(f, i)));
        if (ok) accept(f, i, value, files[i]);
    }
    free(files);
    return ok;
}

/* A data set that was asked for must be whole. The default one gives only what it has and what
 * fits, so that --shape and the files given win over it. */
static bool feed_data_set(feeder *f, const char *folder, bool asked_for) {
    if (asked_for && !cli_is_folder(folder)) return cli_fail("%s is not a folder", folder);
    bool ok = true;
    for (size_t i = 0; ok && i < f->model->input_count; i++) {
        if (f->model->sources[i]) continue;
        char *path = cli_data_set_file(folder, "input", i);
        cf_tensor *value = NULL;
        if (path)
            ok = cli_read_value(f->device, port_of(f, i), path, &value);
        else if (asked_for && cf_port_is_required(port_of(f, i)))
            ok = cli_fail("%s has no input_%zu.pb, for '%s'", folder, i,
                          cf_port_name(port_of(f, i)));
        if (ok && path && (asked_for || fits(f, i, value))) accept(f, i, value, path);
        free(path);
    }
    return ok;
}

static cf_tensor *seeded(cf_device *device, cf_dtype dtype, cf_dims shape, uint64_t seed) {
    if (cf_dtype_is_float(dtype))
        return cf_cast(cf_random_normal(device, CF_F32, shape, 0, 1, seed), dtype);
    return cf_cast(cf_cast(cf_random(device, CF_BOOL, shape, seed), CF_U8), dtype);
}

static bool feed_seeded(feeder *f, size_t input, uint64_t seed) {
    const cf_port *port = port_of(f, input);
    const char *name = cf_port_name(port);
    extents shape = known_shape(f, input);
    cf_dtype dtype;
    if (!cf_port_dtype(port, &dtype))
        return cli_fail("input '%s' declares no dtype; give it with --input", name);
    if (shape.rank < 0)
        return cli_fail("input '%s' declares no shape; give it with --input, or --shape %s=2x3",
                        name, name);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] < 0) shape.at[axis] = 1;
    cf_tensor *value =
        seeded(f->device, dtype, cf_dims_of(shape.at, shape.rank), (seed << 20) + input);
    if (cf_eval(value) != CF_OK) return cli_fail("input '%s': %s", name, cf_last_error());
    accept(f, input, cf_port_is_sequence(port) ? cf_sequence(dtype, &value, 1) : value, "seeded");
    return true;
}

static bool feed_all(feeder *f, const cli_feed_flags *flags) {
    for (size_t i = 0; i < flags->shapes.count; i++)
        if (!bind_shapes(f, flags->shapes.at[i])) return false;
    if (!feed_files(f, flags)) return false;
    cli_text beside = cli_print("%s/test_data_set_0", f->model->folder);
    if ((flags->data_set || flags->seed < 0) &&
        !feed_data_set(f, flags->data_set ? flags->data_set : beside.text, flags->data_set))
        return false;
    for (size_t i = 0; i < f->model->input_count; i++)
        if (!f->model->sources[i] && cf_port_is_required(port_of(f, i)) &&
            !feed_seeded(f, i, flags->seed < 0 ? 0 : flags->seed))
            return false;
    return true;
}

bool cli_feed(cli_model *model, const cli_feed_flags *flags) {
    if (model->step) return cli_step_feed(model->step, flags);
    if (flags->activations != CLI_UNSET) return cli_fail("--activations is for GGUF models");
    feeder f = {model, model->device, json_object(),
                cli_alloc(model->input_count, sizeof *f.asked)};
    for (size_t i = 0; i < model->input_count; i++) {
        free(model->sources[i]);
        model->sources[i] = NULL;
        model->inputs[i] = NULL;
        f.asked[i].rank = -1;
    }
    bool ok = feed_all(&f, flags);
    free(f.asked);
    json_decref(f.symbols);
    return ok;
}
