/* Text is cut at special tokens, and then into words by patterns. A word's bytes are spelled in a
 * printable alphabet, in which the vocabulary is written, and neighbours merge in order of rank. */
#include "generate/tokenizer.h"

#include "generate/error.h"
#include "generate/metadata.h"

#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { NORMAL = 1, CONTROL = 3, USER_DEFINED = 4, MOST_PATTERNS = 2 };
enum { MOST_TEXT_BYTES = 1 << 28 };

/* Unicode's White_Space. PCRE2's \s has one character more. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"
#define ENDINGS "'s|'t|'re|'ve|'m|'ll|'d"
#define OTHERS " ?[^" SPACE "\\p{L}\\p{N}]+"
#define SPACES "[" SPACE "]+(?![^" SPACE "])|[" SPACE "]+"
#define GPT2_WORDS ENDINGS "| ?\\p{L}+| ?\\p{N}+|" OTHERS "|" SPACES
#define GPT4_WORDS(digits)                                                                         \
    "(?i:" ENDINGS ")|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits "|" OTHERS "[\\r\\n]*|[" SPACE        \
    "]*[\\r\\n]+|" SPACES

/* Each pattern cuts the pieces that the one before it leaves. */
static const struct splitting {
    const char *name, *patterns[MOST_PATTERNS];
    bool whole_words; /* A word that is in the vocabulary is not merged from its bytes. */
    bool starts;      /* Unless the file says otherwise, a sequence has a first token. */
} splittings[] = {
    {"gpt-2", {GPT2_WORDS}, false, false},
    {"smollm", {"\\p{N}", GPT2_WORDS}, false, false},
    {"llama-bpe", {GPT4_WORDS("\\p{N}{1,3}")}, true, true},
    {"qwen2", {GPT4_WORDS("\\p{N}")}, false, false},
    {"deepseek-r1-qwen", {GPT4_WORDS("\\p{N}")}, false, false},
};

/* A list of strings, in which one can be found. */
typedef struct {
    const cf_string *strings, **sorted;
    size_t count;
} dictionary;

struct tokenizer {
    dictionary tokens, merges; /* A merge is two tokens with a space between them. */
    const int32_t *types;
    cf_string *bytes; /* Of each token, in `all_bytes`. */
    char *all_bytes;
    int32_t *specials, first; /* The list ends with -1. The first token is -1 if there is none. */
    bool whole_words;
    pcre2_code *patterns[MOST_PATTERNS + 1];
    uint16_t letters[256]; /* The code point that spells each byte. */
};

/* Dictionaries */

static int by_text(const void *a, const void *b) {
    const cf_string *x = *(const cf_string *const *)a, *y = *(const cf_string *const *)b;
    return x->size != y->size ? (x->size < y->size ? -1 : 1) : memcmp(x->data, y->data, x->size);
}

static bool read_dictionary(const cf_weights *file, const char *key, dictionary *d) {
    if (!metadata_list(file, key, CF_STRING, (const void **)&d->strings, &d->count) ||
        !(d->sorted = gen_alloc(d->count, sizeof(cf_string *))))
        return false;
    for (size_t i = 0; i < d->count; i++)
        d->sorted[i] = &d->strings[i];
    qsort(d->sorted, d->count, sizeof(cf_string *), by_text);
    return true;
}

/* Its position in the list, or -1. */
static int32_t look_up(const dictionary *d, const char *text, size_t size) {
    const cf_string *wanted = &(cf_string){text, size};
    const cf_string **found = bsearch(&wanted, d->sorted, d->count, sizeof(cf_string *), by_text);
    return found ? (int32_t)(*found - d->strings) : -1;
}

/* Loading */

enum { LETTERS_END = 256 + 68 };

/* A byte that is visible in Latin-1 spells itself, and the 68 others follow on from 256. */
static void make_alphabet(uint16_t letters[256], int16_t bytes[LETTERS_END]) {
    memset(bytes, -1, LETTERS_END * sizeof *bytes);
    for (int byte = 0, next = 256; byte < 256; byte++) {
        bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        letters[byte] = (uint16_t)(visible ? byte : next++);
        bytes[letters[byte]] = (int16_t)byte;
    }
}

/* Returns how many bytes it wrote. What is not in the alphabet stands for itself. */
static size_t unspell(cf_string token, const int16_t bytes[LETTERS_END], char *to) {
    const uint8_t *text = (const uint8_t *)token.data;
    size_t size = 0;
    for (size_t at = 0; at < token.size; at++) {
        int letter = text[at] >> 5 == 6 ? (text[at] & 31) << 6 | (text[at + 1] & 63) : 0;
        bool spelled = at + 1 < token.size && letter < LETTERS_END && bytes[letter] >= 0;
        to[size++] = (char)(spelled ? bytes[letter] : text[at]);
        at += spelled;
    }
    return size;
}

static bool index_tokens(tokenizer *t) {
    int16_t bytes[LETTERS_END];
    make_alphabet(t->letters, bytes);
    size_t total = 0, specials = 0;
    for (size_t i = 0; i < t->tokens.count; i++)
        total += t->tokens.strings[i].size;
    t->bytes = gen_alloc(t->tokens.count, sizeof *t->bytes);
    t->specials = gen_alloc(t->tokens.count + 1, sizeof *t->specials);
    char *next = t->all_bytes = gen_alloc(total, 1);
    if (!t->bytes || !t->specials || !next) return false;
    for (size_t i = 0; i < t->tokens.count; i++) {
        cf_string token = t->tokens.strings[i];
        int32_t type = t->types[i];
        if ((type == CONTROL || type == USER_DEFINED) && token.size)
            t->specials[specials++] = (int32_t)i;
        size_t size = type == NORMAL ? unspell(token, bytes, next) : 0;
        t->bytes[i] = type == USER_DEFINED ? token : (cf_string){next, size};
        next += size;
    }
    t->specials[specials] = -1;
    return true;
}

static bool pcre2_failure(const char *action, int code) {
    PCRE2_UCHAR cause[256];
    pcre2_get_error_message(code, cause, sizeof cause);
    return gen_fail("cannot %s: %s", action, (const char *)cause);
}

static const struct splitting *read_splitting(const cf_weights *file) {
    const char *kind = "none", *name = "gpt-2";
    if (!metadata_text(file, "tokenizer.ggml", "model", &kind) ||
        !metadata_text(file, "tokenizer.ggml", "pre", &name))
        return NULL;
    if (strcmp(kind, "gpt2") != 0) {
        gen_fail("its tokeniser is '%.100s', and only byte-level BPE is implemented", kind);
        return NULL;
    }
    for (size_t i = 0; i < sizeof splittings / sizeof *splittings; i++)
        if (strcmp(name, splittings[i].name) == 0) return &splittings[i];
    gen_fail("the pre-tokeniser '%.100s' is not implemented", name);
    return NULL;
}

static bool read_first_token(tokenizer *t, const cf_weights *file, bool usually) {
    double starts = usually, first = -1;
    if (!metadata_number(file, "tokenizer.ggml", "add_bos_token", &starts) ||
        !metadata_number(file, "tokenizer.ggml", "bos_token_id", &first))
        return false;
    if (starts != 0 && !(first >= 0 && first < (double)t->tokens.count))
        return gen_fail("tokenizer.ggml.bos_token_id must name a token");
    t->first = starts != 0 ? (int32_t)first : -1;
    return true;
}

static bool load(tokenizer *t, const cf_weights *file) {
    const struct splitting *how = read_splitting(file);
    size_t types;
    if (!how || !read_dictionary(file, "tokenizer.ggml.tokens", &t->tokens) ||
        !read_dictionary(file, "tokenizer.ggml.merges", &t->merges) ||
        !metadata_list(file, "tokenizer.ggml.token_type", CF_I32, (const void **)&t->types, &types))
        return false;
    if (types != t->tokens.count)
        return gen_fail("it has %zu tokens, but %zu types of token", t->tokens.count, types);
    t->whole_words = how->whole_words;
    for (int i = 0, code; i < MOST_PATTERNS && how->patterns[i]; i++) {
        t->patterns[i] = pcre2_compile((PCRE2_SPTR)how->patterns[i], PCRE2_ZERO_TERMINATED,
                                       PCRE2_UTF, &code, &(PCRE2_SIZE){0}, NULL);
        if (!t->patterns[i]) return pcre2_failure("compile a pattern", code);
    }
    return read_first_token(t, file, how->starts) && index_tokens(t);
}

tokenizer *tokenizer_new(const cf_weights *file) {
    tokenizer *t = gen_alloc(1, sizeof *t);
    cf_scope *scope = cf_scope_open();
    bool ok = t && load(t, file);
    cf_scope_close(scope);
    if (!ok) tokenizer_free(t);
    return ok ? t : NULL;
}

void tokenizer_free(tokenizer *t) {
    if (!t) return;
    for (int i = 0; i < MOST_PATTERNS; i++)
        pcre2_code_free(t->patterns[i]);
    free(t->tokens.sorted);
    free(t->merges.sorted);
    free(t->bytes);
    free(t->all_bytes);
    free(t->specials);
    free(t);
}

cf_string tokenizer_bytes(const tokenizer *t, int32_t token) {
    return (size_t)token < t->tokens.count ? t->bytes[token] : (cf_string){"", 0};
}

/* Merging */

#define NO_MERGE UINT64_MAX

/* Each array has room for the longest word that the text could hold. */
typedef struct {
    const tokenizer *t;
    pcre2_match_data *match;
    int32_t *tokens;
    int64_t count;
    /* The word in hand, as spelled. Its parts are a list, linked by where they start. */
    char *word, *pair;
    uint32_t size, *next, *previous;
    /* A tournament: leaf size + i has the rank of the merge of the part at i with the next, and i.
     * Node 1 is then the best merge. A search for each would be quadratic in a long word. */
    uint64_t *best;
} encoder;

static void set_merge(encoder *e, uint32_t at, uint64_t merge) {
    size_t node = (size_t)e->size + at;
    for (e->best[node] = merge; node > 1; node /= 2)
        e->best[node / 2] = e->best[node] < e->best[node ^ 1] ? e->best[node] : e->best[node ^ 1];
}

static void rank_merge(encoder *e, uint32_t at) {
    uint32_t middle = e->next[at];
    int32_t rank = -1;
    if (middle < e->size) {
        size_t left = middle - at, right = e->next[middle] - middle;
        memcpy(e->pair, e->word + at, left);
        e->pair[left] = ' ';
        memcpy(e->pair + left + 1, e->word + middle, right);
        rank = look_up(&e->t->merges, e->pair, left + 1 + right);
    }
    set_merge(e, at, rank < 0 ? NO_MERGE : (uint64_t)rank << 32 | at);
}

static void merge_parts(encoder *e) {
    memset(e->best, 0xff, 2 * (size_t)e->size * sizeof *e->best);
    for (uint32_t at = 0; at < e->size; at = e->next[at])
        rank_merge(e, at);
    while (e->best[1] != NO_MERGE) {
        uint32_t at = (uint32_t)e->best[1], absorbed = e->next[at];
        e->next[at] = e->next[absorbed];
        e->previous[e->next[at]] = at;
        set_merge(e, absorbed, NO_MERGE);
        rank_merge(e, at);
        if (at > 0) rank_merge(e, e->previous[at]);
    }
}

/* Makes each byte a part. */
static void spell(encoder *e, const char *text, size_t size) {
    e->size = 0;
    for (size_t i = 0; i < size; i++) {
        uint32_t at = e->size, letter = e->t->letters[(uint8_t)text[i]];
        if (letter >= 128) e->word[e->size++] = (char)(0xc0 | letter >> 6);
        e->word[e->size++] = (char)(letter < 128 ? letter : 0x80 | (letter & 63));
        e->next[at] = e->size;
        e->previous[e->size] = at;
    }
}

static bool encode_word(encoder *e, const char *text, size_t size) {
    spell(e, text, size);
    if (e->t->whole_words && look_up(&e->t->tokens, e->word, e->size) >= 0)
        e->next[0] = e->size;
    else
        merge_parts(e);
    for (uint32_t at = 0; at < e->size; at = e->next[at])
        if ((e->tokens[e->count++] = look_up(&e->t->tokens, e->word + at, e->next[at] - at)) < 0)
            return gen_fail("the vocabulary cannot spell '%.*s'", size < 100 ? (int)size : 100,
                            text);
    return true;
}

/* Splitting */

/* A match is a piece, and so is what lies between two. */
static bool encode_pieces(encoder *e, pcre2_code *const *patterns, const char *text, size_t size) {
    if (!*patterns) return !size || encode_word(e, text, size);
    for (size_t at = 0; at < size;) {
        int code = pcre2_match(*patterns, (PCRE2_SPTR)text, size, at, at ? PCRE2_NO_UTF_CHECK : 0,
                               e->match, NULL);
        if (code < 0 && code != PCRE2_ERROR_NOMATCH) return pcre2_failure("split the text", code);
        const PCRE2_SIZE *found = pcre2_get_ovector_pointer(e->match);
        size_t start = code < 0 ? size : found[0], end = code < 0 ? size : found[1];
        if (!encode_pieces(e, patterns + 1, text + at, start - at) ||
            !encode_pieces(e, patterns + 1, text + start, end - start))
            return false;
        at = end;
    }
    return true;
}

/* The longest special token that the text starts with, or -1. */
static int32_t special_at(const tokenizer *t, const char *text, size_t size) {
    int32_t best = -1;
    for (const int32_t *id = t->specials; *id >= 0; id++) {
        cf_string name = t->tokens.strings[*id];
        if (*name.data == *text && name.size <= size && memcmp(name.data, text, name.size) == 0 &&
            (best < 0 || name.size > t->tokens.strings[best].size))
            best = *id;
    }
    return best;
}

static bool encode_text(encoder *e, const char *text, size_t size) {
    const tokenizer *t = e->t;
    if (t->first >= 0 && special_at(t, text, size) != t->first) e->tokens[e->count++] = t->first;
    size_t start = 0;
    for (size_t at = 0; at < size;) {
        int32_t special = special_at(t, text + at, size - at);
        if (special < 0) {
            at++;
            continue;
        }
        if (!encode_pieces(e, t->patterns, text + start, at - start)) return false;
        e->tokens[e->count++] = special;
        start = at += t->tokens.strings[special].size;
    }
    return encode_pieces(e, t->patterns, text + start, size - start);
}

bool tokenizer_encode(const tokenizer *t, const char *text, int32_t **tokens, int64_t *count) {
    size_t size = strlen(text), spelled = 2 * size + 1;
    if (size > MOST_TEXT_BYTES) return gen_fail("the text has over %d bytes", MOST_TEXT_BYTES);
    encoder e = {.t = t,
                 .match = pcre2_match_data_create(1, NULL),
                 .tokens = gen_alloc(size + 1, sizeof *e.tokens),
                 .word = gen_alloc(spelled, 1),
                 .pair = gen_alloc(spelled, 1),
                 .next = gen_alloc(spelled, sizeof *e.next),
                 .previous = gen_alloc(spelled, sizeof *e.previous),
                 .best = gen_alloc(2 * spelled, sizeof *e.best)};
    bool ok = e.match && e.tokens && e.word && e.pair && e.next && e.previous && e.best
                  ? encode_text(&e, text, size)
                  : gen_fail("out of memory, for a text of %zu bytes", size);
    pcre2_match_data_free(e.match);
    free(e.word);
    free(e.pair);
    free(e.next);
    free(e.previous);
    free(e.best);
    if (!ok) free(e.tokens);
    *tokens = ok ? e.tokens : NULL;
    *count = e.count;
    return ok;
}
