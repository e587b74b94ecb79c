/* The flags that choose a device's settings. */
#ifndef CF_CLI_DEVICE_H
#define CF_CLI_DEVICE_H

#include "castfuse/device.h"
#include "cli/options.h"

#include <jansson.h>

/* Indexed by cf_setting. A negative value leaves the setting to the environment. */
typedef struct {
    int64_t values[CF_SETTING_MEMORY_LIMIT + 1];
} cli_device_flags;

/* Clears `flags`, and returns the group of options that fills them. */
cli_group cli_device_group(cli_device_flags *flags);

/* A device with no precision set reads as exact, though its models have headroom. This sets that
 * default outright, so that the settings say what a model runs under. */
void cli_device_for_models(cli_device_flags *flags);

bool cli_device_new(const cli_device_flags *flags, cf_device **device);

/* The settings in force, under the names of their flags. */
json_t *cli_device_settings(const cf_device *device);

#endif
