#include "cli/decoding.h"

#include "generate/error.h"

bool cli_open_language_model(cf_device *device, const char *path, cf_weights **file,
                             language_model *model) {
    *model = (language_model){0};
    return cli_ok(cf_weights_open(device, path, file)) &&
           (model_load(*file, device, model) || cli_fail("%s: %s", path, gen_error()));
}
