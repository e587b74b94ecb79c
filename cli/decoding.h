/* GGUF language models, as the commands open them. */
#ifndef CF_CLI_DECODING_H
#define CF_CLI_DECODING_H

#include "cli/model.h"
#include "generate/decoder.h"

/* The most tokens of a prompt in one step, unless the user says otherwise. */
enum { CLI_CHUNK = 256 };

/* The choices of --activations, and the dtype of each. */
#define CLI_ACTIVATIONS "f32|int8"
static inline cf_dtype cli_activations(int64_t choice) { return choice == 1 ? CF_I8 : CF_F32; }

/* Free the model and close the file even if this fails. */
bool cli_open_language_model(cf_device *device, const char *path, cf_weights **file,
                             language_model *model);

#endif
