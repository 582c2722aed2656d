/* What may happen beside open accesses. A refusal is CM_ERROR_BUSY, and describes the access. */
#ifndef CM_STORAGE_CONFLICTS_H
#define CM_STORAGE_CONFLICTS_H

#include "geometry/boxes.h"
#include "storage/opens.h"

/* For a call that reads bytes wherever they are current. */
#define CM_EITHER_SIDE ((cm_side)0)

bool cm_open_overlaps(const cm_open *open, cm_side side, const cm_grid *bytes);
cm_status cm_open_refuse(const cm_open *open);

/* Whether a call may use `bytes` of `side`. */
cm_status cm_opens_allow_call(cm_storage *storage, cm_side side, const cm_grid *bytes, bool writes);

/* The same for just `boxes`, within `bytes`; NULL stands for all of them. */
cm_status cm_opens_allow_boxes(cm_storage *storage, cm_side side, const cm_grid *bytes,
                               cm_boxes *boxes, bool writes);

/* The same for an access, whose `queue` is NULL on the host. */
cm_status cm_opens_allow_access(cm_storage *storage, cm_side side, const cm_grid *bytes,
                                bool writes, const cm_queue *queue);

/* Whether stale bytes of `span` may be brought to the host, which a snapshot forbids. */
cm_status cm_opens_allow_download(cm_storage *storage, cm_span span);

bool cm_opens_any_on(cm_storage *storage, cm_side side);

/* Whether the memory of `side` may move or go. */
cm_status cm_opens_allow_move(cm_storage *storage, cm_side side);

/* Whether all bytes from `size` onward may go. */
cm_status cm_opens_allow_cut(cm_storage *storage, size_t size);

#endif
