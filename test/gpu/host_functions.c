/* A release that ends a buffer within a stream's host function, where CUDA refuses all calls. */
#include "bare_release.h"

#include <cuda_checks.h>
#include <suite.h>

#define SIZE (4 * MIB)

static bool is_registered(const void *memory)
{
    struct cudaPointerAttributes attributes;
    assert_cuda(cudaPointerGetAttributes(&attributes, memory));
    return attributes.type != cudaMemoryTypeUnregistered;
}

/* Gives the address that the shadow had. */
static const void *end_in_host_function(cm_buffer *buffer)
{
    static late_release release;
    release.status = CM_ERROR_BUSY;
    cm_stream stream = new_stream();
    device_set(buffer, cm_all(), 5, stream);
    assert_ok(cm_buffer_acquire_host(buffer, cm_all(), CM_READ, &release.access));
    const void *shadow = release.access.data;
    assert_true(is_registered(shadow));
    drop(buffer);
    assert_cuda(cudaLaunchHostFunc(busy(stream), release_in_host_function, &release));
    assert_cuda(cudaStreamSynchronize(stream));
    assert_ok(release.status);
    return shadow;
}

SUITE_TEST(wrapped_memory_is_unpinned_by_the_time_a_host_function_has_ended_its_buffer)
{
    uint8_t *memory = new_memory(CM_MEMORY_PAGEABLE, SIZE);
    end_in_host_function(new_wrap(CM_HOST, memory, SIZE, CM_BUFFER_PIN_WRAPPED));
    assert_false(is_registered(memory));
    assert_words_at(memory, SIZE, 5);
    assert_ok(cm_trim());
}

SUITE_TEST(the_librarys_own_shadow_is_freed_by_a_later_call)
{
    restart_with("host_cache", "0", "device_cache", "0");
    const void *shadow = end_in_host_function(new_buffer(SIZE));
    assert_ok(cm_trim());
    assert_false(is_registered(shadow));
}
