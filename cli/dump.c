/* castfuse dump */
#include "castfuse/dump.h"

#include "cli/commands.h"
#include "cli/files.h"
#include "cli/inspect.h"
#include "cli/plan_diff.h"
#include "cli/show.h"
#include "cli/step.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

#define PROFILE_SECONDS 0.5

typedef struct {
    cf_dump_options options;
    const char *output_path, *against;
    cli_feed_flags feeds;
    int64_t color;
    bool profile;
} dump_flags;

static const cli_help help = {
    "castfuse dump MODEL [OPTIONS]",
    "Shows a model's graph as recorded and as planned: what became of each cast and why, and for\n"
    "each kernel its ops, the bytes that it moves and why it ends where it does.",
    "  castfuse dump model.onnx --shape batch=1,seq=16\n"
    "  castfuse dump model.onnx -o plan.html\n"
    "  castfuse dump model.onnx --node /encoder/layer.0/Cast --ir\n"
    "  castfuse dump new.onnx --against old.onnx\n"
    "  castfuse dump model.onnx --profile -o plan.json\n"
    "  castfuse dump model.onnx --format trace -o trace.json\n"};

static const cli_option options[] = {
    {"format", 'f', "text|json|html|svg|dot|trace", cli_as_text,
     offsetof(dump_flags, options.format),
     "Default: as the output file's name ends, or else text. trace is a timeline for Perfetto."},
    {"output", 'o', "FILE", cli_as_text, offsetof(dump_flags, output_path),
     "Write it here, not to standard output."},
    {"node", 'n', "NAME", cli_as_text, offsetof(dump_flags, options.node),
     "Show only this node, its neighbours and their kernels."},
    {"against", 0, "BEFORE", cli_as_text, offsetof(dump_flags, against),
     "Show only what changed from this other model, or from a saved .json dump."},
    {"profile", 'p', NULL, cli_as_flag, offsetof(dump_flags, profile),
     "Run the model, and add each kernel's time and its GB/s or GFLOP/s."},
    {"ir", 0, NULL, cli_as_flag, offsetof(dump_flags, options.ir), "Add each kernel's IR."},
    {"assembly", 0, NULL, cli_as_flag, offsetof(dump_flags, options.assembly),
     "Add each native kernel's machine code."},
    CLI_COLOR_OPTION(dump_flags),
    {0},
};

static cf_status dump_model(const cli_model *model, const cf_dump_options *asked, char **text) {
    return model->step ? cf_function_dump(cli_step_function(model->step), NULL, asked, text)
                       : cf_session_dump(model->session, model->inputs, asked, text);
}

static json_t *dump_as_json(const cli_model *model) {
    cf_dump_options asked = CF_DUMP_OPTIONS_INIT;
    asked.format = "json";
    asked.title = cli_title_of(model->path);
    char *text;
    if (!cli_ok(dump_model(model, &asked, &text))) return NULL;
    json_t *dump = cli_need(json_loads(text, 0, NULL));
    cf_free(text);
    return dump;
}

static json_t *read_dump(const char *path) {
    cli_blob file;
    if (!cli_read_file(path, &file)) return NULL;
    json_error_t error;
    json_t *dump = json_loadb(file.bytes, file.size, 0, &error);
    free(file.bytes);
    const char *format = "";
    int version = 0;
    json_unpack(dump, "{ss si}", "format", &format, "version", &version);
    if (!dump)
        cli_fail("%s: line %d: %s", path, error.line, error.text);
    else if (strcmp(format, "castfuse-dump") != 0 || version != 1)
        cli_fail("%s is not a dump of version 1, as `castfuse dump -o FILE.json` writes", path);
    else if (json_object_get(dump, "node"))
        cli_fail("%s shows only a part of its plan; dump it again without --node", path);
    else
        return dump;
    json_decref(dump);
    return NULL;
}

static json_t *dump_other(const cli_model *model, const dump_flags *flags) {
    if (cli_ends_with(flags->against, ".json")) return read_dump(flags->against);
    cli_model other;
    bool ready = cli_model_open_once(model->device, flags->against, &other) &&
                 (cli_feed(&other, &flags->feeds) || cli_fail("%s: %s", other.path, cli_error()));
    json_t *dump = ready ? dump_as_json(&other) : NULL;
    cli_model_close(&other);
    return dump;
}

static bool write_changes(const cli_model *model, const dump_flags *flags) {
    const cf_dump_options *asked = &flags->options;
    const char *format = asked->format ? asked->format : cli_format_for(flags->output_path);
    bool as_json = format && strcmp(format, "json") == 0;
    if (format && !as_json && strcmp(format, "text") != 0)
        return cli_fail("--against writes text or json, not %s", format);
    if (asked->node || asked->ir || asked->assembly || flags->profile)
        return cli_fail("--against compares whole plans, and takes none of --node, --profile, --ir "
                        "and --assembly; `castfuse bench --against` compares times");
    json_t *before = dump_other(model, flags), *after = before ? dump_as_json(model) : NULL;
    json_t *diff = after ? cli_diff_plans(before, after) : NULL;
    char *text = !diff ? NULL
                 : as_json
                     ? cli_need(json_dumps(diff, JSON_INDENT(1) | JSON_ENSURE_ASCII))
                     : cli_describe_diff(diff, cli_wants_color(flags->color, flags->output_path));
    bool ok = text && cli_write_parts(flags->output_path,
                                      (cli_blob[]){{text, strlen(text)}, {"\n", as_json}}, 2);
    free(text);
    json_decref(diff);
    json_decref(after);
    json_decref(before);
    return ok;
}

static int write_dump(cli_model *model, const void *values) {
    const dump_flags *flags = values;
    if (flags->against) return write_changes(model, flags) ? CLI_SUCCESS : CLI_BAD_INPUT;
    cf_dump_options asked = flags->options;
    asked.title = cli_title_of(model->path);
    asked.color = cli_wants_color(flags->color, flags->output_path);
    asked.profile_seconds = flags->profile ? PROFILE_SECONDS : 0;
    if (!asked.format) asked.format = cli_format_for(flags->output_path);
    if (model->step && (flags->profile || (asked.format && strcmp(asked.format, "trace") == 0))) {
        cli_fail("the kernels of a GGUF model are timed by `castfuse profile`");
        return CLI_BAD_INPUT;
    }
    char *text;
    cf_status status = dump_model(model, &asked, &text);
    return cli_show(status, text, flags->output_path);
}

int cli_dump(int argc, char **argv) {
    dump_flags flags = {.options = CF_DUMP_OPTIONS_INIT};
    const cli_inspector inspector = {.help = &help,
                                     .options = {"Dump", options, &flags},
                                     .inspect = write_dump,
                                     .feeds = &flags.feeds};
    return cli_inspect(argc, argv, &inspector);
}
