#include "cli/inspect.h"

#include "cli/device.h"
#include "cli/feeds.h"

int cli_inspect(int argc, char **argv, const cli_inspector *inspector) {
    const char *command = argv[0];
    cli_feed_flags feeds;
    cli_device_flags device_flags;
    const cli_group groups[] = {
        inspector->options, cli_feed_group(&feeds), cli_device_group(&device_flags), {0}};
    cli_list operands;
    bool ok = cli_parse(argc, argv, inspector->help, groups, &operands) &&
              (operands.count == 1 ||
               cli_fail("%s needs one MODEL; see `castfuse %s --help`", command, command));

    cf_device *device = NULL;
    cli_model model = {0};
    cf_scope *scope = cf_scope_open();
    ok = ok && cli_device_new(&device_flags, &device) &&
         (inspector->open
              ? inspector->open(device, operands.at[0], inspector->options.values, &model)
              : cli_model_open_once(device, operands.at[0], &model) && cli_feed(&model, &feeds));
    if (inspector->feeds) *inspector->feeds = feeds;
    int status = ok ? inspector->inspect(&model, inspector->options.values) : CLI_BAD_INPUT;
    cf_scope_close(scope);
    cli_model_close(&model);
    cf_device_release(device);
    cli_feed_flags_free(&feeds);
    return status;
}
