/* The *cast* of a run: the buffers, plans and steps that its body touches, and the facts that its
 * work may depend on. Together with the arguments, they are the key of a recording. */
#ifndef CM_STEP_CAST_H
#define CM_STEP_CAST_H

#include "base/array.h"
#include "storage/storage.h"

typedef struct cm_facts {
    size_t size, capacity;
    const char *device_address, *host_address; /* the second only if the body looks at the shadow */
    unsigned flags, exposed;
    int device;
    bool is_spilled, has_pinned_shadow;
} cm_facts;

/* The set of deeds that need a storage's memory. */
enum {
    CM_DEEDS_ON_BYTES =
        1 << CM_DEED_UPLOAD | 1 << CM_DEED_DOWNLOAD | 1 << CM_DEED_FILL | 1 << CM_DEED_COPY
};

typedef struct cm_role {
    cm_buffer *buffer; /* NULL for a plan, a step, and a temporary that a watched body dropped */
    cm_token *token;
    cm_storage *storage; /* the buffer's when the body began; NULL unless it is a root */
    cm_facts facts;
    long references; /* that the body has added */
    unsigned deeds;  /* a set, of the calls on that storage */
    bool is_temporary, uses_shadow;
    /* A recording's. */
    cm_buffer *stand_in;
    size_t successor; /* the role whose storage the buffer ends up with */
    bool swaps, swaps_sizes, counts_skips, has_no_memory;
    uint64_t traffic[CM_TRAFFIC_COUNTERS];
} cm_role;

typedef struct cm_cast {
    CM_ARRAY(cm_role) roles;
    uint32_t *places; /* a hash table of role numbers, from 1 */
    size_t place_count;
} cm_cast;

/* Pointers to roles hold until the next is added. */
cm_role *cm_cast_find(const cm_cast *cast, const cm_buffer *buffer);

/* These find or add; a view brings its root. NULL, or false, if memory runs out. */
cm_role *cm_cast_add(cm_cast *cast, cm_buffer *buffer);
cm_role *cm_cast_add_temporary(cm_cast *cast, cm_buffer *buffer);
bool cm_cast_add_token(cm_cast *cast, cm_token_slot *slot); /* of a plan or a step */

void cm_cast_swap(cm_cast *cast, const cm_buffer *one, const cm_buffer *other);

/* The storage must be locked. */
cm_facts cm_facts_of(cm_storage *storage, bool with_shadow);
void cm_role_update_shadow(cm_role *role, cm_storage *storage);
bool cm_role_fits(const cm_role *role);

/* Reads the facts again, since a first run may have made sides. */
void cm_cast_refresh(cm_cast *cast);

/* Whether the buffers that are in both were the same to both. */
bool cm_cast_agrees(const cm_cast *cast, const cm_cast *other);

bool cm_cast_is_alive(const cm_cast *cast);

/* For a cast that is alive: whether each buffer has its storage, and whether that also fits. */
bool cm_cast_is_in_place(const cm_cast *cast);
bool cm_cast_fits(const cm_cast *cast);

void cm_cast_free(cm_cast *cast);

#endif
