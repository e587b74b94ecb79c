/* castfuse drift */
#include "castfuse/drift.h"

#include "cli/commands.h"
#include "cli/files.h"
#include "cli/inspect.h"
#include "cli/text.h"

#include <string.h>

enum { FORMAT_TEXT, FORMAT_JSON };

typedef struct {
    cf_drift_options options;
    const char *output_path;
    int64_t as, format, top;
} drift_flags;

static const cli_help help = {
    "castfuse drift MODEL [OPTIONS]",
    "Finds where half precision breaks a model. It runs the model in exact and in wide precision,\n"
    "names the first node that overflows or turns NaN, ranks the nodes by the error that each\n"
    "adds, and suggests those to keep in f32. Exits with 1 if there is a finding.",
    "  castfuse drift model_f16.onnx -i input_ids=ids.npy\n"
    "  castfuse drift model_f32.onnx --as f16 --data samples/\n"
    "  castfuse drift model_f16.onnx --tolerance 1% --format json\n"};

static const cli_option options[] = {
    {"as", 0, "f16|bf16", cli_as_choice, offsetof(drift_flags, as),
     "Treat every f32 tensor as if the model had been converted to this dtype."},
    {"tolerance", 0, "PERCENT", cli_as_percent, offsetof(drift_flags, options.tolerance),
     "The relative error that one node may add. Default: 5%."},
    {"top", 0, "N", cli_as_count, offsetof(drift_flags, top),
     "How many nodes the text's ranking shows. Default: 10."},
    {"format", 'f', "text|json", cli_as_choice, offsetof(drift_flags, format),
     "Default: json if the output file's name ends in .json, or else text."},
    {"output", 'o', "FILE", cli_as_text, offsetof(drift_flags, output_path),
     "Write the report here, not to standard output."},
    {0},
};

static bool write_report(const cf_drift *report, const drift_flags *flags) {
    bool is_json = flags->format == CLI_UNSET ? cli_ends_with(flags->output_path, ".json")
                                              : flags->format == FORMAT_JSON;
    char *text;
    if (!cli_ok(cf_drift_render(report, is_json ? "json" : "text", &text))) return false;
    bool ok = cli_write_file(flags->output_path, text, strlen(text));
    cf_free(text);
    return ok;
}

static int examine(const cli_model *model, const void *values) {
    const drift_flags *flags = values;
    cf_drift_options asked = flags->options;
    if (flags->as != CLI_UNSET) asked.as_dtype = flags->as ? CF_BF16 : CF_F16;
    if (flags->top != CLI_UNSET) asked.top = (size_t)flags->top;
    cf_drift *report;
    bool ok = cli_ok(cf_session_drift(model->session, model->inputs, &asked, &report)) &&
              write_report(report, flags);
    int verdict = cf_drift_finding_count(report) ? CLI_FINDING : CLI_SUCCESS;
    cf_drift_free(report);
    return ok ? verdict : CLI_BAD_INPUT;
}

int cli_drift(int argc, char **argv) {
    drift_flags flags = {CF_DRIFT_OPTIONS_INIT, NULL, CLI_UNSET, CLI_UNSET, CLI_UNSET};
    const cli_inspector inspector = {&help, {"Drift", options, &flags}, examine, true, NULL};
    return cli_inspect(argc, argv, &inspector);
}
