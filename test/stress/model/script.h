/* What a step's body is told to do, as the model keeps it from run to run. */
#ifndef MODEL_SCRIPT_H
#define MODEL_SCRIPT_H

#include "body.h"
#include "world.h"

typedef struct line {
    order order;    /* Its regions, plan and stream are set for each run. */
    shape to, from; /* From shape_keep(). */
    size_t plan;    /* Which of the world's. */
    bool on_other_stream;
} line;

typedef struct script {
    size_t slots[OPERANDS]; /* Its operands are whatever these hold at the time. */
    size_t count;
    line lines[MAX_ORDERS];
} script;

/* The operands at some line of a script. Their swaps are made in the model, and can be undone. */
typedef struct cast {
    handle *operands[NO_OPERAND + 1];
    handle *swapped[MAX_ORDERS][2];
    size_t swaps;
} cast;

cast cast_of(const script *text);
void cast_follow(cast *players, const order *done);
void cast_unswap(cast *players);

void script_pick(script *text);
void script_clear(script *text);

#endif
