#include "core/memory.h"
#include "dump/reporter.h"

json_t *cf_put(cf_reporter *self, json_t *parent, const char *key, json_t *value) {
    /* Jansson has an allocator of its own, so this stands in for it when tests fail one. */
    if (cf_allocation_fails()) parent = NULL;
    int error = key ? json_object_set_new_nocheck(parent, key, value)
                    : json_array_append_new(parent, value);
    self->failed |= error != 0;
    return error ? NULL : value;
}

void cf_put_int(cf_reporter *self, json_t *parent, const char *key, int64_t value) {
    cf_put(self, parent, key, json_integer(value));
}

void cf_put_words(cf_reporter *self, json_t *parent, const char *key) {
    cf_writer *words = &self->words;
    cf_put(self, parent, key,
           words->failed ? NULL
                         : json_stringn_nocheck(words->size ? words->text : "", words->size));
    words->size = 0;
}

void cf_put_text(cf_reporter *self, json_t *parent, const char *key, const char *text) {
    cf_write_utf8(&self->words, text);
    cf_put_words(self, parent, key);
}

void cf_put_reason(cf_reporter *self, json_t *parent, cf_reason why, const char *role,
                   const char *other) {
    cf_put_text(self, parent, "reason", cf_reasons[why].name);
    cf_write_utf8(&self->words, cf_reasons[why].words);
    if (other) cf_write(&self->words, " (%s %s)", role, other);
    cf_put_words(self, parent, "why");
}
