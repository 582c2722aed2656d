#include "guide.h"

static void *allocate(size_t size, int device, void *bytes_in_use)
{
    (void)device;
    __atomic_fetch_add((size_t *)bytes_in_use, size, __ATOMIC_RELAXED);
    return aligned_alloc(256, (size + 255) / 256 * 256);
}

static void deallocate(void *memory, size_t size, int device, void *bytes_in_use)
{
    (void)device;
    __atomic_fetch_sub((size_t *)bytes_in_use, size, __ATOMIC_RELAXED);
    free(memory);
}

void use_an_allocator(void)
{
    static size_t bytes_in_use;
    cm_allocator mine = {.allocate = allocate, .deallocate = deallocate, .user = &bytes_in_use};
    CHECK(cm_set_allocator(CM_HOST, &mine));

    cm_buffer *x = floats(1);
    CHECK(cm_buffer_prefetch(x, cm_all(), CM_HOST, NULL));
    EXPECT(bytes_in_use >= N * sizeof(float));
    cm_buffer_decref(x);
    CHECK(cm_shutdown());
    EXPECT(bytes_in_use == 0);
    CHECK(cm_set_allocator(CM_HOST, NULL));
}

void use_two_devices(void)
{
    CHECK(cm_configure("backend", "sim"));
    CHECK(cm_configure("sim_devices", "2"));
    cm_buffer *x = floats(1);

    cm_buffer *remote;
    cm_buffer_options on_second = {.flags = CM_BUFFER_ON_DEVICE, .device = 1};
    CHECK(cm_buffer_create(cm_buffer_size(x), &on_second, &remote));
    CHECK(cm_buffer_copy(remote, cm_all(), x, cm_all(), NULL));

    EXPECT(cm_buffer_device(remote) == 1 && element(remote, N - 1) == 1);
    cm_buffer_decref(x);
    cm_buffer_decref(remote);
    CHECK(cm_shutdown());
}

static void double_all(void *data)
{
    for (int i = 0; i < N; i++)
        ((float *)data)[i] *= 2;
}

void test_without_a_gpu(void)
{
    CHECK(cm_configure("backend", "sim"));
    CHECK(cm_configure("sim_seed", "42"));
    cm_buffer *x = floats(1);
    cm_access open;
    CHECK(cm_buffer_acquire_device(x, cm_all(), CM_READ_WRITE, NULL, &open));
    CHECK(cm_sim_launch(NULL, double_all, open.data)); /* In place of a kernel launch. */
    CHECK(cm_release(&open));
    EXPECT(element(x, 0) == 2);

    cm_sim_fail(1, true); /* All that can fail does, from here. */
    EXPECT(cm_buffer_resize(x, 1 << 20, NULL) != CM_OK);
    cm_sim_fail(0, false);

    EXPECT(cm_buffer_size(x) == N * sizeof(float) && element(x, 0) == 2);
    cm_buffer_decref(x);
    CHECK(cm_shutdown());
}
