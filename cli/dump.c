/* castfuse dump */
#include "castfuse/dump.h"

#include "cli/commands.h"
#include "cli/files.h"
#include "cli/inspect.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROFILE_SECONDS 0.5

enum { COLOR_AUTO, COLOR_ALWAYS, COLOR_NEVER };

typedef struct {
    cf_dump_options options;
    const char *output_path;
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
    "  castfuse dump model.onnx --profile -o plan.json\n"
    "  castfuse dump model.onnx --format trace -o trace.json\n"};

static const cli_option options[] = {
    {"format", 'f', "text|json|html|svg|dot|trace", cli_as_text,
     offsetof(dump_flags, options.format),
     "Default: as the output file's name ends, or else text. trace is kernel times for Perfetto."},
    {"output", 'o', "FILE", cli_as_text, offsetof(dump_flags, output_path),
     "Write it here, not to standard output."},
    {"node", 'n', "NAME", cli_as_text, offsetof(dump_flags, options.node),
     "Show only this node, its neighbours and their kernels."},
    {"profile", 'p', NULL, cli_as_flag, offsetof(dump_flags, profile),
     "Run the model, and add each kernel's time and its GB/s or GFLOP/s."},
    {"ir", 0, NULL, cli_as_flag, offsetof(dump_flags, options.ir), "Add each kernel's IR."},
    {"assembly", 0, NULL, cli_as_flag, offsetof(dump_flags, options.assembly),
     "Add each native kernel's machine code."},
    {"color", 0, "auto|always|never", cli_as_choice, offsetof(dump_flags, color),
     "Default: auto, which colours a terminal unless NO_COLOR is set."},
    {0},
};

static const char *format_for(const char *path) {
    static const char *const endings[][2] = {
        {".trace.json", "trace"}, {".json", "json"}, {".html", "html"}, {".htm", "html"},
        {".svg", "svg"},          {".dot", "dot"},   {".gv", "dot"}};
    for (size_t i = 0; i < CLI_COUNT(endings); i++)
        if (cli_ends_with(path, endings[i][0])) return endings[i][1];
    return NULL;
}

static bool wants_color(const dump_flags *flags) {
    if (flags->color != COLOR_AUTO) return flags->color == COLOR_ALWAYS;
    const char *refusal = getenv("NO_COLOR");
    return cli_is_standard_output(flags->output_path) && cli_is_terminal(STDOUT_FILENO) &&
           !(refusal && *refusal);
}

static int write_dump(const cli_model *model, const void *values) {
    const dump_flags *flags = values;
    cf_dump_options asked = flags->options;
    /* The title has no folder, so that dumps of two copies diff cleanly. */
    const char *slash = strrchr(model->path, '/');
    asked.title = slash ? slash + 1 : model->path;
    asked.color = wants_color(flags);
    asked.profile_seconds = flags->profile ? PROFILE_SECONDS : 0;
    if (!asked.format) asked.format = format_for(flags->output_path);
    char *text;
    bool ok = cli_ok(cf_session_dump(model->session, model->inputs, &asked, &text)) &&
              cli_write_file(flags->output_path, text, strlen(text));
    cf_free(text);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}

int cli_dump(int argc, char **argv) {
    dump_flags flags = {.options = CF_DUMP_OPTIONS_INIT};
    const cli_inspector inspector = {&help, {"Dump", options, &flags}, write_dump, false};
    return cli_inspect(argc, argv, &inspector);
}
