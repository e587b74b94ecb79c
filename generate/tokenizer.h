/* Byte-level BPE, with the vocabulary of a GGUF file. */
#ifndef GENERATE_TOKENIZER_H
#define GENERATE_TOKENIZER_H

#include "castfuse/weights.h"

typedef struct tokenizer tokenizer;

/* The file must stay open for as long as it lasts. */
tokenizer *tokenizer_new(const cf_weights *file);
void tokenizer_free(tokenizer *t);

/* Takes UTF-8, in which the name of a special token, such as <|im_start|>, stands for that token.
 * Starts with the first token of a sequence if the file asks for that. The caller frees `tokens`.
 */
bool tokenizer_encode(const tokenizer *t, const char *text, int32_t **tokens, int64_t *count);

/* The bytes that a token stands for, which may be part of a character. None for a control token. */
cf_string tokenizer_bytes(const tokenizer *t, int32_t token);

#endif
