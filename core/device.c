#include "core/device.h"

#include "core/cpu.h"
#include "core/error.h"
#include "core/integers.h"
#include "core/machine.h"
#include "core/memory.h"
#include "core/refs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    int64_t largest;
    const char *variable;
    const char *choices; /* The variable's word for each value, in order. */
} settings[] = {
    [CF_SETTING_THREADS] = {"threads", CF_MAX_THREADS, NULL, NULL},
    [CF_SETTING_FUSION] = {"fusion", 1, "CASTFUSE_FUSION", "0|1"},
    [CF_SETTING_EXECUTOR] = {"executor", CF_EXECUTOR_PORTABLE, "CASTFUSE_EXECUTOR",
                             "native|portable"},
    [CF_SETTING_ISA] = {"isa", CF_ISA_AVX512, "CASTFUSE_ISA", "baseline|avx2|avx512"},
    [CF_SETTING_PRECISION] = {"precision", CF_PRECISION_HEADROOM, "CASTFUSE_PRECISION",
                              "exact|wide|headroom"},
    [CF_SETTING_MEMORY_LIMIT] = {"memory limit", INT64_MAX, NULL, NULL},
    [CF_SETTING_STRICT_DTYPES] = {"strict dtypes", 1, NULL, NULL},
    [CF_SETTING_SPINNING] = {"spinning", 1, "CASTFUSE_SPINNING", "0|1"},
    [CF_SETTING_MAP_FILES] = {"map files", 1, "CASTFUSE_MAP_FILES", "0|1"},
    [CF_SETTING_CPU_FEATURES] = {"cpu features", CF_CPU_ALL_FEATURES, NULL, NULL},
};

cf_status cf_device_set(cf_device *device, cf_setting setting, int64_t value) {
    if (!device) return cf_fail(CF_ERR_ARGUMENT, "device_set: the device is NULL");
    if ((unsigned)setting >= CF_COUNT(settings))
        return cf_fail(CF_ERR_ARGUMENT, "device_set: there is no setting %d", (int)setting);
    if (value < 0 || value > settings[setting].largest)
        return cf_fail(CF_ERR_ARGUMENT, "%s must be from 0 to %" PRId64 ", not %" PRId64,
                       settings[setting].name, settings[setting].largest, value);
    cf_settings *own = &device->settings;
    switch (setting) {
    case CF_SETTING_THREADS:
        own->threads = (int16_t)(value ? value : cf_min64(cf_machine_threads(), CF_MAX_THREADS));
        break;
    case CF_SETTING_FUSION: own->fusion = (uint8_t)value; break;
    case CF_SETTING_EXECUTOR: own->executor = (uint8_t)value; break;
    case CF_SETTING_ISA: device->isa_ceiling = (uint8_t)value; break;
    case CF_SETTING_PRECISION: own->precision = device->model_precision = (uint8_t)value; break;
    case CF_SETTING_MEMORY_LIMIT:
        device->memory_limit = value ? value : cf_machine_memory_bytes();
        break;
    case CF_SETTING_STRICT_DTYPES: device->strict_dtypes = value; break;
    case CF_SETTING_SPINNING: own->spinning = (uint8_t)value; break;
    case CF_SETTING_MAP_FILES: device->map_files = value; break;
    case CF_SETTING_CPU_FEATURES: device->allowed_features = (uint8_t)value; break;
    }
    own->isa = (uint8_t)cf_min64(device->isa_ceiling, cf_cpu_isa());
    own->cpu_features = cf_cpu_features(device->isa_ceiling) & device->allowed_features;
    return CF_OK;
}

int64_t cf_device_get(const cf_device *device, cf_setting setting) {
    if (!device) return -1;
    switch (setting) {
    case CF_SETTING_THREADS: return device->settings.threads;
    case CF_SETTING_FUSION: return device->settings.fusion;
    case CF_SETTING_EXECUTOR: return device->settings.executor;
    case CF_SETTING_ISA: return device->settings.isa;
    case CF_SETTING_PRECISION: return device->settings.precision;
    case CF_SETTING_MEMORY_LIMIT: return device->memory_limit;
    case CF_SETTING_STRICT_DTYPES: return device->strict_dtypes;
    case CF_SETTING_SPINNING: return device->settings.spinning;
    case CF_SETTING_MAP_FILES: return device->map_files;
    case CF_SETTING_CPU_FEATURES: return device->settings.cpu_features;
    }
    return -1;
}

/* The place of a word among choices that bars divide, or -1. */
static int find_choice(const char *choices, const char *word, size_t word_length) {
    for (int place = 0; *choices; place++) {
        size_t length = strcspn(choices, "|");
        if (length == word_length && strncasecmp(word, choices, length) == 0) return place;
        choices += length + (choices[length] == '|');
    }
    return -1;
}

static cf_status read_choice(cf_device *device, cf_setting setting, const char *word,
                             size_t length) {
    int value = find_choice(settings[setting].choices, word, length);
    if (value >= 0) return cf_device_set(device, setting, value);
    return cf_fail(CF_ERR_ARGUMENT, "%s is '%.*s', and must be one of %s",
                   settings[setting].variable, (int)length, word, settings[setting].choices);
}

static cf_status mask_feature(cf_device *device, const char *word, size_t length) {
    int bit = *word == '-' ? find_choice(CF_CPU_FEATURE_NAMES, word + 1, length - 1) : -1;
    if (bit >= 0)
        return cf_device_set(device, CF_SETTING_CPU_FEATURES,
                             device->allowed_features & ~(1 << bit));
    return cf_fail(CF_ERR_ARGUMENT,
                   "CASTFUSE_ISA has '%.*s' where it takes a feature to mask: a '-' and one of %s",
                   (int)length, word, CF_CPU_FEATURE_NAMES);
}

/* A ceiling, features to mask, or both in that order, with commas between. */
static cf_status read_isa(cf_device *device, const char *text) {
    for (const char *word = text;; word++) {
        size_t length = strcspn(word, ",");
        CF_TRY(word == text && *word != '-' ? read_choice(device, CF_SETTING_ISA, word, length)
                                            : mask_feature(device, word, length));
        if (!*(word += length)) return CF_OK;
    }
}

static cf_status read_variable(cf_device *device, cf_setting setting) {
    const char *text = settings[setting].variable ? getenv(settings[setting].variable) : NULL;
    if (!text || !*text) return CF_OK;
    return setting == CF_SETTING_ISA ? read_isa(device, text)
                                     : read_choice(device, setting, text, strlen(text));
}

cf_status cf_device_copy(const cf_device *model, cf_device **device) {
    if (device) *device = NULL;
    if (!model || !device) return cf_fail(CF_ERR_ARGUMENT, "device_copy: an argument is NULL");
    size_t folder_bytes = model->dump_folder ? strlen(model->dump_folder) + 1 : 0;
    cf_device *copy = *device = cf_malloc(sizeof *copy + folder_bytes);
    if (!copy) return CF_ERR_MEMORY;
    *copy = (cf_device){
        .refs = 1,
        .settings = model->settings,
        .model_precision = model->model_precision,
        .strict_dtypes = model->strict_dtypes,
        .map_files = model->map_files,
        .isa_ceiling = model->isa_ceiling,
        .allowed_features = model->allowed_features,
        .memory_limit = model->memory_limit,
        .dump_folder = folder_bytes ? memcpy(copy + 1, model->dump_folder, folder_bytes) : NULL,
    };
    return CF_OK;
}

cf_status cf_device_new(cf_device **device) {
    if (!device) return cf_fail(CF_ERR_ARGUMENT, "device_new: the result pointer is NULL");
    *device = NULL;
    char *folder = getenv("CASTFUSE_DUMP");
    cf_device model = {.settings = {.fusion = 1, .spinning = 1},
                       .isa_ceiling = CF_ISA_AVX512,
                       .allowed_features = CF_CPU_ALL_FEATURES,
                       .model_precision = CF_PRECISION_HEADROOM,
                       .dump_folder = folder && *folder ? folder : NULL};
    CF_TRY(cf_device_set(&model, CF_SETTING_THREADS, 0));
    CF_TRY(cf_device_set(&model, CF_SETTING_MEMORY_LIMIT, 0));
    for (size_t i = 0; i < CF_COUNT(settings); i++)
        CF_TRY(read_variable(&model, (cf_setting)i));
    return cf_device_copy(&model, device);
}

cf_device *cf_device_retain(cf_device *device) {
    if (device) cf_refs_add(&device->refs);
    return device;
}

void cf_device_release(cf_device *device) {
    if (!device || !cf_refs_drop(&device->refs)) return;
    cf_free(device);
    cf_trim_memory();
}
