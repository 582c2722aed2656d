// The library's calls, with failures as exceptions.
#pragma once

#include "handle.hpp"

#include <stdexcept>

struct NoDevice : std::runtime_error {
    using std::runtime_error::runtime_error;
};

inline void ok(cm_status status)
{
    if (status == CM_ERROR_NO_DEVICE)
        throw NoDevice(cm_last_error());
    if (status != CM_OK)
        throw std::runtime_error(cm_last_error());
}

inline Buffer make_buffer(size_t size)
{
    cm_buffer *buffer;
    ok(cm_buffer_create(size, nullptr, &buffer));
    return {buffer, cm_buffer_decref};
}

inline Buffer make_buffer(size_t size, uint32_t flags)
{
    cm_buffer_options options = {};
    options.flags = flags;
    cm_buffer *buffer;
    ok(cm_buffer_create(size, &options, &buffer));
    return {buffer, cm_buffer_decref};
}

inline cm_copy make_copy(cm_buffer *target, const cm_region &target_region, cm_buffer *source,
                         const cm_region &source_region)
{
    return {target, target_region, source, source_region, CM_COMBINE_REPLACE, CM_TYPE_BYTES, {}};
}

// In use or cached. What is dropped stays in the cache, so unless a buffer has outgrown its memory,
// this is the peak since cm_trim().
inline double held_bytes(cm_side side)
{
    bool host = side == CM_HOST;
    return static_cast<double>(
        cm_count(nullptr, host ? CM_COUNT_HOST_BYTES : CM_COUNT_DEVICE_BYTES) +
        cm_count(nullptr, host ? CM_COUNT_CACHED_HOST_BYTES : CM_COUNT_CACHED_DEVICE_BYTES));
}

// Calls `use` with the region's address, under an access.
template <class Use>
void with_access(cm_buffer *buffer, cm_side side, const cm_region &region, cm_intent intent,
                 cm_stream stream, Use use)
{
    cm_access access;
    ok(side == CM_HOST ? cm_buffer_acquire_host(buffer, region, intent, &access)
                       : cm_buffer_acquire_device(buffer, region, intent, stream, &access));
    try {
        use(static_cast<char *>(access.data));
    } catch (...) {
        cm_release(&access);
        throw;
    }
    ok(cm_release(&access));
}

// Acquires and releases the whole buffer. The address lets a check see what a side holds without
// another call, which could make up for a transfer that was left out.
inline char *touch(cm_buffer *buffer, cm_side side, cm_intent intent, cm_stream stream)
{
    char *address = nullptr;
    with_access(buffer, side, cm_region{}, intent, stream, [&](char *data) { address = data; });
    return address;
}

inline cm_side opposite(cm_side side)
{
    return side == CM_HOST ? CM_DEVICE : CM_HOST;
}

inline cm_copy_kind direction(cm_side from, cm_side to)
{
    if (from == CM_HOST)
        return CM_HOST_TO_DEVICE;
    return to == CM_HOST ? CM_DEVICE_TO_HOST : CM_DEVICE_TO_DEVICE;
}
