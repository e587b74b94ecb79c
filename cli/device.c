#include "cli/device.h"

#include <stdlib.h>

#define SETTING(name) (CF_SETTING_##name * sizeof(int64_t))

/* Choices are in the order of their enums. */
static const cli_option options[] = {
    {"threads", 't', "N", cli_as_count, SETTING(THREADS),
     "Threads to use. By default, as many as the affinity mask, the cgroup and OMP_NUM_THREADS "
     "allow."},
    {"fusion", 0, "off|on", cli_as_choice, SETTING(FUSION),
     "With off, every op runs alone, as recorded. Default: CASTFUSE_FUSION, or on."},
    {"executor", 0, "native|portable", cli_as_choice, SETTING(EXECUTOR),
     "Default: CASTFUSE_EXECUTOR, or native."},
    {"isa", 0, "baseline|avx2|avx512", cli_as_choice, SETTING(ISA),
     "A ceiling on the instruction set. Default: CASTFUSE_ISA, or the CPU's best."},
    {"precision", 0, "exact|wide|headroom", cli_as_choice, SETTING(PRECISION),
     "With headroom, a result that is too large for f16 keeps its value. With wide, f16 and bf16 "
     "intermediates are carried as f32. Default: CASTFUSE_PRECISION, or headroom."},
    {"memory-limit", 0, "SIZE", cli_as_bytes, SETTING(MEMORY_LIMIT),
     "The most that tensors and workspaces may hold at once, such as 2G."},
    {0},
};

static cf_setting setting_of(const cli_option *option) {
    return (cf_setting)(option->offset / sizeof(int64_t));
}

cli_group cli_device_group(cli_device_flags *flags) {
    for (size_t i = 0; i < CLI_COUNT(flags->values); i++)
        flags->values[i] = CLI_UNSET;
    return (cli_group){"Device", options, flags->values};
}

void cli_device_for_models(cli_device_flags *flags) {
    const char *chosen = getenv("CASTFUSE_PRECISION");
    int64_t *precision = &flags->values[CF_SETTING_PRECISION];
    if (*precision == CLI_UNSET && !(chosen && *chosen)) *precision = CF_PRECISION_HEADROOM;
}

bool cli_device_new(const cli_device_flags *flags, cf_device **device) {
    if (!cli_ok(cf_device_new(device))) return false;
    for (const cli_option *option = options; option->name; option++) {
        int64_t value = flags->values[setting_of(option)];
        if (value < 0 || cf_device_set(*device, setting_of(option), value) == CF_OK) continue;
        cf_device_release(*device);
        *device = NULL;
        return cli_fail("--%s: %s", option->name, cf_last_error());
    }
    return true;
}

json_t *cli_device_settings(const cf_device *device) {
    json_t *settings =
        json_pack("{sI}", "threads", (json_int_t)cf_device_get(device, CF_SETTING_THREADS));
    for (const cli_option *option = options; option->name; option++) {
        if (option->parse != cli_as_choice) continue;
        int length = 0;
        const char *word =
            cli_choice(option->value, cf_device_get(device, setting_of(option)), &length);
        json_object_set_new(settings, option->name, json_stringn(word, length));
    }
    return settings;
}
