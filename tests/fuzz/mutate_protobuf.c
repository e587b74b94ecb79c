/* A mutator that keeps protobuf's nested lengths right. Without it nearly every mutation that
 * changes a length dies in the reader, and no op ever meets a huge or negative number. */
#include "core/integers.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t room, unsigned seed);

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5, MOST_VARINT = 10, MOST_DEPTH = 16 };

typedef struct {
    uint8_t *bytes;
    size_t size, room;
    unsigned seed;
} input;

/* Offsets into the input: of the tag, of what follows it, of the content, and past the end. */
typedef struct {
    size_t start, after_tag, content, end;
    uint64_t tag;
    unsigned type;
} field;

static size_t below(input *in, size_t bound) { return (size_t)rand_r(&in->seed) % bound; }

static bool read_varint(const input *in, size_t *at, size_t end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        *value |= (uint64_t)(in->bytes[*at] & 0x7f) << shift;
        if (in->bytes[(*at)++] < 0x80) return true;
    }
    return false;
}

static bool read_field(const input *in, size_t at, size_t end, field *found) {
    uint64_t tag, number = 0;
    found->start = at;
    if (!read_varint(in, &at, end, &tag) || tag < 8) return false;
    found->after_tag = at;
    found->tag = tag;
    unsigned type = found->type = tag & 7;
    bool fixed = type == FIXED32 || type == FIXED64;
    if (!fixed && (type > DELIMITED || !read_varint(in, &at, end, &number))) return false;
    uint64_t length = type == FIXED32 ? 4 : type == FIXED64 ? 8 : type == DELIMITED ? number : 0;
    found->content = at;
    found->end = at + length;
    return length <= end - at;
}

/* Picks in proportion to size. False if the range is no message. */
static bool pick_field(input *in, size_t at, size_t end, field *picked) {
    if (at == end) return false;
    size_t aim = at + below(in, end - at);
    for (field next; at < end; at = next.end) {
        if (!read_field(in, at, end, &next)) return false;
        if (at <= aim) *picked = next;
    }
    return true;
}

/* `with` may lie in the input before `start`. */
static void replace(input *in, size_t start, size_t end, const uint8_t *with, size_t size) {
    if (in->size - (end - start) + size > in->room) return;
    memmove(in->bytes + start + size, in->bytes + end, in->size - end);
    memmove(in->bytes + start, with, size);
    in->size += size - (end - start);
}

static void replace_with_varint(input *in, size_t start, size_t end, uint64_t number) {
    uint8_t bytes[MOST_VARINT];
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[size++] = (uint8_t)(number | 0x80);
    bytes[size++] = (uint8_t)number;
    replace(in, start, end, bytes, size);
}

/* A small number, or one next to a power of two at which arithmetic tends to overflow. */
static uint64_t awkward_number(input *in) {
    static const int powers[] = {4, 31, 32, 55, 62, 63, 63};
    if (below(in, 2)) return below(in, 9) - 2;
    uint64_t number = (uint64_t)1 << powers[below(in, CF_COUNT(powers))];
    return (below(in, 4) ? number : -number) + below(in, 3) - 1;
}

/* Text, raw data or packed numbers. */
static void mutate_content(input *in, size_t start, size_t end) {
    if (start == end) return;
    size_t at = start + below(in, end - start), next = at;
    uint64_t old;
    if (below(in, 3) && read_varint(in, &next, end, &old))
        replace_with_varint(in, at, next, awkward_number(in));
    else
        LLVMFuzzerMutate(in->bytes + start, end - start, end - start);
}

static bool mutate_message(input *in, size_t start, size_t end, int depth) {
    field f = {0};
    if (depth > MOST_DEPTH || !pick_field(in, start, end, &f)) return false;
    size_t choice = below(in, 32), size_before = in->size;
    if (choice < 2) {
        replace(in, f.start, f.end, in->bytes, 0);
    } else if (choice == 2) {
        replace(in, f.end, f.end, in->bytes + f.start, f.end - f.start);
    } else if (f.type == VARINT) {
        replace_with_varint(in, f.after_tag, f.end, awkward_number(in));
    } else if (f.type != DELIMITED) {
        LLVMFuzzerMutate(in->bytes + f.content, f.end - f.content, f.end - f.content);
    } else {
        if (!mutate_message(in, f.content, f.end, depth + 1)) mutate_content(in, f.content, f.end);
        replace_with_varint(in, f.after_tag, f.content, f.end - f.content + in->size - size_before);
    }
    return true;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
    input in = {bytes, size, room, seed};
    if (below(&in, 8) && mutate_message(&in, 0, size, 0)) return in.size;
    return LLVMFuzzerMutate(bytes, size, room);
}

/* Picks evenly among the fields with this tag. False if there is none. */
static bool pick_tagged(input *in, size_t at, size_t end, uint64_t tag, field *picked) {
    size_t seen = 0;
    for (field next; at < end && read_field(in, at, end, &next); at = next.end)
        if (next.tag == tag && below(in, ++seen) == 0) *picked = next;
    return seen > 0;
}

/* Follows one path of tags down both messages, and copies the donor's field at its end: so an op's
 * name, an attribute or a tensor turns up in a node that never had it. */
static bool graft(input *in, field host, input *donor, field source, int depth) {
    field gift = {0}, old = {0};
    if (depth > MOST_DEPTH || !pick_field(donor, source.content, source.end, &gift)) return false;
    bool matched = pick_tagged(in, host.content, host.end, gift.tag, &old);
    size_t size_before = in->size;
    if (matched && gift.type == DELIMITED && below(in, 4) &&
        graft(in, old, donor, gift, depth + 1)) {
        replace_with_varint(in, old.after_tag, old.content,
                            old.end - old.content + in->size - size_before);
        return true;
    }
    if (!matched || below(in, 4) == 0) old.start = old.end = host.end;
    replace(in, old.start, old.end, donor->bytes + gift.start, gift.end - gift.start);
    return true;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t room, unsigned seed) {
    if (first_size > room) return 0;
    input in = {memcpy(out, first, first_size), first_size, room, seed};
    input donor = {(uint8_t *)second, second_size, second_size, ~seed};
    return graft(&in, (field){.end = first_size}, &donor, (field){.end = second_size}, 0) ? in.size
                                                                                          : 0;
}
