/* castfuse drift */
#include "castfuse/drift.h"

#include "cli/commands.h"
#include "cli/files.h"
#include "cli/inspect.h"
#include "cli/samples.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

enum { FORMAT_TEXT, FORMAT_JSON };

typedef struct {
    cf_drift_options options;
    const char *reference_path, *output_path;
    int64_t as, format, top;
    double tolerance;
    cli_feed_flags feeds;
} drift_flags;

static const cli_help help = {
    "castfuse drift MODEL [--against REFERENCE] [OPTIONS]",
    "Finds where half precision breaks a model. It runs the model in exact and in wide precision,\n"
    "names the first node that overflows or turns NaN, ranks the nodes by the error that each\n"
    "adds, and suggests those to keep in f32. With --against, it compares a quantised or "
    "converted\n"
    "model with its original instead, and ranks the layers by the error that each adds to the\n"
    "outputs. Exits with 1 if there is a finding, and with 2 if there was nothing to check.",
    "  castfuse drift model_int8.onnx --against model_f32.onnx --data samples/\n"
    "  castfuse drift model_f16.onnx -i input_ids=ids.npy\n"
    "  castfuse drift model_f32.onnx --as f16 --data samples/\n"
    "  castfuse drift model_f16.onnx --tolerance 1% --format json\n"};

static const cli_option options[] = {
    {"against", 0, "REFERENCE", cli_as_text, offsetof(drift_flags, reference_path),
     "The model that MODEL was made from. --data may then hold a folder for each sample, or for a "
     "model of one input a file for each."},
    {"as", 0, "f16|bf16", cli_as_choice, offsetof(drift_flags, as),
     "Treat every f32 tensor as if the model had been converted to this dtype."},
    {"tolerance", 0, "PERCENT", cli_as_percent, offsetof(drift_flags, tolerance),
     "The relative error that one node may add (default: 5%); or with --against, that an output "
     "may have (default: 10%)."},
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

/* Takes over the report, which is NULL if it could not be made. */
static int conclude(cf_drift *report, const drift_flags *flags) {
    bool checked = cf_drift_checked_count(report) > 0;
    bool is_wanted = checked || flags->output_path || flags->format == FORMAT_JSON;
    bool ok = report && (!is_wanted || write_report(report, flags));
    int verdict = cf_drift_finding_count(report) ? CLI_FINDING : CLI_SUCCESS;
    cf_drift_free(report);
    if (ok && !checked)
        ok = cli_fail(
            "no node computes in f16 or bf16, so nothing was checked. To compare a "
            "quantised model with its original, use --against ORIGINAL.%s",
            flags->as == CLI_UNSET ? " To try an f32 model in half precision, use --as f16." : "");
    return ok ? verdict : CLI_BAD_INPUT;
}

/* These two give NULL on failure. */

static cf_drift *examine(cli_model *model, const drift_flags *flags) {
    cf_drift *report = NULL;
    if (cli_feed(model, &flags->feeds))
        cli_ok(cf_session_drift(model->session, model->inputs, &flags->options, &report));
    return report;
}

static cf_drift *compare(cli_model *model, const drift_flags *flags) {
    cli_model reference = {0};
    cli_samples samples = {0};
    cf_drift *report = NULL;
    if (cli_model_open_fetching(model->device, flags->reference_path, (cli_list){0}, &reference) &&
        cli_read_samples(model, &flags->feeds, &samples))
        cli_ok(cf_session_drift_against(model->session, reference.session, samples.inputs,
                                        samples.count, &flags->options, &report));
    free(samples.inputs);
    cli_model_close(&reference);
    return report;
}

static bool settle_and_open(cf_device *device, const char *path, void *values, cli_model *model) {
    drift_flags *flags = values;
    static const cf_drift_options alone = CF_DRIFT_OPTIONS_INIT, against = CF_DRIFT_AGAINST_INIT;
    flags->options = flags->reference_path ? against : alone;
    if (flags->tolerance != CLI_UNSET) flags->options.tolerance = flags->tolerance;
    if (flags->as != CLI_UNSET) flags->options.as_dtype = flags->as ? CF_BF16 : CF_F16;
    if (flags->top != CLI_UNSET) flags->options.top = (size_t)flags->top;
    if (flags->as != CLI_UNSET && flags->reference_path)
        return cli_fail("--against takes the model as it is, so --as cannot go with it");
    return cli_ok(cf_device_set(device, CF_SETTING_PRECISION, CF_PRECISION_EXACT)) &&
           cli_model_open_fetching(device, path, (cli_list){0}, model);
}

static int find_drift(cli_model *model, const void *values) {
    const drift_flags *flags = values;
    return conclude((flags->reference_path ? compare : examine)(model, flags), flags);
}

int cli_drift(int argc, char **argv) {
    drift_flags flags = {
        .as = CLI_UNSET, .format = CLI_UNSET, .top = CLI_UNSET, .tolerance = CLI_UNSET};
    const cli_inspector inspector = {.help = &help,
                                     .options = {"Drift", options, &flags},
                                     .inspect = find_drift,
                                     .feeds = &flags.feeds,
                                     .open = settle_and_open};
    return cli_inspect(argc, argv, &inspector);
}
