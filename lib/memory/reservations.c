/* Mapped device memory: a range of addresses, to which pieces of memory are added and from which
 * they are taken. A stable buffer grows in place this way, and shared slabs are made of it. */
#include "memory/reservations.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/lock.h"
#include "base/settings.h"
#include "memory/budget.h"

#include <stdlib.h>
#include <string.h>

struct cm_reservation {
    cm_link link;
    char *start;
    size_t limit, size, granule;
    size_t *ends; /* of the pieces */
    size_t count, room;
    size_t granted; /* bytes that all peers can use */
    int device;
    bool grows; /* or else it is mapped as one piece */
};

static cm_link reservations;
static bool is_shared[CM_MAX_DEVICES][CM_MAX_DEVICES];

/* Granting a new peer access goes through all reservations, and calls the back end for each. So one
 * thread at a time may touch the two above, and any reservation's `link` and `granted`. */
static bool is_changing_grants;

static void begin_changing_grants(void)
{
    cm_lock();
    while (is_changing_grants)
        cm_await_change();
    is_changing_grants = true;
    cm_unlock();
}

static void end_changing_grants(void)
{
    cm_lock();
    is_changing_grants = false;
    cm_announce_change();
    cm_unlock();
}

cm_status cm_reservation_create(int device, size_t size, bool grows, cm_place *place,
                                cm_reservation **out)
{
    size_t granule, limit = size;
    CM_TRY(cm_backend->granule(device, &granule));
    size = cm_round_up(cm_max(cm_min(size, cm_backend->device_memory(device)), 1), granule);
    cm_status status = cm_backend->reserve(device, size, place);
    if (status == CM_ERROR_DEVICE_MEMORY)
        return cm_fail(
            status,
            "no address space is left for %zu bytes: a stable buffer reserves its "
            "max_size, or the device's size if that is 0, so give each a smaller max_size",
            size);
    CM_TRY(status);
    cm_reservation *made = cm_reallocate(NULL, sizeof *made);
    if (!made) {
        cm_backend->unreserve(device, place->address, size);
        return CM_ERROR_HOST_MEMORY;
    }
    *made = (cm_reservation){.start = place->address,
                             .limit = limit,
                             .size = size,
                             .granule = granule,
                             .device = device,
                             .grows = grows};
    begin_changing_grants();
    cm_list_append(&reservations, &made->link);
    end_changing_grants();
    *out = made;
    return CM_OK;
}

void cm_reservation_destroy(cm_reservation *reservation)
{
    begin_changing_grants();
    cm_list_remove(&reservation->link);
    end_changing_grants();
    cm_reservation_unmap(reservation, 0);
    cm_backend->unreserve(reservation->device, reservation->start, reservation->size);
    free(reservation->ends);
    free(reservation);
}

static size_t bytes_of(const cm_reservation *reservation, size_t pieces)
{
    return pieces > 0 ? reservation->ends[pieces - 1] : 0;
}

static size_t pieces_for(const cm_reservation *reservation, size_t size)
{
    size_t count = reservation->count;
    while (count > 0 && bytes_of(reservation, count - 1) >= size)
        count--;
    return count;
}

size_t cm_reservation_limit(const cm_reservation *reservation)
{
    return reservation->limit;
}

size_t cm_reservation_mapped(const cm_reservation *reservation)
{
    return bytes_of(reservation, reservation->count);
}

size_t cm_reservation_fit(const cm_reservation *reservation, size_t size)
{
    return size > cm_reservation_mapped(reservation)
               ? cm_round_up(size, reservation->granule)
               : bytes_of(reservation, pieces_for(reservation, size));
}

size_t cm_reservation_next(const cm_reservation *reservation)
{
    size_t mapped = cm_reservation_mapped(reservation), granule = reservation->granule;
    return cm_min(mapped + cm_max(mapped / 8 / granule, 1) * granule, reservation->size);
}

static cm_status map_pieces(cm_reservation *reservation, size_t end)
{
    for (size_t mapped; (mapped = cm_reservation_mapped(reservation)) < end;) {
        size_t next = reservation->grows ? cm_min(cm_reservation_next(reservation), end) : end;
        cm_lock();
        bool has_room = cm_array_reserve(&reservation->ends, &reservation->room,
                                         reservation->count + 1, sizeof *reservation->ends);
        cm_unlock();
        if (!has_room)
            return CM_ERROR_HOST_MEMORY;
        CM_TRY(cm_budget_charge(reservation->device, next - mapped));
        cm_status status =
            cm_backend->map(reservation->device, reservation->start + mapped, next - mapped);
        if (status != CM_OK) {
            cm_budget_refund(reservation->device, next - mapped);
            return status;
        }
        cm_lock();
        reservation->ends[reservation->count++] = next;
        cm_unlock();
    }
    return CM_OK;
}

static cm_status grant_up_to(cm_reservation *reservation, size_t end)
{
    int device = reservation->device;
    cm_status status = CM_OK;
    begin_changing_grants();
    size_t start = reservation->granted;
    for (int user = 0; user < cm_backend_devices && status == CM_OK; user++)
        if (user == device || is_shared[device][user])
            status = cm_backend->grant(device, reservation->start + start, end - start, user);
    if (status == CM_OK)
        reservation->granted = end;
    end_changing_grants();
    return status;
}

cm_status cm_reservation_map(cm_reservation *reservation, size_t size)
{
    size_t mapped = cm_reservation_mapped(reservation), end = cm_reservation_fit(reservation, size);
    if (end <= mapped)
        return CM_OK;
    if (end > reservation->size)
        return cm_fail(CM_ERROR_DEVICE_MEMORY, "device %d has no room for %zu bytes",
                       reservation->device, size);
    cm_status status = map_pieces(reservation, end);
    if (status == CM_OK)
        status = grant_up_to(reservation, end);
    if (status != CM_OK) {
        cm_note_subject("mapping %zu more bytes", end - mapped);
        cm_reservation_unmap(reservation, mapped);
    }
    return status;
}

void cm_reservation_unmap(cm_reservation *reservation, size_t size)
{
    size_t kept = pieces_for(reservation, size);
    begin_changing_grants();
    reservation->granted = bytes_of(reservation, kept);
    end_changing_grants();
    while (reservation->count > kept) {
        size_t end = cm_reservation_mapped(reservation);
        cm_lock();
        size_t start = bytes_of(reservation, --reservation->count);
        cm_unlock();
        cm_backend->unmap(reservation->device, reservation->start + start, end - start);
        cm_budget_refund(reservation->device, end - start);
    }
}

cm_status cm_reservations_share(int device, int user)
{
    cm_status status = CM_OK;
    begin_changing_grants();
    for (cm_link *link = cm_list_first(&reservations); link && status == CM_OK;
         link = cm_list_next(&reservations, link)) {
        const cm_reservation *reservation = CM_OWNER(link, cm_reservation, link);
        if (reservation->device == device && reservation->granted > 0)
            status = cm_backend->grant(device, reservation->start, reservation->granted, user);
    }
    is_shared[device][user] |= status == CM_OK;
    end_changing_grants();
    return status;
}

void cm_reservations_stop(void)
{
    memset(is_shared, 0, sizeof is_shared);
}
