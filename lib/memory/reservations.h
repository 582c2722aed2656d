/* A range of device addresses, and the *pieces* of memory that are mapped to them from the start
 * on. One thread at a time changes a reservation. Others may ask for its sizes, with the lock held.
 */
#ifndef CM_MEMORY_RESERVATIONS_H
#define CM_MEMORY_RESERVATIONS_H

#include "backend/backend.h"

typedef struct cm_reservation cm_reservation;

/* Addresses for `size` bytes, or for as many as the device has, with nothing mapped. A piece can
 * only be unmapped as a whole. So if the reservation `grows` and shrinks, none is larger than an
 * eighth of those before it, or than one granule. */
cm_status cm_reservation_create(int device, size_t size, bool grows, cm_place *place,
                                cm_reservation **out);
void cm_reservation_destroy(cm_reservation *reservation);

size_t cm_reservation_limit(const cm_reservation *reservation); /* the size that was asked for */
size_t cm_reservation_mapped(const cm_reservation *reservation);

/* What would be mapped after a call of the two below with `size`. */
size_t cm_reservation_fit(const cm_reservation *reservation, size_t size);

/* What would be mapped with one more piece of the largest size. */
size_t cm_reservation_next(const cm_reservation *reservation);

/* Maps at least `size` bytes, or changes nothing. */
cm_status cm_reservation_map(cm_reservation *reservation, size_t size);

/* Unmaps the pieces that the first `size` bytes do not need. No work may touch them. */
void cm_reservation_unmap(cm_reservation *reservation, size_t size);

/* Peer access does not cover mapped memory. This grants `user` all of it on `device`, from now on.
 */
cm_status cm_reservations_share(int device, int user);
void cm_reservations_stop(void);

#endif
