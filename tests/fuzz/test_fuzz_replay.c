/* Replays the fuzzers' seeds, and every input that once broke something. */
#include "cli/files.h"
#include "tests/fuzz/targets.h"
#include "tests/support/suite.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    bool (*target)(const uint8_t *bytes, size_t size);
    const char *pattern;
    const char *refusal; /* Words of the library's error, or NULL for a valid input. */
} replays[] = {
    {fuzz_onnx, "seeds/onnx/*", NULL},
    {fuzz_npy, "seeds/npy/*", NULL},
    {fuzz_strings, "seeds/strings/*", NULL},
    {fuzz_baseline, "seeds/baseline/*", NULL},
    {fuzz_gguf, "seeds/gguf/*", NULL},
    {fuzz_safetensors, "seeds/safetensors/*", NULL},
    {fuzz_onnx, "findings/onnx/*_table_past_memory_limit", "entries would pass the device's"},
};

START_TEST(inputs_are_accepted_or_refused_as_filed) {
    char *pattern = cli_format("%s/%s", FUZZ_SOURCE_DIR, replays[_i].pattern);
    glob_t found;
    ck_assert_msg(glob(pattern, 0, NULL, &found) == 0, "nothing matches %s", pattern);
    int wrong = 0;
    for (char **path = found.gl_pathv; *path; path++) {
        cli_blob file;
        ck_assert_msg(cli_read_file(*path, &file), "%s", cli_error());
        bool valid = replays[_i].target((const uint8_t *)file.bytes, file.size);
        const char *refusal = replays[_i].refusal;
        if (refusal ? valid || !strstr(cf_last_error(), refusal) : !valid) {
            fprintf(stderr, "%s: %s\n", *path, valid ? "accepted" : cf_last_error());
            wrong++;
        }
        free(file.bytes);
    }
    ck_assert_int_eq(wrong, 0);
    globfree(&found);
    free(pattern);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("fuzz replay", &tests);
    tcase_add_loop_test(tests, inputs_are_accepted_or_refused_as_filed, 0, CLI_COUNT(replays));
    return suite;
}
