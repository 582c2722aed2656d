/* Keeping a storage's two sides true to its one content. */
#ifndef CM_COHERENCE_VALIDITY_H
#define CM_COHERENCE_VALIDITY_H

#include "storage/current.h"

/* Brings `span` up to date on `side`: on `queue`, or at once if that is NULL. */
cm_status cm_refresh(cm_storage *storage, cm_side side, cm_span span, const cm_queue *queue);

/* Makes `span` newer on `side`. */
void cm_mark_written(cm_storage *storage, cm_side side, cm_span span);

#endif
