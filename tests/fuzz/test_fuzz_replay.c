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
    bool valid;
} replays[] = {
    {fuzz_onnx, "seeds/onnx/*", true},
    {fuzz_npy, "seeds/npy/*", true},
    {fuzz_strings, "seeds/strings/*", true},
    {fuzz_baseline, "seeds/baseline/*", true},
};

START_TEST(inputs_are_accepted_or_refused_as_filed) {
    char *pattern = cli_format("%s/%s", FUZZ_SOURCE_DIR, replays[_i].pattern);
    glob_t found;
    ck_assert_msg(glob(pattern, 0, NULL, &found) == 0, "nothing matches %s", pattern);
    int wrong = 0;
    for (char **path = found.gl_pathv; *path; path++) {
        cli_blob file;
        ck_assert_msg(cli_read_file(*path, &file), "%s", cli_error());
        if (replays[_i].target((const uint8_t *)file.bytes, file.size) != replays[_i].valid) {
            fprintf(stderr, "%s: %s\n", *path, replays[_i].valid ? cf_last_error() : "accepted");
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
