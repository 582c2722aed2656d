/* ipc_reader SIZE HANDLE: prints the first and last word behind a CUDA IPC handle, given in hex. */
#include <cuda_runtime_api.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(cudaError_t error, const char *step)
{
    if (error != cudaSuccess) {
        printf("%s: %s\n", step, cudaGetErrorName(error));
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    cudaIpcMemHandle_t handle;
    if (argc != 3 || strlen(argv[2]) != 2 * sizeof handle)
        return EXIT_FAILURE;
    size_t size = strtoull(argv[1], NULL, 10);
    for (size_t i = 0; i < sizeof handle; i++)
        handle.reserved[i] =
            (char)strtol((char[]){argv[2][2 * i], argv[2][2 * i + 1], 0}, NULL, 16);

    void *memory = NULL;
    unsigned first = 0;
    unsigned last = 0;
    check(cudaIpcOpenMemHandle(&memory, handle, cudaIpcMemLazyEnablePeerAccess), "open");
    check(cudaMemcpy(&first, memory, 4, cudaMemcpyDeviceToHost), "copy");
    check(cudaMemcpy(&last, (char *)memory + size - 4, 4, cudaMemcpyDeviceToHost), "copy");
    check(cudaIpcCloseMemHandle(memory), "close");
    printf("%u %u\n", first, last);
    return EXIT_SUCCESS;
}
