#include "cli/model.h"

#include "cli/files.h"
#include "cli/step.h"
#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

void cli_prefer_mapping(cf_device *device) {
    if (!getenv("CASTFUSE_MAP_FILES")) cf_device_set(device, CF_SETTING_MAP_FILES, 1);
}

static bool open_session(cf_device *device, const char *path, cli_list fetched, cli_model *model) {
    *model = (cli_model){.device = device};
    cli_text inside = cli_join_path(path, "model.onnx");
    model->path = cli_format("%s", cli_is_folder(path) ? inside.text : path);
    const char *slash = strrchr(model->path, '/');
    model->folder =
        slash ? cli_format("%.*s", (int)(slash - model->path), model->path) : cli_format(".");
    cf_open_options options = {sizeof options, .path = model->path, .extra_outputs = fetched.at,
                               .extra_output_count = fetched.count};
    if (!cli_ok(cf_session_open_with(device, &options, &model->session))) {
        model->session = NULL;
        if (!strstr(cli_error(), model->path)) cli_fail("%s: %s", model->path, cli_error());
        return false;
    }
    model->input_count = cf_session_input_count(model->session);
    model->output_count = cf_session_output_count(model->session);
    model->inputs = cli_alloc(model->input_count, sizeof *model->inputs);
    model->sources = cli_alloc(model->input_count, sizeof *model->sources);
    model->outputs = cli_alloc(model->output_count, sizeof *model->outputs);
    return true;
}

bool cli_model_open(cf_device *device, const char *path, cli_model *model) {
    if (!cli_ends_with(path, ".gguf")) return open_session(device, path, (cli_list){0}, model);
    *model = (cli_model){.path = cli_format("%s", path), .device = device};
    return cli_step_open(device, path, &model->step);
}

bool cli_model_open_fetching(cf_device *device, const char *path, cli_list names,
                             cli_model *model) {
    cli_prefer_mapping(device);
    return open_session(device, path, names, model);
}

bool cli_model_open_once(cf_device *device, const char *path, cli_model *model) {
    cli_prefer_mapping(device);
    return cli_model_open(device, path, model);
}

void cli_model_close(cli_model *model) {
    for (size_t i = 0; i < model->input_count; i++)
        free(model->sources[i]);
    free(model->sources);
    free(model->inputs);
    free(model->outputs);
    free(model->folder);
    free(model->path);
    cf_session_close(model->session);
    cli_step_close(model->step);
    *model = (cli_model){0};
}

bool cli_model_run(cli_model *model) {
    cf_status status = model->step
                           ? cli_step_run(model->step)
                           : cf_session_run(model->session, model->inputs, model->outputs, NULL);
    return status == CF_OK || cli_fail("%s: %s", model->path, cf_last_error());
}

static cli_text port_names(const cli_model *model, cli_port_fn *port_at) {
    cli_text names = {""};
    const cf_port *port;
    for (size_t i = 0; (port = port_at(model->session, i)); i++)
        cli_append(&names, "%s'%s'", i ? ", " : "", cf_port_name(port));
    return *names.text ? names : cli_print("none");
}

bool cli_assign_file(const cli_model *model, cli_port_fn *port_at, const char *role,
                     const char *argument, const char **files) {
    const cf_port *port;
    /* A name may hold '=' too, so the ports are tried rather than the argument split. */
    for (size_t i = 0; (port = port_at(model->session, i)); i++) {
        size_t length = strlen(cf_port_name(port));
        if (strncmp(argument, cf_port_name(port), length) != 0 || argument[length] != '=') continue;
        if (files[i]) return cli_fail("%s '%s' is given twice", role, cf_port_name(port));
        files[i] = argument + length + 1;
        return true;
    }
    const char *equals = strchr(argument, '=');
    if (equals && !cli_exists(argument) && argument[0] != '/' && argument[0] != '.')
        return cli_fail("the model has no %s '%.*s'; it has %s", role, (int)(equals - argument),
                        argument, port_names(model, port_at).text);
    for (size_t i = 0; port_at(model->session, i); i++) {
        if (files[i]) continue;
        files[i] = argument;
        return true;
    }
    return cli_fail("no %s is left for %s; the model has %s", role, argument,
                    port_names(model, port_at).text);
}

char *cli_data_set_file(const char *data_set, const char *role, size_t index) {
    static const char *const endings[] = {"pb", "npy"};
    for (size_t i = 0; i < CLI_COUNT(endings); i++) {
        char *path = cli_format("%s/%s_%zu.%s", data_set, role, index, endings[i]);
        if (cli_exists(path)) return path;
        free(path);
    }
    return NULL;
}
