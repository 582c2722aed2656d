/* The calls on plain memory. */
#include "world.h"

static cm_copy_kind pick_kind(const caller_memory *target, const caller_memory *source)
{
    const cm_copy_kind kinds[2][2] = {{CM_HOST_TO_HOST, CM_HOST_TO_DEVICE},
                                      {CM_DEVICE_TO_HOST, CM_DEVICE_TO_DEVICE}};
    return one_in(2) ? CM_COPY_DEFAULT
                     : kinds[source->kind == CM_MEMORY_DEVICE][target->kind == CM_MEMORY_DEVICE];
}

/* Here cm_all() takes its size from the other region, so it cannot stand on both sides. */
static shape pick_explicit(size_t size, size_t count, bool written)
{
    const shape made = pick_shape(size, count, written, NO_DEVICE);
    return made.region.kind == CM_REGION_ALL ? range_shape(0, count) : made;
}

static void verify_query(const caller_memory *memory, int device)
{
    cm_memory_kind kind = CM_MEMORY_MANAGED;
    int found = 0;
    if (CALL(cm_pointer_query(memory->data, &kind, &found)))
        require(kind == memory->kind && found == (kind == CM_MEMORY_DEVICE ? device : -1),
                "memory of kind %d is said to be of kind %d, on device %d", (int)memory->kind,
                (int)kind, found);
}

void act_memcpy(void)
{
    const size_t size = 1 + below(world.plan.max_size);
    const size_t count = pick_count(size);
    const bool blocking = one_in(4);
    const shape to = blocking ? range_shape(0, count) : pick_explicit(size, count, true);
    const shape from = blocking ? to : pick_shape(size, count, false, NO_DEVICE);
    const int device = (int)below((size_t)world.plan.devices);
    cm_stream stream = blocking ? NULL : pick_stream(device);
    cell *values = random_cells(size);
    const cell *originals = random_cells(size);
    caller_memory target = caller_make(values, size, device, stream, true);
    const caller_memory source = caller_make(originals, size, device, stream, true);
    const cm_copy_kind kind = pick_kind(&target, &source);
    journal("memcpy%s to %s from %s, s%d", blocking ? "" : "_async", to.text, from.text,
            stream_number(stream));
    const bool done =
        blocking
            ? CALL(cm_memcpy(target.data, source.data, count, kind))
            : CALL(cm_memcpy_async(target.data, to.region, source.data, from.region, kind, stream));
    scatter(values, &to, done ? gather(originals, &from) : undefined_cells(count), NULL);
    if (done && blocking && count > 0 && target.kind == CM_MEMORY_PINNED)
        target.use.side = CM_HOST;
    caller_check_and_reuse(&source, originals);
    caller_check_and_reuse(&target, values);
    verify_query(&target, device);
}

void act_memset(void)
{
    const size_t size = 1 + below(world.plan.max_size);
    const shape where = pick_explicit(size, pick_count(size), true);
    const int device = (int)below((size_t)world.plan.devices);
    cm_stream stream = pick_stream(device);
    cell *values = random_cells(size);
    const caller_memory target = caller_make(values, size, device, stream, true);
    const int byte = (int)below(1024);
    journal("memset %s, s%d", where.text, stream_number(stream));
    cell *set = undefined_cells(where.count);
    if (CALL(cm_memset_async(target.data, where.region, byte, stream)))
        for (size_t i = 0; i < where.count; i++)
            set[i] = (cell)(byte % 256);
    scatter(values, &where, set, NULL);
    caller_check_and_reuse(&target, values);
}
