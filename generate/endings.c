#include "generate/endings.h"

#include "castfuse/tensor.h"
#include "generate/metadata.h"

#include <string.h>

static const char *const keys[] = {"eos_token_id", "eot_token_id", "eom_token_id"};

/* Most files have only the first key, though their model may end with any of these. */
static const char *const names[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>",
                                    "<|eom_id|>"};

enum { KEYS = sizeof keys / sizeof *keys, NAMES = sizeof names / sizeof *names };
_Static_assert(KEYS + NAMES <= MOST_ENDINGS, "each has a place");

static bool add_named(const cf_weights *file, endings *found) {
    static const char key[] = "tokenizer.ggml.tokens";
    const cf_string *tokens;
    size_t count;
    if (cf_tensor_status(cf_weights_metadata(file, key)) == CF_ERR_ARGUMENT) return true;
    if (!metadata_list(file, key, CF_STRING, (const void **)&tokens, &count)) return false;
    for (size_t name = 0; name < NAMES; name++) {
        const size_t size = strlen(names[name]);
        size_t i = 0;
        while (i < count &&
               (tokens[i].size != size || memcmp(tokens[i].data, names[name], size) != 0))
            i++;
        if (i < count) found->tokens[found->count++] = (double)i;
    }
    return true;
}

bool endings_read(const cf_weights *file, endings *found) {
    for (found->count = 0; found->count < KEYS; found->count++) {
        found->tokens[found->count] = -1;
        if (!metadata_number(file, "tokenizer.ggml", keys[found->count],
                             &found->tokens[found->count]))
            return false;
    }
    return add_named(file, found);
}

bool endings_hold(const endings *all, int32_t token) {
    for (size_t i = 0; i < all->count; i++)
        if (token == all->tokens[i]) return true;
    return false;
}
