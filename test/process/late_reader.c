/* Reads buffers after main() has returned. At each moment it prints how that went for bytes that
 * are current on the host, and for those that only the device has. */
#include <cmbuffer.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIZE = 1 << 23 /* enough for the copy threads to help */
};

typedef struct moment {
    const char *name;
    char byte;
    cm_buffer *on_host, *on_device;
} moment;

static moment after_start = {.name = "registered after the start", .byte = 'a'},
              before_start = {.name = "registered before the start", .byte = 'b'},
              destructor = {.name = "destructor", .byte = 'd'};

static const char *read_and_drop(cm_buffer *buffer, char byte)
{
    static char bytes[SIZE];
    memset(bytes, 0, SIZE);
    const cm_status status = cm_buffer_read(buffer, cm_all(), bytes, NULL);
    cm_buffer_decref(buffer);
    if (status != CM_OK)
        return cm_status_name(status);
    return bytes[0] == byte && memcmp(bytes, bytes + 1, SIZE - 1) == 0 ? "right" : "wrong";
}

static void read_at(const moment *now)
{
    printf("%s: %s", now->name, read_and_drop(now->on_host, now->byte));
    printf(", %s\n", read_and_drop(now->on_device, now->byte));
}

/* C++ registers a static object's destructor in the same list as these two. */
static void registered_after_start(void)
{
    read_at(&after_start);
}

static void registered_before_start(void)
{
    read_at(&before_start);
}

__attribute__((destructor)) static void destruct(void)
{
    read_at(&destructor);
}

/* The device's fill may still be queued at exit. */
static bool prepare(moment *later)
{
    return cm_buffer_create(SIZE, NULL, &later->on_host) == CM_OK &&
           cm_buffer_fill(later->on_host, cm_all(), &later->byte, 1, NULL) == CM_OK &&
           cm_buffer_evict(later->on_host, CM_DEVICE, NULL) == CM_OK &&
           cm_buffer_wait(later->on_host, cm_all()) == CM_OK &&
           cm_buffer_create(SIZE, NULL, &later->on_device) == CM_OK &&
           cm_buffer_fill(later->on_device, cm_all(), &later->byte, 1, NULL) == CM_OK;
}

int main(void)
{
    return atexit(registered_before_start) || cm_init() || atexit(registered_after_start) ||
           !prepare(&destructor) || !prepare(&before_start) || !prepare(&after_start);
}
