/* castfuse profile */
#include "castfuse/profile.h"

#include "cli/commands.h"
#include "cli/inspect.h"
#include "cli/show.h"
#include "cli/step.h"

#include <limits.h>

typedef struct {
    cf_profile_options options;
    const char *output_path;
    int64_t color, rows;
} profile_flags;

static const cli_help help = {
    "castfuse profile MODEL [OPTIONS]",
    "Shows where the time of a whole run goes: by kernel, by op, by layer and between kernels,\n"
    "against this machine's limits of arithmetic and bandwidth. It ends with what to do.",
    "  castfuse profile model.onnx --shape batch=1,seq=128\n"
    "  castfuse profile model.onnx -i x.npy -o profile.html\n"
    "  castfuse profile model.onnx -o run.trace.json\n"};

static const cli_option options[] = {
    {"format", 'f', "text|json|html|trace", cli_as_text, offsetof(profile_flags, options.format),
     "Default: as the output file's name ends, or else text. trace is a timeline for Perfetto."},
    {"output", 'o', "FILE", cli_as_text, offsetof(profile_flags, output_path),
     "Write it here, not to standard output."},
    {"time", 0, "SECONDS", cli_as_seconds, offsetof(profile_flags, options.seconds),
     "Repeat the run for about this long. Default: 1s, or up to 8s where a run is slow."},
    {"rows", 0, "N", cli_as_count, offsetof(profile_flags, rows),
     "How many kernels the text ranks. Default: 10."},
    CLI_COLOR_OPTION(profile_flags),
    {0},
};

static int write_profile(cli_model *model, const void *values) {
    const profile_flags *flags = values;
    cf_profile_options asked = flags->options;
    asked.title = cli_title_of(model->path);
    asked.color = cli_wants_color(flags->color, flags->output_path);
    asked.rows = flags->rows < INT_MAX ? (int)flags->rows : INT_MAX;
    if (!asked.format) asked.format = cli_format_for(flags->output_path);
    char *text;
    cf_status status = model->step
                           ? cf_profile(cli_step_run, model->step, &asked, &text)
                           : cf_session_profile(model->session, model->inputs, &asked, &text);
    return cli_show(status, text, flags->output_path);
}

int cli_profile(int argc, char **argv) {
    profile_flags flags = {.options = CF_PROFILE_OPTIONS_INIT};
    flags.rows = flags.options.rows;
    const cli_inspector inspector = {
        .help = &help, .options = {"Profile", options, &flags}, .inspect = write_profile};
    return cli_inspect(argc, argv, &inspector);
}
