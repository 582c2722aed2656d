/* The driver's functions, which a test cannot do without. */
#ifndef TEST_DRIVER_CALLS_H
#define TEST_DRIVER_CALLS_H

#include <driver_function.h>
#include <harness.h>

#define DRIVER(name, version) ((PFN_##name##_v##version)driver_function(#name, version))

static inline void *driver_function(const char *name, int version)
{
    void *function = find_driver_function(name, version);
    assert_non_null(function);
    return function;
}

#endif
