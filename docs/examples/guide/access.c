#include "guide.h"

void run_kernels(cm_stream stream)
{
    cm_buffer *x = floats(1), *y = floats(2);

    cm_request uses[] = {{x, CM_READ, cm_all()}, {y, CM_READ_WRITE, cm_all()}};
    cm_access open[2];
    CHECK(cm_acquire_all(uses, 2, stream, open));
    launch_axpy(stream, 3, (const float *)open[0].data, (float *)open[1].data);
    CHECK(cm_release_all(open, 2));

    EXPECT(element(y, N - 1) == 5);
    cm_buffer_decref(x);
    cm_buffer_decref(y);
}

void use_on_the_host(cm_stream stream)
{
    cm_buffer *x = floats(1);

    cm_region head = cm_range(0, 16 * sizeof(float));
    CHECK(cm_buffer_prefetch(x, head, CM_HOST, stream)); /* Optional: start the download early. */
    cm_access open;
    CHECK(cm_buffer_acquire_host(x, head, CM_READ_WRITE, &open));
    float *values = (float *)open.data;
    values[3] += 10;
    CHECK(cm_release(&open));

    EXPECT(cm_count(x, CM_COUNT_DOWNLOAD_BYTES) == 16 * sizeof(float));
    EXPECT(element(x, 3) == 11);
    cm_buffer_decref(x);
}

void grow(cm_stream stream)
{
    cm_buffer *x = floats(1);

    float more[] = {7, 8, 9};
    size_t end = cm_buffer_size(x);
    CHECK(cm_buffer_resize(x, end + sizeof more, stream));
    CHECK(cm_buffer_write(x, cm_range(end, sizeof more), more, stream));

    EXPECT(element(x, N - 1) == 1 && element(x, N + 2) == 9);
    cm_buffer_decref(x);
}

void grow_in_place(cm_stream stream)
{
    float one = 1;

    cm_buffer *x;
    CHECK(cm_buffer_create_stable(N * sizeof(float), 0, NULL, &x)); /* 0: up to the whole device. */
    CHECK(cm_buffer_fill(x, cm_all(), &one, sizeof one, stream));
    cm_access open;
    CHECK(cm_buffer_acquire_device(x, cm_all(), CM_READ_WRITE, stream, &open));
    CHECK(cm_buffer_resize(x, 4096 * sizeof(float) * N, stream));
    launch_axpy(stream, 2, (float *)open.data, (float *)open.data); /* The pointer still holds. */
    CHECK(cm_release(&open));

    EXPECT(element(x, N - 1) == 3 && cm_count(x, CM_COUNT_DEVICE_COPY_BYTES) == 0);
    cm_buffer_decref(x);
}

void take_a_snapshot(cm_stream stream)
{
    cm_buffer *x = floats(1);
    float two = 2;

    cm_access snapshot;
    CHECK(cm_buffer_acquire_host(x, cm_all(), CM_SNAPSHOT, &snapshot));
    CHECK(cm_buffer_fill(x, cm_all(), &two, sizeof two, stream)); /* The device goes on. */
    CHECK(cm_stream_synchronize(stream));
    EXPECT(((const float *)snapshot.data)[0] == 1);
    CHECK(cm_release(&snapshot)); /* From any thread. */

    EXPECT(element(x, 0) == 2);
    cm_buffer_decref(x);
}
