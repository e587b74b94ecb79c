#include "onnx/names.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct cf_name_entry {
    cf_bytes name;
    uint64_t hash;
    void *value;
} name_entry;

/* Seeded by where the library is loaded, so that a file cannot choose names that collide. */
static uint64_t hash_of(cf_bytes name) {
    static const char anchor;
    return name.size ? XXH3_64bits_withSeed(name.at, name.size, (uintptr_t)&anchor) : 0;
}

static name_entry *place_of(const cf_names *names, cf_bytes name, uint64_t hash) {
    for (size_t i = hash;; i++) {
        name_entry *place = &names->entries[i & (names->capacity - 1)];
        if (!place->value || (place->hash == hash && cf_bytes_equal(place->name, name)))
            return place;
    }
}

static void grow(cf_names *names, cf_arena *arena) {
    cf_names old = *names;
    size_t capacity = old.capacity ? 4 * old.capacity : 16;
    *names = (cf_names){CF_NEW(arena, name_entry, capacity), old.count, capacity};
    for (name_entry *e = old.entries; old.capacity && e < old.entries + old.capacity; e++)
        if (e->value) *place_of(names, e->name, e->hash) = *e;
}

void *cf_names_find(const cf_names *names, cf_bytes name) {
    return names->count ? place_of(names, name, hash_of(name))->value : NULL;
}

void cf_names_add(cf_names *names, cf_arena *arena, cf_bytes name, void *value) {
    if (4 * names->count >= 3 * names->capacity) grow(names, arena);
    uint64_t hash = hash_of(name);
    *place_of(names, name, hash) = (name_entry){name, hash, value};
    names->count++;
}
