/* The static library shares the program's CUDA runtime, but not its pending error. */
#include "expect.h"

#include <cuda_runtime_api.h>

enum {
    HALF = 1 << 16
};

static void meet_failures(void)
{
    /* CUDA refuses to register memory of which a part is registered already. */
    char *memory = aligned_alloc(HALF, 2 * HALF);
    expect(memory && cudaHostRegister(memory, HALF, cudaHostRegisterDefault) == cudaSuccess);
    uint64_t failures = cm_count(NULL, CM_COUNT_PIN_FAILURES);
    cm_buffer *buffer = NULL;
    expect(cm_buffer_wrap(CM_HOST, memory, 2 * HALF, NULL, NULL,
                          &(cm_buffer_options){.flags = CM_BUFFER_PIN_WRAPPED}, &buffer) == CM_OK);
    expect(cm_count(NULL, CM_COUNT_PIN_FAILURES) == failures + 1);
    cm_buffer_decref(buffer);
    expect(cudaHostUnregister(memory) == cudaSuccess);
    free(memory);

    expect(cm_buffer_create((size_t)1 << 40, NULL, &buffer) == CM_ERROR_DEVICE_MEMORY);
    expect(cm_last_cuda_error() == cudaErrorMemoryAllocation);
    expect(cm_shutdown() == CM_OK);
}

int main(void)
{
    start_or_skip();
    meet_failures();
    expect(cudaGetLastError() == cudaSuccess);

    expect(cudaSetDevice(-1) == cudaErrorInvalidDevice);
    meet_failures();
    expect(cudaGetLastError() == cudaErrorInvalidDevice);
    return EXIT_SUCCESS;
}
