/* Who is recording ops on this thread. It decides which of them have headroom. A function that a
 * model makes is a plan of a session, and shares its constants with the others. */
#ifndef CF_CORE_AUTHOR_H
#define CF_CORE_AUTHOR_H

typedef enum {
    CF_BY_PROGRAM,    /* A cf_cast is one that was asked for. */
    CF_BY_MODEL,      /* An importer, whose casts are the roundings inside its op. */
    CF_BY_MODEL_CAST, /* A model's own Cast. */
    CF_BY_EXACT       /* Nothing has headroom, whatever the device says. */
} cf_author;

cf_author cf_current_author(void);

/* Returns the one before, which the caller puts back. */
cf_author cf_author_swap(cf_author author);

#endif
