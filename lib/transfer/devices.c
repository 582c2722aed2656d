/* The library's own streams on each device, and peer access between devices. */
#include "transfer/devices.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/settings.h"
#include "memory/reservations.h"
#include "queue/event.h"

/* Threads spread over these, so that their copies do not queue behind each other. Detours and
 * spills wait for callers' kernels, and so keep to streams of their own. */
enum {
    SERVICE_LANES = 8,
    DETOUR_LANE = SERVICE_LANES,
    OUTWARD_LANE,
    INWARD_LANE,
    LANES
};
enum {
    UNKNOWN,
    REACHABLE,
    UNREACHABLE
};

static struct lane {
    atomic_bool made;
    cm_queue queue;
} lanes[CM_MAX_DEVICES][LANES];
static atomic_char peers[CM_MAX_DEVICES][CM_MAX_DEVICES];

static cm_status make_lane(int device, struct lane *lane)
{
    cm_stream stream;
    cm_queue queue;
    CM_TRY(cm_backend->create_stream(device, false, &stream));
    cm_status status = cm_backend->identify(stream, device, &queue);

    cm_lock();
    bool is_kept = status == CM_OK && !lane->made; /* or another thread has been quicker */
    if (is_kept) {
        lane->queue = queue;
        lane->made = true;
    }
    cm_unlock();
    if (!is_kept)
        cm_backend->destroy_stream(stream);
    return status;
}

static cm_status get_lane(int device, struct lane *lane, cm_queue *out)
{
    CM_TRY(lane->made ? CM_OK : make_lane(device, lane));
    *out = lane->queue;
    return CM_OK;
}

cm_status cm_service_queue(int device, cm_queue *out)
{
    static atomic_uint threads;
    static _Thread_local unsigned thread;
    if (thread == 0)
        thread = ++threads;
    if (get_lane(device, &lanes[device][(thread - 1) % SERVICE_LANES], out) == CM_OK)
        return CM_OK;
    return get_lane(device, &lanes[device][0], out);
}

cm_status cm_spill_queue(int device, cm_side to, cm_queue *out)
{
    return get_lane(device, &lanes[device][to == CM_HOST ? OUTWARD_LANE : INWARD_LANE], out);
}

cm_status cm_device_prepare(int device)
{
    cm_queue unused;
    return get_lane(device, &lanes[device][0], &unused);
}

bool cm_devices_are_peers(int device, int peer)
{
    atomic_char *known = &peers[device][peer];
    if (*known == UNKNOWN)
        *known =
            cm_backend->enable_peer(device, peer) && cm_reservations_share(peer, device) == CM_OK
                ? REACHABLE
                : UNREACHABLE;
    return *known == REACHABLE;
}

bool cm_device_reaches(int device, const cm_place *place)
{
    if (cm_place_is_host(place) || place->device == device)
        return place->mapped;
    return !place->unshared && cm_devices_are_peers(device, place->device);
}

cm_status cm_detour_begin(const cm_queue *queue, int device, cm_queue *detour)
{
    *detour = *queue;
    if (device == queue->device)
        return CM_OK;
    if (get_lane(device, &lanes[device][DETOUR_LANE], detour) != CM_OK)
        return CM_ERROR_DEVICE; /* the move may be half done */
    return cm_queue_follow(detour, queue);
}

cm_status cm_detour_end(const cm_queue *queue, const cm_queue *detour, cm_status status)
{
    return detour->device == queue->device
               ? status
               : cm_first_failure(status, cm_queue_follow(queue, detour));
}

void cm_devices_stop(void)
{
    for (int device = 0; device < cm_backend_devices; device++) {
        for (int i = 0; i < LANES; i++)
            if (atomic_exchange(&lanes[device][i].made, false))
                cm_backend->destroy_stream(lanes[device][i].queue.stream);
        for (int peer = 0; peer < cm_backend_devices; peer++)
            peers[device][peer] = UNKNOWN;
    }
    cm_reservations_stop();
}
