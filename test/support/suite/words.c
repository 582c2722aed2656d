#include "suite.h"

void set_words(void *words, size_t size, uint32_t value)
{
    for (size_t i = 0; i < size / sizeof value; i++)
        ((uint32_t *)words)[i] = value;
}

void host_set(cm_buffer *buffer, cm_region range, uint32_t value)
{
    cm_access *access = open_host(buffer, range, CM_OVERWRITE);
    set_words(access->data, access->size, value);
    drop(access);
}

void device_set(cm_buffer *buffer, cm_region range, uint32_t value, cm_stream stream)
{
    cm_access *access = open_device(buffer, range, CM_OVERWRITE, stream);
    kernel_set(busy(stream), access->data, access->size / sizeof value, value);
    drop(access);
}

void device_add(cm_buffer *buffer, cm_region range, uint32_t value, cm_stream stream)
{
    cm_access *access = open_device(buffer, range, CM_READ_WRITE, stream);
    kernel_add(busy(stream), access->data, access->size / sizeof value, value);
    drop(access);
}

cm_buffer *seen_by_kernel(cm_buffer *buffer, cm_stream stream)
{
    cm_buffer *seen = new_buffer_on(cm_buffer_device(buffer), cm_buffer_size(buffer));
    cm_access *target = open_device(seen, cm_all(), CM_OVERWRITE, stream);
    cm_access *source = open_device(buffer, cm_all(), CM_READ, stream);
    kernel_copy(busy(stream), target->data, source->data, source->size);
    drop(source);
    drop(target);
    return seen;
}

cm_buffer *new_words(size_t size, uint32_t value, cm_side side)
{
    cm_buffer *buffer = new_buffer(size);
    if (side == CM_HOST)
        host_set(buffer, cm_all(), value);
    else
        assert_ok(cm_buffer_fill(buffer, cm_all(), &value, sizeof value, NULL));
    assert_ok(cm_buffer_wait(buffer, cm_all()));
    return buffer;
}

void check_words(cm_buffer *buffer, cm_region range, uint32_t value, const char *file, int line)
{
    cm_access *access = new_accesses(1);
    check_status(CM_OK, cm_buffer_acquire_host(buffer, range, CM_READ, access),
                 "the host's acquire", file, line);
    check_words_at(access->data, access->size, value, file, line);
    drop(access);
}

void check_words_at(const void *memory, size_t size, uint32_t value, const char *file, int line)
{
    uint8_t *expected = new_memory(CM_MEMORY_PAGEABLE, size);
    set_words(expected, size, value);
    check_bytes_at(memory, expected, size, file, line);
    drop(expected);
}
