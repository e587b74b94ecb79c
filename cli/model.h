/* A model as the commands use it: its session, and a value for each input. */
#ifndef CF_CLI_MODEL_H
#define CF_CLI_MODEL_H

#include "castfuse/session.h"
#include "cli/options.h"

typedef struct cli_step cli_step;

/* The tensors belong to the scope that was open when they were made. */
typedef struct {
    char *path, *folder;
    cf_device *device;
    cf_session *session;
    cli_step *step; /* In place of the session and the tensors, for a GGUF file. */
    size_t input_count, output_count;
    cf_tensor **inputs, **outputs;
    char **sources; /* Where each input came from: a file, or "seeded". */
} cli_model;

/* Has files mapped, unless the environment says otherwise. */
void cli_prefer_mapping(cf_device *device);

/* `path` is an ONNX file, a folder that holds model.onnx, or a .gguf file. Close the model even if
 * this fails. */
bool cli_model_open(cf_device *device, const char *path, cli_model *model);
/* For a verb that ends after a run or a few. It maps the files, and so reads only what it needs. */
bool cli_model_open_once(cf_device *device, const char *path, cli_model *model);
/* The same for ONNX alone, with the values of these names as further outputs. */
bool cli_model_open_fetching(cf_device *device, const char *path, cli_list names, cli_model *model);
void cli_model_close(cli_model *model);

/* Runs it on its inputs, which sets its outputs. */
bool cli_model_run(cli_model *model);

typedef const cf_port *cli_port_fn(const cf_session *session, size_t index);

/* Takes [NAME=]FILE apart. Without a name, it means the first port whose entry in `files` is still
 * NULL. Sets that port's entry. `role` is "input" or "output". */
bool cli_assign_file(const cli_model *model, cli_port_fn *port_at, const char *role,
                     const char *argument, const char **files);

/* The file for a port in a backend test's data set, such as input_0.pb; NULL if there is none. The
 * caller frees it. */
char *cli_data_set_file(const char *data_set, const char *role, size_t index);

#endif
