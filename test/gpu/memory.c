/* The real device's memory: running out of it, and sharing it with CUDA and other processes. */
#include <cuda_checks.h>
#include <suite.h>

static size_t free_memory(void)
{
    size_t available = 0;
    size_t total = 0;
    assert_cuda(cudaMemGetInfo(&available, &total));
    return available;
}

BARE_TEST(a_failed_allocation_leaves_no_error_for_the_caller)
{
    cm_buffer *kept = new_words(400, 1, CM_HOST);
    cm_buffer *buffer = NULL;
    cudaGetLastError();
    assert_status(CM_ERROR_DEVICE_MEMORY, cm_buffer_create(1024 * GIB, NULL, &buffer));
    assert_int_equal(cm_last_cuda_error(), cudaErrorMemoryAllocation);
    device_add(kept, cm_all(), 1, NULL);
    assert_cuda(cudaGetLastError());
    assert_words(kept, cm_all(), 2);
}

BARE_TEST(a_full_device_recovers)
{
    restart_with("device_cache", "1024GiB");
    uint8_t *bytes = new_noise(MIB);
    cm_buffer *kept = new_placed(bytes, MIB, ON_DEVICE);
    const size_t piece = free_memory() / 8;
    cm_buffer *pieces[16];
    size_t count = 0;
    cm_status status = CM_OK;
    while (count < COUNT_OF(pieces) && !(status = cm_buffer_create(piece, NULL, &pieces[count])))
        own_buffer(pieces[count++]);
    assert_status(CM_ERROR_DEVICE_MEMORY, status);
    assert_status(CM_ERROR_DEVICE_MEMORY, cm_buffer_reserve(kept, 2 * piece, NULL));
    assert_int_equal(cm_buffer_capacity(kept), MIB);

    /* These go to the cache, which must give way. */
    while (count > 0)
        drop(pieces[--count]);
    assert_ok(cm_buffer_reserve(kept, 2 * piece, NULL));
    assert_true(cm_buffer_capacity(kept) >= 2 * piece);
    assert_ok(cm_buffer_wait(kept, cm_all()));
    assert_bytes_at(address_of(kept, CM_DEVICE), bytes, MIB);
}

BARE_TEST(growth_takes_less_than_double_when_memory_is_short)
{
    assert_ok(cm_trim());
    const size_t size = free_memory() / 100 * 36;
    cm_buffer *buffer = new_buffer(size);
    uint32_t word = 5;
    assert_ok(cm_buffer_write(buffer, cm_range(size - 4, 4), &word, NULL));
    assert_ok(cm_buffer_resize(buffer, size / 4 * 5, NULL));
    word = 0;
    assert_ok(cm_buffer_read(buffer, cm_range(size - 4, 4), &word, NULL));
    assert_int_equal(word, 5);
}

SUITE_TEST(cuda_can_copy_a_whole_shadow)
{
    const size_t sizes[] = {400, 70 * MIB};
    foreach (size, sizes) {
        cm_buffer *buffer = new_words(*size, 3, CM_HOST);
        uint8_t *device = new_memory(CM_MEMORY_DEVICE, *size);
        assert_cuda(cudaMemcpy(device, address_of(buffer, CM_HOST), *size, cudaMemcpyDefault));
        assert_words_at(device, *size, 3);
    }
}

BARE_TEST(a_second_process_opens_a_buffer_through_ipc)
{
    cm_buffer *buffer = new_words(4 * MIB, 12345, CM_DEVICE);
    cudaIpcMemHandle_t handle;
    assert_cuda(cudaIpcGetMemHandle(&handle, pointer_of(buffer, CM_DEVICE)));
    char command[sizeof IPC_READER_PATH + 2 * sizeof handle + 32];
    int length = sprintf(command, "'%s' %zu ", IPC_READER_PATH, 4 * MIB);
    for (size_t i = 0; i < sizeof handle; i++)
        length += sprintf(command + length, "%02x", (unsigned char)handle.reserved[i]);
    assert_prints(command, "12345 12345\n");
}
