/* castfuse run */
#include "cli/commands.h"
#include "cli/device.h"
#include "cli/feeds.h"
#include "cli/files.h"
#include "cli/value_file.h"
#include "cli/values.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_TEXT, FORMAT_JSON, FORMAT_NPY, FORMAT_PB };
enum { REPORT_VERSION = 1 };

typedef struct {
    cli_device_flags device_flags;
    cli_feed_flags feeds;
    cli_tolerance tolerance;
    cli_list targets, expectations, fetched;
    const char *check_folder;
    int64_t format;

    cli_model model;
    const char **saved, **expected; /* For each output, a file or NULL. */
    const char *save_folder, *report_path;
    json_t *runs;
    size_t checked, mismatches;
} run_state;

static const cli_help help = {
    "castfuse run MODEL [INPUT...] [OPTIONS]",
    "Runs an ONNX model, and shows, saves or checks its outputs. If MODEL is a backend-test\n"
    "folder (model.onnx beside test_data_set_0, ...) and no inputs are given, it checks every\n"
    "data set. Exits with 1 if an output does not match.",
    "  castfuse run model.onnx --shape batch=1,seq=16\n"
    "  castfuse run model.onnx -i input_ids=ids.npy -i attention_mask=mask.npy -o hidden.npy\n"
    "  castfuse run model.onnx x.npy --expect y.npy --cosine 0.9999\n"
    "  castfuse run model.onnx x.npy --fetch scores -o scores=scores.npy\n"
    "  castfuse run tests/my_model/\n"};

static const cli_option options[] = {
    {"output", 'o', "[NAME=]PATH", cli_as_list, offsetof(run_state, targets),
     "A .npy or .pb file for an output (without a name, the next in the model's order); a folder "
     "(end a new one with /) for all of them, as output_0.npy and so on; or any other file for "
     "what would be printed."},
    {"fetch", 0, "NAME", cli_as_list, offsetof(run_state, fetched),
     "Make an intermediate value one more output, after the model's own."},
    {"format", 'f', "text|json|npy|pb", cli_as_choice, offsetof(run_state, format),
     "text shows the first few values, and json all of them. npy and pb choose the files in a "
     "folder, or write a model's only output to standard output."},
    {"expect", 'e', "[NAME=]FILE", cli_as_list, offsetof(run_state, expectations),
     "Check an output against this .npy or .pb."},
    {"check", 0, "FOLDER", cli_as_text, offsetof(run_state, check_folder),
     "Check against a backend-test folder, or against one data set in it."},
    {0},
};

static bool is_binary(const run_state *r) { return r->format >= FORMAT_NPY; }

static bool checks(const run_state *r) { return r->check_folder || r->expectations.count; }

static bool assign_target(run_state *r, const char *target) {
    bool folder = cli_is_folder(target) || cli_ends_with(target, "/");
    if (cli_ends_with(target, ".npy") || cli_ends_with(target, ".pb") || (!folder && is_binary(r)))
        return cli_assign_file(&r->model, cf_session_output, "output", target, r->saved);
    const char **slot = folder ? &r->save_folder : &r->report_path;
    if (*slot) return cli_fail("--output names both %s and %s", *slot, target);
    *slot = target;
    if (!folder && r->format == CLI_UNSET && cli_ends_with(target, ".json"))
        r->format = FORMAT_JSON;
    return true;
}

static bool assign_files(run_state *r) {
    r->saved = cli_alloc(r->model.output_count, sizeof *r->saved);
    r->expected = cli_alloc(r->model.output_count, sizeof *r->expected);
    for (size_t i = 0; i < r->targets.count; i++)
        if (!assign_target(r, r->targets.at[i])) return false;
    for (size_t i = 0; i < r->expectations.count; i++)
        if (!cli_assign_file(&r->model, cf_session_output, "output", r->expectations.at[i],
                             r->expected))
            return false;
    if (!is_binary(r) || r->targets.count) return true;
    if (r->model.output_count != 1)
        return cli_fail("the model has %zu outputs; name a folder or files with --output",
                        r->model.output_count);
    r->saved[0] = "-";
    return true;
}

static bool save_output(const run_state *r, size_t index, json_t *entry) {
    const char *path = r->saved[index];
    cf_tensor *value = r->model.outputs[index];
    cli_text in_folder;
    if (!path) {
        if (!r->save_folder) return true;
        if (!cli_make_folder(r->save_folder)) return false;
        bool fits_npy = r->format != FORMAT_PB && value && !cf_tensor_is_sequence(value);
        in_folder = cli_join_path(r->save_folder,
                                  cli_print("output_%zu.%s", index, fits_npy ? "npy" : "pb").text);
        path = in_folder.text;
    }
    bool as_npy =
        cli_ends_with(path, ".npy") || (r->format == FORMAT_NPY && !cli_ends_with(path, ".pb"));
    json_object_set_new(entry, "file", json_string(cli_printable(path).text));
    return cli_write_value(cf_session_output(r->model.session, index), value, as_npy, path);
}

static bool check_output(run_state *r, size_t index, const char *path, json_t *entry) {
    cf_tensor *want;
    cli_match match;
    if (!cli_read_value(cf_session_device(r->model.session),
                        cf_session_output(r->model.session, index), path, &want) ||
        !cli_check_value(r->model.outputs[index], want, &r->tolerance, &match))
        return false;
    r->checked++;
    r->mismatches += !match.matches;
    json_object_set_new(entry, "matches", json_boolean(match.matches));
    json_object_set_new(entry, "detail", json_string(cli_printable(match.detail.text).text));
    return true;
}

static json_t *add_entry(const run_state *r, json_t *list, const cf_port *port, cf_tensor *value,
                         bool elements) {
    json_t *entry = json_pack("{ss}", "name", cli_printable(cf_port_name(port)).text);
    json_array_append_new(list, entry);
    json_t *shown =
        r->format == FORMAT_JSON
            ? cli_value_json(value, elements)
            : json_pack("{ss}", "text", cli_printable(cli_show_value(value, elements).text).text);
    return json_object_update_new(entry, shown) == 0 ? entry : NULL;
}

static bool report_output(run_state *r, size_t index, const char *data_set, json_t *list) {
    char *in_data_set = data_set ? cli_data_set_file(data_set, "output", index) : NULL;
    const char *expected = r->expected[index] ? r->expected[index] : in_data_set;
    bool shows = !expected && !r->saved[index] && !r->save_folder;
    json_t *entry = add_entry(r, list, cf_session_output(r->model.session, index),
                              r->model.outputs[index], shows);
    /* The check comes first: the file to expect may be the one that is about to be replaced. */
    bool ok = entry && (!expected || check_output(r, index, expected, entry)) &&
              save_output(r, index, entry);
    free(in_data_set);
    return ok;
}

/* `data_set`, unless it is NULL, has the inputs and the outputs to expect. */
static bool run_once(run_state *r, const char *data_set) {
    cf_scope *scope = cf_scope_open();
    cli_feed_flags feeds = r->feeds;
    if (data_set) feeds.data_set = data_set;
    json_t *inputs = json_array(), *outputs = json_array();
    json_array_append_new(r->runs, json_pack("{ss* so so}", "data_set",
                                             data_set ? cli_printable(data_set).text : NULL,
                                             "inputs", inputs, "outputs", outputs));
    bool ok = cli_feed(&r->model, &feeds) && cli_model_run(&r->model);
    for (size_t i = 0; ok && i < r->model.input_count; i++) {
        if (!r->model.sources[i]) continue;
        json_t *entry =
            add_entry(r, inputs, cf_session_input(r->model.session, i), r->model.inputs[i], false);
        json_object_set_new(entry, "source", json_string(cli_printable(r->model.sources[i]).text));
    }
    for (size_t i = 0; ok && i < r->model.output_count; i++)
        ok = report_output(r, i, data_set, outputs);
    cf_scope_close(scope);
    return ok;
}

static int is_data_set(const struct dirent *entry) {
    return strncmp(entry->d_name, "test_data_set_", 14) == 0;
}

static bool run_data_sets(run_state *r, const char *folder) {
    struct dirent **sets;
    int count = scandir(folder, &sets, is_data_set, versionsort);
    if (count < 0) return cli_fail("cannot read the folder %s: %s", folder, strerror(errno));
    bool ok = count > 0 || run_once(r, folder);
    if (count > 1 && (r->targets.count > (r->report_path != NULL) || is_binary(r)))
        ok = cli_fail("%s has %d data sets; to save outputs, choose one with --check or --data",
                      folder, count);
    for (int i = 0; i < count; i++) {
        ok = ok && run_once(r, cli_join_path(folder, sets[i]->d_name).text);
        free(sets[i]);
    }
    free(sets);
    return ok && (r->checked || cli_fail("%s has no output_0.pb to check against", folder));
}

static const char *member(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void print_entries(FILE *out, const char *role, const json_t *entries) {
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i),
                     *matches = json_object_get(entry, "matches");
        fprintf(out, "%-6s %s: %s", role, member(entry, "name"), member(entry, "text"));
        if (member(entry, "source")) fprintf(out, " (%s)", member(entry, "source"));
        if (member(entry, "file")) fprintf(out, " -> %s", member(entry, "file"));
        if (matches)
            fprintf(out, " %s: %s", json_is_true(matches) ? "ok" : "MISMATCH",
                    member(entry, "detail"));
        fputc('\n', out);
    }
}

static void print_text(FILE *out, const run_state *r) {
    for (size_t i = 0; i < json_array_size(r->runs); i++) {
        if (i) fputc('\n', out);
        print_entries(out, "input", json_object_get(json_array_get(r->runs, i), "inputs"));
        print_entries(out, "output", json_object_get(json_array_get(r->runs, i), "outputs"));
    }
    if (r->checked)
        fprintf(out, "\n%zu of %zu outputs match\n", r->checked - r->mismatches, r->checked);
}

static void print_json(FILE *out, const run_state *r) {
    json_t *report = json_pack("{ss si sI sI sO}", "format", "castfuse-run", "version",
                               REPORT_VERSION, "checked", (json_int_t)r->checked, "mismatches",
                               (json_int_t)r->mismatches, "runs", r->runs);
    json_dumpf(report, out, 0);
    fputc('\n', out);
    json_decref(report);
}

static bool write_report(const run_state *r) {
    for (size_t i = 0; i < r->model.output_count; i++) {
        if (!r->saved[i] || !cli_is_standard_output(r->saved[i])) continue;
        if (r->checked) print_text(stderr, r); /* Standard output holds the tensor. */
        return true;
    }
    cli_blob text = {0};
    FILE *out = cli_need(open_memstream(&text.bytes, &text.size));
    (r->format == FORMAT_JSON ? print_json : print_text)(out, r);
    bool fitted = !ferror(out);
    bool ok = fclose(out) == 0 && fitted ? cli_write_parts(r->report_path, &text, 1)
                                         : cli_fail("out of memory");
    free(text.bytes);
    return ok;
}

/* After the model come its inputs, or a folder to check against. */
static bool take_operands(run_state *r, cli_list operands) {
    if (operands.count == 0) return cli_fail("run needs a MODEL; see `castfuse run --help`");
    for (size_t i = 1; i < operands.count; i++) {
        if (cli_is_folder(operands.at[i]) && !r->check_folder)
            r->check_folder = operands.at[i];
        else if (!cli_as_list(options, operands.at[i], &r->feeds.files))
            return cli_fail("an input's file name is empty");
    }
    const cli_feed_flags *feeds = &r->feeds;
    bool chooses_inputs = feeds->files.count || feeds->shapes.count || feeds->data_set ||
                          feeds->seed >= 0 || feeds->activations >= 0;
    if (r->check_folder && chooses_inputs)
        return cli_fail("a folder to check against has its own inputs; for others, use --expect");
    if (!chooses_inputs && !checks(r) &&
        cli_is_folder(cli_print("%s/test_data_set_0", operands.at[0]).text))
        r->check_folder = operands.at[0];
    return true;
}

int cli_run(int argc, char **argv) {
    run_state r = {.format = CLI_UNSET, .runs = json_array()};
    const cli_group groups[] = {cli_feed_group(&r.feeds),
                                {"Outputs", options, &r},
                                cli_tolerance_group(&r.tolerance),
                                cli_device_group(&r.device_flags),
                                {0}};
    cli_list operands;
    cf_device *device = NULL;
    bool ok = cli_parse(argc, argv, &help, groups, &operands) && take_operands(&r, operands) &&
              cli_device_new(&r.device_flags, &device) &&
              cli_model_open_fetching(device, operands.at[0], r.fetched, &r.model) &&
              cli_settle_tolerance(&r.tolerance, checks(&r) ? r.model.folder : NULL) &&
              assign_files(&r) &&
              (r.check_folder ? run_data_sets(&r, r.check_folder) : run_once(&r, NULL)) &&
              write_report(&r);
    cli_model_close(&r.model);
    cf_device_release(device);
    cli_feed_flags_free(&r.feeds);
    json_decref(r.runs);
    free(r.saved);
    free(r.expected);
    free(r.targets.at);
    free(r.fetched.at);
    free(r.expectations.at);
    return !ok ? CLI_BAD_INPUT : r.mismatches ? CLI_FINDING : CLI_SUCCESS;
}
