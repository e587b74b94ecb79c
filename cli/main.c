/* The castfuse command. */
#include "cli/commands.h"
#include "cli/device.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *about;
} commands[] = {
    {"run", cli_run, "Run an ONNX model, and save its outputs or check them"},
    {"generate", cli_generate, "Continue a prompt with a GGUF language model"},
    {"dump", cli_dump, "Show what became of each cast, and why each kernel ends where it does"},
    {"profile", cli_profile, "Show where the time of a run goes, and what to do about it"},
    {"drift", cli_drift, "Find the layers at which half precision or quantisation loses accuracy"},
    {"bench", cli_bench, "Time models, and compare them with a baseline or with each other"},
};

static void print_usage(FILE *out) {
    fputs("Usage: castfuse COMMAND [ARGUMENTS]\n\n"
          "Runs ONNX and GGUF models on the CPU, with their casts removed or fused.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < CLI_COUNT(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].about);
    fputs("\n`castfuse COMMAND --help` lists a command's options, and `castfuse --version` "
          "describes this build.\n"
          "Exit status: 0 success, 1 a finding (mismatch, overflow, regression), 2 bad usage or "
          "input.\n",
          out);
}

static int print_version(void) {
    printf("castfuse %s\nallocator: %s\n", cf_version(), cf_allocator_name());
    cf_device *device;
    cli_device_flags flags;
    cli_device_group(&flags);
    cli_device_for_models(&flags);
    if (!cli_device_new(&flags, &device)) return CLI_BAD_INPUT;
    json_t *settings = cli_device_settings(device), *value;
    const char *name;
    json_object_foreach(settings, name, value) {
        if (json_is_string(value))
            printf("%s: %s\n", name, json_string_value(value));
        else
            printf("%s: %" JSON_INTEGER_FORMAT "\n", name, json_integer_value(value));
    }
    json_decref(settings);
    cf_device_release(device);
    return CLI_SUCCESS;
}

static int run_command(int argc, char **argv) {
    for (size_t i = 0; i < CLI_COUNT(commands); i++)
        if (strcmp(argv[0], commands[i].name) == 0) return commands[i].run(argc, argv);
    cli_fail("unknown command '%s'; `castfuse --help` lists the commands", argv[0]);
    return CLI_BAD_INPUT;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        cli_fail("no command was given");
        return CLI_BAD_INPUT;
    }
    const char *word = argv[1];
    if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0) return print_version();
    if (strcmp(word, "help") != 0 && strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0)
        return run_command(argc - 1, argv + 1);
    if (argc > 2) return run_command(2, (char *[]){argv[2], "--help", NULL});
    print_usage(stdout);
    return CLI_SUCCESS;
}

int main(int argc, char **argv) {
    cli_start();
    return cli_finish(dispatch(argc, argv));
}
