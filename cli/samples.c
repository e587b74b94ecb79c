#include "cli/samples.h"

#include "cli/files.h"
#include "cli/text.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool add_sample(cli_model *model, const cli_feed_flags *flags, cli_samples *samples) {
    if (!cli_feed(model, flags)) return false;
    size_t width = model->input_count, used = samples->count++ * width;
    samples->inputs =
        cli_need(reallocarray(samples->inputs, used + width + 1, sizeof *samples->inputs));
    memcpy(samples->inputs + used, model->inputs, width * sizeof *model->inputs);
    return true;
}

static bool is_data_set(const cli_model *model, const char *folder) {
    bool found = false;
    for (size_t i = 0; !found && i < model->input_count; i++) {
        char *path = cli_data_set_file(folder, "input", i);
        found = path != NULL;
        free(path);
    }
    return found;
}

/* Seeding the other inputs would pass for real data. */
static bool add_file(cli_model *model, cli_feed_flags flags, const char *path,
                     cli_samples *samples) {
    const char **files = cli_alloc(flags.files.count + 1, sizeof *files);
    for (size_t i = 0; i < flags.files.count; i++)
        files[i] = flags.files.at[i];
    files[flags.files.count] = path;
    flags.files = (cli_list){files, flags.files.count + 1};
    size_t required = 0;
    for (size_t i = 0; i < model->input_count; i++)
        required += cf_port_is_required(cf_session_input(model->session, i));
    bool ok = required <= flags.files.count
                  ? add_sample(model, &flags, samples)
                  : cli_fail("%s is one input, and the model needs %zu; give each sample a folder "
                             "with input_0.npy, input_1.npy and so on",
                             path, required);
    free(files);
    return ok;
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

bool cli_read_samples(cli_model *model, const cli_feed_flags *flags, cli_samples *samples) {
    *samples = (cli_samples){0};
    const char *folder = flags->data_set;
    if (!folder || is_data_set(model, folder)) return add_sample(model, flags, samples);
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0) return cli_fail("cannot read the folder %s: %s", folder, strerror(errno));
    bool ok = true;
    for (int i = 0; i < count; i++) {
        cli_text path = cli_join_path(folder, entries[i]->d_name);
        cli_feed_flags own = *flags;
        own.data_set = path.text;
        if (cli_is_folder(path.text))
            ok = ok && add_sample(model, &own, samples);
        else if (cli_ends_with(path.text, ".npy") || cli_ends_with(path.text, ".pb"))
            ok = ok && add_file(model, *flags, path.text, samples);
        free(entries[i]);
    }
    free(entries);
    return ok && (samples->count ||
                  cli_fail("%s holds no sample: no folder, and no .npy or .pb file", folder));
}
