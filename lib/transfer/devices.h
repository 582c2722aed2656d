/* The library's own streams, and what each device can reach. */
#ifndef CM_TRANSFER_DEVICES_H
#define CM_TRANSFER_DEVICES_H

#include "backend/backend.h"

/* Makes the first service stream. That takes device memory, and a full device must not stand
 * between a buffer and the host. */
cm_status cm_device_prepare(int device);

/* A stream for work that the calling thread will wait for. */
cm_status cm_service_queue(int device, cm_queue *out);

/* One for each direction, so that both run at once. */
cm_status cm_spill_queue(int device, cm_side to, cm_queue *out);

/* Whether kernels on `device` can use `place`. The first such question enables peer access. */
bool cm_device_reaches(int device, const cm_place *place);
bool cm_devices_are_peers(int device, int peer);

/* A kernel must run on a stream of its own device. If `queue` is another device's, `detour` gets a
 * stream that follows it, and cm_detour_end() makes it follow in turn. That passes `status` on. */
cm_status cm_detour_begin(const cm_queue *queue, int device, cm_queue *detour);
cm_status cm_detour_end(const cm_queue *queue, const cm_queue *detour, cm_status status);

void cm_devices_stop(void);

#endif
