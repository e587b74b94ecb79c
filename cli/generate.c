/* castfuse generate: the flags and the output. generate/ does the work. */
#include "cli/clock.h"
#include "cli/commands.h"
#include "cli/decoding.h"
#include "cli/device.h"
#include "cli/npy.h"
#include "cli/utf8_stream.h"
#include "generate/endings.h"
#include "generate/error.h"
#include "generate/sampler.h"
#include "generate/tokenizer.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { FORMAT_TEXT, FORMAT_JSON };
enum { REPORT_VERSION = 1 };

typedef struct {
    const char *prompt, *tokens, *logits_path;
    int64_t count, limit, chunk, seed, activations, format;
    double temperature, top_p;
} generate_flags;

typedef struct {
    generate_flags flags;
    cf_device *device;
    cf_weights *file;
    language_model model;
    tokenizer *tokenizer; /* NULL without --prompt. */
    decoder *decoder;
    endings endings; /* None with --count. */
    int32_t *prompt;
    int64_t prompt_length, most_steps;
    float *logits, *last_logits;

    json_t *chosen;
    bool ended;
    utf8_stream text;
    double load_seconds, prompt_seconds, decode_seconds;
} generation;

static const cli_help help = {
    "castfuse generate MODEL.gguf --prompt TEXT | --tokens ID,... [OPTIONS]",
    "Continues a prompt with a llama, qwen2 or qwen3 model, up to its end token. The logits have\n"
    "the same bits for every --chunk and number of threads.",
    "  castfuse generate model.gguf --prompt 'Tides are caused by' --limit 100\n"
    "  castfuse generate model.gguf -p 'Once upon a time' --temperature 0.8 --top-p 0.9 --seed 1\n"
    "  castfuse generate model.gguf --tokens 1,2,3 --count 64 --activations int8 --format json\n"};

#define FLAG(name) offsetof(generate_flags, name)

static const cli_option options[] = {
    {"prompt", 'p', "TEXT", cli_as_text, FLAG(prompt),
     "The text to continue. The name of a special token, such as <|im_start|>, stands for it."},
    {"tokens", 0, "ID,...", cli_as_text, FLAG(tokens),
     "The prompt as tokens. The answer is then tokens too."},
    {"limit", 'l', "N", cli_as_count, FLAG(limit),
     "Generate at most so many tokens. By default, as many as the model's context holds."},
    {"count", 'n', "N", cli_as_count, FLAG(count),
     "Generate exactly so many, and do not stop at the end token."},
    {"temperature", 0, "T", cli_as_number, FLAG(temperature),
     "Above 0, draw each token at random. Default: 0, which takes the likeliest."},
    {"top-p", 0, "P", cli_as_number, FLAG(top_p),
     "Draw only from the likeliest tokens that together have this probability. Default: 1."},
    {"seed", 0, "N", cli_as_count, FLAG(seed), "Decides the draws. Default: a new one each time."},
    {"activations", 0, CLI_ACTIVATIONS, cli_as_choice, FLAG(activations),
     "With int8, products with quantised weights round their other operand to 8 bits, which is "
     "faster and less accurate. Default: f32."},
    {"chunk", 0, "N", cli_as_count, FLAG(chunk),
     "Feed the prompt so many tokens at a time. Default: 256."},
    {"logits", 0, "FILE.npy", cli_as_text, FLAG(logits_path),
     "Save the f32 logits of every position of the prompt."},
    {"format", 'f', "text|json", cli_as_choice, FLAG(format),
     "text streams the answer. json gives it at the end, with its tokens and the times."},
    {0},
};

static bool check_usage(const generate_flags *flags, cli_list operands) {
    if (operands.count != 1)
        return cli_fail("generate needs one MODEL; see `castfuse generate --help`");
    if (!flags->prompt == !flags->tokens) return cli_fail("give either --prompt or --tokens");
    if (flags->count != CLI_UNSET && flags->limit != CLI_UNSET)
        return cli_fail("give either --count or --limit");
    if (flags->chunk < 1) return cli_fail("--chunk must be 1 or more");
    if (flags->top_p <= 0 || flags->top_p > 1)
        return cli_fail("--top-p must be above 0, and at most 1");
    if (flags->temperature == 0 && (flags->top_p < 1 || flags->seed != CLI_UNSET))
        return cli_fail("--top-p and --seed need a --temperature above 0");
    return true;
}

/* Loading */

static bool parse_tokens(generation *g) {
    g->prompt = cli_alloc(strlen(g->flags.tokens), sizeof *g->prompt);
    for (const char *at = g->flags.tokens;;) {
        char *end;
        long long token = strtoll(at, &end, 10);
        if (!isdigit((unsigned char)*at) || token > INT32_MAX || (*end && *end != ','))
            return cli_fail("--tokens expects a list such as 1,2,3, not '%.40s'", at);
        g->prompt[g->prompt_length++] = (int32_t)token;
        if (!*end) return true;
        at = end + 1;
    }
}

static bool read_prompt(generation *g, const char *path) {
    if (g->flags.count == CLI_UNSET && !endings_read(g->file, &g->endings))
        return cli_fail("%s: %s", path, gen_error());
    if (g->flags.tokens) return parse_tokens(g);
    if (!(g->tokenizer = tokenizer_new(g->file)))
        return cli_fail("%s: %s. --tokens takes a prompt as numbers", path, gen_error());
    return tokenizer_encode(g->tokenizer, g->flags.prompt, &g->prompt, &g->prompt_length) ||
           cli_fail("--prompt: %s", gen_error());
}

static bool count_steps(generation *g) {
    int64_t room = g->model.context - g->prompt_length, count = g->flags.count;
    if (room < 0 || count > room)
        return cli_fail("a prompt of %" PRId64 " tokens and %" PRId64
                        " more pass the model's context of %" PRId64,
                        g->prompt_length, count > 0 ? count : 0, g->model.context);
    int64_t asked = count != CLI_UNSET ? count : g->flags.limit;
    g->most_steps = asked != CLI_UNSET && asked < room ? asked : room;
    return true;
}

static which_logits logits_of_prompt(const generation *g) {
    return g->flags.logits_path ? LOGITS_OF_ALL : LOGITS_OF_LAST;
}

/* Products have laid their weights out by the second step, and that is part of loading. */
static bool warm_up(generation *g) {
    for (int step = 0; step < 2; step++) {
        if (!decoder_feed(g->decoder, g->prompt, 1, LOGITS_OF_LAST, g->logits)) return false;
        decoder_rewind(g->decoder, 0);
    }
    return true;
}

static bool start_decoder(generation *g) {
    int64_t rows = g->flags.logits_path ? g->prompt_length : 1;
    g->logits = cli_alloc(rows * g->model.vocabulary, sizeof *g->logits);
    g->last_logits = g->logits + (rows - 1) * g->model.vocabulary;
    decoder_options how = {g->prompt_length + g->most_steps, g->flags.chunk,
                           cli_activations(g->flags.activations)};
    if (!(g->decoder = decoder_new(&g->model, how)))
        return cli_fail("%s%s", gen_error(),
                        gen_status() == CF_ERR_MEMORY ? "; --limit asks for fewer tokens" : "");
    return (warm_up(g) && decoder_prepare(g->decoder, g->prompt_length, logits_of_prompt(g))) ||
           cli_fail("%s", gen_error());
}

static bool load(generation *g, const char *path) {
    double start = cli_now();
    cli_prefer_mapping(g->device);
    bool ok = cli_open_language_model(g->device, path, &g->file, &g->model) &&
              read_prompt(g, path) && count_steps(g) && start_decoder(g);
    g->load_seconds = cli_now() - start;
    return ok;
}

/* Running */

static bool feed_prompt(generation *g) {
    double start = cli_now();
    if (!decoder_feed(g->decoder, g->prompt, g->prompt_length, logits_of_prompt(g), g->logits))
        return cli_fail("%s", gen_error());
    g->prompt_seconds = cli_now() - start;
    return !g->flags.logits_path ||
           npy_write(cf_borrow(g->device, CF_F32, CF_DIMS(g->prompt_length, g->model.vocabulary),
                               g->logits, 0, NULL, NULL),
                     g->flags.logits_path);
}

/* False once the output cannot be written, which cli_finish reports. */
static bool show(generation *g, int32_t token) {
    if (g->tokenizer)
        utf8_stream_write(&g->text, tokenizer_bytes(g->tokenizer, token));
    else
        fprintf(g->text.out, "%s%" PRId32, json_array_size(g->chosen) ? "," : "", token);
    json_array_append_new(g->chosen, json_integer(token));
    return fflush(g->text.out) == 0;
}

static bool decode(generation *g) {
    double start = cli_now();
    sampler choice = {g->flags.temperature, g->flags.top_p, (uint64_t)g->flags.seed};
    for (int64_t step = 0; step < g->most_steps; step++) {
        int32_t token;
        if (!sampler_choose(&choice, g->last_logits, g->model.vocabulary, &token))
            return cli_fail("%s", gen_error());
        g->ended = endings_hold(&g->endings, token);
        if (g->ended || !show(g, token)) break;
        if (!decoder_feed(g->decoder, &token, 1, LOGITS_OF_LAST, g->last_logits))
            return cli_fail("%s", gen_error());
    }
    utf8_stream_end(&g->text);
    g->decode_seconds = cli_now() - start;
    return true;
}

static void print_report(const generation *g, const char *text, size_t size) {
    json_t *prompt = json_array();
    for (int64_t i = 0; i < g->prompt_length; i++)
        json_array_append_new(prompt, json_integer(g->prompt[i]));
    json_t *report = json_pack(
        "{ss si so sO so* sb so* sf sf sf}", "format", "castfuse-generate", "version",
        REPORT_VERSION, "prompt_tokens", prompt, "tokens", g->chosen, "text",
        g->tokenizer ? json_stringn(text, size) : NULL, "ended", g->ended, "seed",
        g->flags.temperature > 0 ? json_integer(g->flags.seed) : NULL, "load_seconds",
        g->load_seconds, "prompt_seconds", g->prompt_seconds, "decode_seconds", g->decode_seconds);
    json_dumpf(report, stdout, 0);
    json_decref(report);
}

static bool answer(generation *g) {
    char *text = NULL;
    size_t size = 0;
    bool streams = g->flags.format == FORMAT_TEXT;
    g->chosen = json_array();
    g->text = (utf8_stream){.out = streams ? stdout : cli_need(open_memstream(&text, &size)),
                            .escapes = streams && isatty(STDOUT_FILENO)};
    bool ok = decode(g);
    if (!streams) fclose(g->text.out);
    if (ok && !streams) print_report(g, text, size);
    if (ok) putchar('\n');
    json_decref(g->chosen);
    free(text);
    return ok;
}

/* Small enough for any reader of the JSON to give it back exactly. */
static int64_t new_seed(void) {
    uint32_t seed;
    return getentropy(&seed, sizeof seed) == 0 ? seed : (uint32_t)getpid();
}

int cli_generate(int argc, char **argv) {
    generation g = {.flags = {.count = CLI_UNSET,
                              .limit = CLI_UNSET,
                              .chunk = CLI_CHUNK,
                              .seed = CLI_UNSET,
                              .top_p = 1}};
    cli_device_flags device_flags;
    const cli_group groups[] = {
        {"Generating", options, &g.flags}, cli_device_group(&device_flags), {0}};
    cli_list operands;
    bool ok = cli_parse(argc, argv, &help, groups, &operands) && check_usage(&g.flags, operands);
    if (g.flags.seed == CLI_UNSET) g.flags.seed = new_seed();

    cf_scope *scope = cf_scope_open();
    ok = ok && cli_device_new(&device_flags, &g.device) && load(&g, operands.at[0]) &&
         feed_prompt(&g) && answer(&g);
    cf_scope_close(scope);
    decoder_free(g.decoder);
    tokenizer_free(g.tokenizer);
    model_free(&g.model);
    cf_weights_close(g.file);
    cf_device_release(g.device);
    free(g.prompt);
    free(g.logits);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}
