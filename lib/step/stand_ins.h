/* While a body is recorded, the library works on *stand-ins*: buffers and blocks with the real
 * ones' addresses, but no queued work, and all bytes current on the device. So its calls queue
 * their work as usual, and the real buffers stay as they are until the graph is launched. */
#ifndef CM_STEP_STAND_INS_H
#define CM_STEP_STAND_INS_H

#include "step/recording.h"

typedef CM_ARRAY(cm_block *) cm_blocks;

typedef struct cm_double {
    cm_block block;
    cm_block *real;         /* NULL for a side of a buffer that lasts */
    size_t role;            /* whose storage has it as a side */
    size_t last_touch;      /* see edges.h */
    size_t rounded_size;    /* of the requests that it serves, as in a free list */
    struct cm_lease *lease; /* keeps the real side from spilling until the launch */
    bool is_free;
} cm_double;

typedef struct cm_stand_ins {
    cm_recording *recording;
    cm_blocks *temporaries; /* the step's, which all its recordings share */
    const cm_queue *queue;  /* the caller's */
    size_t bytes_before_reuse;
    CM_ARRAY(cm_double *) doubles;
    bool has_wrapped_memory;
} cm_stand_ins;

static inline cm_double *cm_double_of(cm_block *block)
{
    return CM_OWNER(block, cm_double, block);
}

/* For a buffer of the cast. NULL if memory runs out, or if it lacks a side that the body needs. */
cm_buffer *cm_stand_in_for(cm_stand_ins *stand_ins, const cm_buffer *buffer, cm_deed deed);

/* Memory for a temporary or for one call. Marking the double as free gives it back. */
cm_status cm_stand_ins_take(cm_stand_ins *stand_ins, cm_block_kind kind, size_t size,
                            cm_block **out);

/* Gives pinned memory to a stand-in that got no device side, for work that will never run. */
bool cm_stand_ins_pretend(cm_stand_ins *stand_ins, const cm_buffer *buffer);

/* Lets a temporary that the body has dropped pass its memory on. */
void cm_stand_ins_retire(cm_stand_ins *stand_ins, const cm_role *role);

/* Completes the roles for a launch. Temporaries that live on get their memory from the step, and
 * the result tells whether there were any. */
bool cm_stand_ins_settle(cm_stand_ins *stand_ins);

void cm_stand_ins_return_leases(cm_stand_ins *stand_ins);
void cm_stand_ins_free(cm_stand_ins *stand_ins);

#endif
