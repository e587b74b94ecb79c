#include "cli/step.h"

#include "cli/decoding.h"
#include "generate/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct cli_step {
    cf_weights *file;
    language_model model;
    decoder *decoder;
    const cf_function *function;
    int64_t count, past;
    int32_t *tokens;
    float *logits;
};

bool cli_step_open(cf_device *device, const char *path, cli_step **step) {
    *step = cli_alloc(1, sizeof **step);
    return cli_open_language_model(device, path, &(*step)->file, &(*step)->model);
}

void cli_step_close(cli_step *step) {
    if (!step) return;
    decoder_free(step->decoder);
    model_free(&step->model);
    cf_weights_close(step->file);
    free(step->tokens);
    free(step->logits);
    free(step);
}

static bool bind_sizes(cli_step *step, const char *argument) {
    char *copy = cli_format("%s", argument);
    bool ok = true;
    for (char *rest = copy; ok && rest;) {
        char *size = strsep(&rest, ","), *name = strsep(&size, "=");
        int64_t *bound = strcmp(name, "tokens") == 0 ? &step->count
                         : strcmp(name, "past") == 0 ? &step->past
                                                     : NULL;
        ok = bound && size && cli_as_count(NULL, size, bound);
    }
    free(copy);
    return ok || cli_fail("--shape: a GGUF model takes tokens=N and past=N, not '%s'", argument);
}

static bool read_sizes(cli_step *step, const cli_feed_flags *flags) {
    if (flags->files.count || flags->data_set || flags->seed != CLI_UNSET)
        return cli_fail("a GGUF model takes none of --input, --data and --seed; give its sizes as "
                        "--shape tokens=N,past=N");
    step->count = 1;
    for (size_t i = 0; i < flags->shapes.count; i++)
        if (!bind_sizes(step, flags->shapes.at[i])) return false;
    return (step->count > 0 && step->past <= step->model.context - step->count) ||
           cli_fail("--shape: tokens must be 1 or more, and with past at most the model's context "
                    "of %" PRId64,
                    step->model.context);
}

/* The past is really decoded: a cache that was never written would be read from one page. */
bool cli_step_feed(cli_step *step, const cli_feed_flags *flags) {
    if (!read_sizes(step, flags)) return false;
    const int64_t total = step->past + step->count;
    step->tokens = cli_alloc(total, sizeof *step->tokens);
    step->logits = cli_alloc(step->model.vocabulary, sizeof *step->logits);
    for (int64_t i = 0; i < total; i++)
        step->tokens[i] = (int32_t)(i % step->model.vocabulary);
    decoder_options how = {total, step->count > CLI_CHUNK ? step->count : CLI_CHUNK,
                           cli_activations(flags->activations)};
    return ((step->decoder = decoder_new(&step->model, how)) &&
            decoder_feed(step->decoder, step->tokens, step->past, LOGITS_OF_NONE, NULL) &&
            (step->function = decoder_function(step->decoder, step->count, LOGITS_OF_LAST))) ||
           cli_fail("%s", gen_error());
}

const cf_function *cli_step_function(const cli_step *step) { return step->function; }

cf_status cli_step_run(void *context) {
    cli_step *step = context;
    decoder_rewind(step->decoder, step->past);
    bool ok = decoder_feed(step->decoder, step->tokens + step->past, step->count, LOGITS_OF_LAST,
                           step->logits);
    return ok ? CF_OK : gen_status();
}
