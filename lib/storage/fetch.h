/* Bringing bytes up to date on one side: copying the stale ones from the other side, and writing
 * zeros over the unwritten ones.
 *
 * Each of these orders and records its own work, so that later readers wait for it and for nothing
 * else. They work on `queue`, or at once if that is NULL. The caller has a use of the bytes, and
 * the sides exist. */
#ifndef CM_STORAGE_FETCH_H
#define CM_STORAGE_FETCH_H

#include "storage/storage.h"
#include "transfer/methods.h"

/* It leaves the states to the caller. */
cm_status cm_copy_stale(cm_storage *storage, cm_side side, cm_span span, const cm_queue *queue);

/* The same, and they become synced. Unless `span` is all, the caller has reserved that change. */
cm_status cm_fetch(cm_storage *storage, cm_side side, cm_span span, const cm_queue *queue);

/* The same for all bytes, with an event for each portion. So the next owner of a block that is
 * being spilled can start its upload long before the download has ended. */
cm_status cm_fetch_in_portions(cm_storage *storage, cm_side side, const cm_queue *queue);

/* It may write over bytes whose state is `expendable` too, and leaves the states to the caller. */
cm_status cm_zero_unwritten(cm_storage *storage, cm_side side, cm_span span, cm_states expendable,
                            const cm_queue *queue);

/* For any block. */
cm_status cm_write_zeros(cm_block *block, cm_span span, const cm_queue *queue);

/* For an operation's own work, which cm_submit() orders and records: moves along `route`, and
 * counts that for `charged`, within `bounds`. If `source` is not NULL, only its bytes in `states`
 * move. */
cm_status cm_move_counted(const cm_route *route, const cm_storage *source, cm_states states,
                          const cm_storage *charged, cm_span bounds);

#endif
