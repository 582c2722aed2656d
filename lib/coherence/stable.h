/* The device side of a stable storage never moves: its block grows and shrinks in place. The caller
 * has claimed the storage as a whole, unless no other thread knows it. */
#ifndef CM_COHERENCE_STABLE_H
#define CM_COHERENCE_STABLE_H

#include "coherence/waiter.h"

/* Gives a new storage its device side. A `max_size` of 0 is the device's memory. */
cm_status cm_stable_provide(cm_storage *storage, size_t max_size);

size_t cm_stable_max_size(const cm_storage *storage);
cm_status cm_stable_allow(const cm_storage *storage, size_t capacity);

/* The largest capacity that growing to `size` should aim at. It may be less than `size`. */
size_t cm_stable_headroom(const cm_storage *storage, size_t size);

/* Maps what `capacity` needs. After a failure, some of that may be mapped. */
cm_status cm_stable_map(cm_storage *storage, size_t capacity);

/* Takes back what was mapped beyond `bytes` for a change that has failed. */
void cm_stable_take_back(cm_storage *storage, size_t bytes);

/* Whether there is memory beyond the size that no caller's graph may touch. */
bool cm_stable_has_tail(const cm_storage *storage);

/* Unmapping does not wait by itself, so the first must come before the second. */
cm_status cm_stable_await_tail(cm_storage *storage, cm_waiter *waiter);
void cm_stable_unmap_tail(cm_storage *storage);

#endif
