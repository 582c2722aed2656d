#include "guide.h"

void save_without_blocking(cm_stream stream)
{
    cm_buffer *x = floats(1);
    float two = 2;
    FILE *file = tmpfile();
    EXPECT(file);

    cm_buffer_options on_host = {.name = "checkpoint", .flags = CM_BUFFER_LAZY_DEVICE};
    cm_buffer *saved;
    CHECK(cm_buffer_create(cm_buffer_size(x), &on_host, &saved));
    CHECK(cm_buffer_copy(saved, cm_all(), x, cm_all(), stream));  /* Only queues the download. */
    CHECK(cm_buffer_fill(x, cm_all(), &two, sizeof two, stream)); /* The run goes on. */

    cm_access open;
    CHECK(cm_buffer_acquire_host(saved, cm_all(), CM_READ, &open)); /* Waits for the copy alone. */
    EXPECT(fwrite(open.data, 1, open.size, file) == open.size);
    CHECK(cm_release(&open));

    float last;
    EXPECT(fseek(file, -(long)sizeof last, SEEK_END) == 0);
    EXPECT(fread(&last, sizeof last, 1, file) == 1 && fclose(file) == 0);
    EXPECT(last == 1 && element(x, N - 1) == 2);
    EXPECT(!cm_buffer_has_side(saved, CM_DEVICE) && !cm_buffer_has_side(x, CM_HOST));
    cm_buffer_decref(saved);
    cm_buffer_decref(x);
}

static bool was_raised(cm_buffer *flag, cm_buffer *seen, cm_stream stream)
{
    bool has_arrived;
    CHECK(cm_buffer_test(seen, cm_all(), &has_arrived));
    if (!has_arrived)
        return false;
    cm_access open;
    CHECK(cm_buffer_acquire_host(seen, cm_all(), CM_READ, &open));
    int value = *(const int *)open.data;
    CHECK(cm_release(&open));
    CHECK(cm_buffer_copy(seen, cm_all(), flag, cm_all(), stream)); /* For a later call. */
    return value != 0;
}

void poll_a_flag(cm_stream stream)
{
    int zero = 0;
    cm_buffer_options on_host = {.name = "seen", .flags = CM_BUFFER_LAZY_DEVICE};
    cm_buffer *flag, *seen;
    CHECK(cm_buffer_create(sizeof zero, NULL, &flag));
    CHECK(cm_buffer_create(sizeof zero, &on_host, &seen));
    CHECK(cm_buffer_fill(flag, cm_all(), &zero, sizeof zero, stream));
    CHECK(cm_buffer_fill(seen, cm_all(), &zero, sizeof zero, stream));

    for (int i = 0; i < 10; i++)
        EXPECT(!was_raised(flag, seen, stream));
    cm_access open;
    CHECK(cm_buffer_acquire_device(flag, cm_all(), CM_READ_WRITE, stream, &open));
    raise_flag(stream, 1, (int *)open.data);
    CHECK(cm_release(&open));
    while (!was_raised(flag, seen, stream))
        continue;

    EXPECT(!cm_buffer_has_side(seen, CM_DEVICE) && cm_count(flag, CM_COUNT_UPLOADS) == 0);
    cm_buffer_decref(flag);
    cm_buffer_decref(seen);
}

void poll_a_running_kernel(cm_stream stream)
{
    /* The simulated device then runs the kernel on this thread, which suits a race detector. */
    CHECK(cm_stream_synchronize(stream));

    cm_buffer_options shared = {.name = "flag", .flags = CM_BUFFER_SINGLE_COPY};
    cm_buffer *flag;
    void *host, *device;
    CHECK(cm_buffer_create(sizeof(int), &shared, &flag));
    CHECK(cm_buffer_pointer(flag, CM_HOST, &host));
    CHECK(cm_buffer_pointer(flag, CM_DEVICE, &device));
    volatile int *raised = (volatile int *)host;
    *raised = 0;
    raise_flag(stream, 1, (int *)device);
    CHECK(cm_buffer_mark_modified(flag, cm_all(), CM_DEVICE, stream));
    for (bool has_ended = false; !*raised && !has_ended;)
        CHECK(cm_buffer_test(flag, cm_all(), &has_ended));

    EXPECT(*raised == 1);
    cm_buffer_decref(flag);
}
