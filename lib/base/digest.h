/* A running hash of bytes. */
#ifndef CM_BASE_DIGEST_H
#define CM_BASE_DIGEST_H

#include <stddef.h>
#include <stdint.h>

static inline void cm_digest(uint64_t *digest, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *digest = (*digest + 1 + ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001B3);
}

#endif
