/* The one body of the model's steps. Its arguments spell out the calls that it makes. */
#ifndef MODEL_BODY_H
#define MODEL_BODY_H

#include <cmbuffer.h>

enum {
    MAX_ORDERS = 10,
    OPERANDS = 3,
    TEMPORARY = OPERANDS, /* As an operand, the buffer that the body has made. */
    NO_OPERAND
};

typedef enum verb {
    VERB_MIX,
    VERB_FILL,
    VERB_COPY,
    VERB_RUN_PLAN,
    VERB_PREFETCH,
    VERB_SWAP,
    VERB_SELECT,
    VERB_MAKE_TEMPORARY, /* It ends the one before. */
    VERB_RESIZE,         /* To the size that the buffer has. */
} verb;

/* It has no padding, since a step compares all bytes. */
typedef struct order {
    verb verb;
    uint32_t target, source; /* Operands. */
    cm_side side;            /* Of a mix or a prefetch. */
    cm_intent intent;        /* Of a mix, on its target. */
    uint32_t at_once;        /* A mix uses cm_acquire_all(). */
    uint32_t microseconds;
    int32_t device; /* Of a temporary. */
    size_t size;    /* Of a temporary, or of a record. */
    cm_region to, from;
    cm_plan *plan;
    cm_stream stream; /* If not NULL, it stands in for the body's. */
} order;

typedef struct body_arguments {
    cm_buffer *operands[OPERANDS];
    uint32_t count;
    uint32_t salt; /* What fills write, and mixes add. */
    order orders[MAX_ORDERS];
} body_arguments;

/* What became of the last call of the body. */
extern struct body_trace {
    size_t calls, failures; /* In this run. */
    size_t finished;        /* Orders. */
    cm_status status;
    bool has_begun; /* The next order failed after it had acquired its target. */
} body_trace;

cm_step_fn body;

#endif
