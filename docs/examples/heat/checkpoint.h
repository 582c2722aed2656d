/* A checkpoint is the whole cube as raw doubles, x fastest. Each rank writes its own rows. */
#ifndef CHECKPOINT_H
#define CHECKPOINT_H

#include "block.h"

#include <pthread.h>

struct checkpoint {
    const struct block *block;
    cm_access snapshot;
    FILE *file; /* NULL unless `writer` has been started. */
    pthread_t writer;
};

/* Opens the file of `step` in the working directory, as fopen() would. */
FILE *checkpoint_file(int step, const char *mode);

/* Saves `field` as it is now, while the caller goes on. All ranks call it together. */
void checkpoint_start(struct checkpoint *checkpoint, cm_buffer *field, int step);

/* Waits for the checkpoint under way, if there is one. */
void checkpoint_finish(struct checkpoint *checkpoint);

#endif
