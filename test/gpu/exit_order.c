/* An exit handler has the device only if it was registered after CUDA started. */
#include "expect.h"

#include <cuda_runtime_api.h>
#include <string.h>

enum {
    SIZE = 4000
};

static cm_buffer *acquired, *copied, *downloaded, *lost;
static bool late_handler_ran;

static cm_buffer *new_device_bytes(int value)
{
    cm_buffer *buffer = NULL;
    cm_access access;
    expect(cm_buffer_create(SIZE, NULL, &buffer) == CM_OK);
    expect(cm_buffer_acquire_device(buffer, cm_all(), CM_OVERWRITE, NULL, &access) == CM_OK);
    expect(cudaMemsetAsync(access.data, value, SIZE, NULL) == cudaSuccess);
    expect(cm_release(&access) == CM_OK);
    return buffer;
}

static void expect_bytes(const char *bytes, int value)
{
    for (int i = 0; i < SIZE; i++)
        expect(bytes[i] == value);
}

static void expect_acquire_gives(cm_buffer *buffer, int value)
{
    cm_access access;
    expect(cm_buffer_acquire_host(buffer, cm_all(), CM_READ, &access) == CM_OK);
    expect_bytes(access.data, value);
    expect(cm_release(&access) == CM_OK);
}

static void expect_read_gives(cm_buffer *buffer, int value)
{
    char bytes[SIZE] = {0};
    expect(cm_buffer_read(buffer, cm_all(), bytes, NULL) == CM_OK);
    expect_bytes(bytes, value);
}

static void expect_advice(cm_status status)
{
    expect(status == CM_ERROR_DEVICE);
    expect(strstr(cm_last_error(), "call cm_init() before registering"));
    expect(cm_last_cuda_error() == cudaErrorCudartUnloading);
}

static void registered_after_start(void)
{
    expect_acquire_gives(acquired, 1);
    expect_read_gives(copied, 2);
    cm_buffer_decref(acquired);
    cm_buffer_decref(copied);
    late_handler_ran = true;
}

static void registered_before_start(void)
{
    expect(late_handler_ran);
    cm_access access;
    char bytes[SIZE];
    expect_advice(cm_buffer_acquire_host(lost, cm_all(), CM_READ, &access));
    expect_advice(cm_buffer_read(lost, cm_all(), bytes, NULL));
    expect_acquire_gives(downloaded, 3);
    expect_read_gives(downloaded, 3);
    cm_buffer_decref(downloaded);
    cm_buffer_decref(lost);
    expect(cm_shutdown() == CM_OK);
    _Exit(EXIT_SUCCESS);
}

int main(void)
{
    expect(atexit(registered_before_start) == 0);
    start_or_skip();
    expect(atexit(registered_after_start) == 0);

    acquired = new_device_bytes(1);
    copied = new_device_bytes(2);
    downloaded = new_device_bytes(3);
    expect_acquire_gives(downloaded, 3);
    lost = new_device_bytes(4);
    return EXIT_FAILURE; /* the last handler has the say */
}
