/* ipc_reader SIZE SHARED: prints the first and last word of `shared_bytes`, given in hex. */
#include "../../docs/examples/ipc/ipc.h"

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
    shared_bytes shared;
    if (argc != 3 || strlen(argv[2]) != 2 * sizeof shared)
        return EXIT_FAILURE;
    size_t size = strtoull(argv[1], NULL, 10);
    for (size_t i = 0; i < sizeof shared; i++)
        ((unsigned char *)&shared)[i] =
            (unsigned char)strtol((char[]){argv[2][2 * i], argv[2][2 * i + 1], 0}, NULL, 16);

    void *allocation = NULL;
    void *data = NULL;
    unsigned first = 0;
    unsigned last = 0;
    check(open_shared(shared, &allocation, &data), "open");
    check(cudaMemcpy(&first, data, 4, cudaMemcpyDeviceToHost), "copy");
    check(cudaMemcpy(&last, (char *)data + size - 4, 4, cudaMemcpyDeviceToHost), "copy");
    check(cudaIpcCloseMemHandle(allocation), "close");
    printf("%u %u\n", first, last);
    return EXIT_SUCCESS;
}
