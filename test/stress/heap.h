#ifndef STRESS_HEAP_H
#define STRESS_HEAP_H

#include <malloc.h>

/* The bytes that malloc() has handed out. Sanitizers replace malloc(), and make this constant. */
static inline size_t heap_in_use(void)
{
    const struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

#endif
