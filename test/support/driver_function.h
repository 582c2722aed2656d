/* The driver's functions, without linking with it, so that a program starts where there is none. */
#ifndef TEST_DRIVER_FUNCTION_H
#define TEST_DRIVER_FUNCTION_H

#include <cudaTypedefs.h>
#include <dlfcn.h>

/* The function as that version of CUDA had it, or NULL. */
static inline void *find_driver_function(const char *name, int version)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY), *function = NULL;
    CUdriverProcAddressQueryResult unused;
    PFN_cuGetProcAddress_v12000 look_up =
        driver ? (PFN_cuGetProcAddress_v12000)dlsym(driver, "cuGetProcAddress_v2") : NULL;
    if (look_up)
        look_up(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &unused);
    return function;
}

#endif
