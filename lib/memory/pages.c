#include "memory/pages.h"

#include "base/error.h"
#include "base/fault.h"
#include "base/workers.h"

#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2 * CM_MIB)
#define SMALLEST_PAGE (4 * CM_KIB)

/* Nearly a huge page becomes one: both the CPU and the copy engine are faster on it. */
static size_t whole_pages(size_t size)
{
    return size < HUGE_PAGE && size + size / 8 >= HUGE_PAGE
               ? HUGE_PAGE
               : cm_round_up(size, (size_t)getpagesize());
}

static char *map_aligned(size_t size)
{
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *mapping = cm_fault() ? MAP_FAILED
                               : mmap(NULL, size + slack, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    if (slack == 0)
        return mapping;
    size_t head = -(uintptr_t)mapping % HUGE_PAGE;
    if (head > 0)
        munmap(mapping, head);
    munmap(mapping + head + size, slack - head);
    madvise(mapping + head, size, MADV_HUGEPAGE);
    return mapping + head;
}

static void touch(void *memory, size_t start, size_t end)
{
    for (size_t offset = start; offset < end; offset += SMALLEST_PAGE)
        ((volatile char *)memory)[offset] = 0;
}

cm_status cm_pages_allocate(int device, size_t size, cm_place *out)
{
    size = whole_pages(size);
    char *memory = map_aligned(size);
    if (!memory)
        return cm_fail(CM_ERROR_HOST_MEMORY, "the host has no room for %zu bytes", size);

    /* After a fork, copy-on-write could part the process from the pages that the device sees.
     * base/fork.c keeps a child from filling the hole. */
    madvise(memory, size, MADV_DONTFORK);
    cm_workers_split(0, size, HUGE_PAGE, touch, memory);
    if (cm_backend->pin(device, memory, size, out) == CM_OK)
        return CM_OK;
    munmap(memory, size);
    return CM_ERROR_UNSUPPORTED;
}

void cm_pages_free(int device, void *memory, size_t size)
{
    cm_backend->unpin(device, memory);
    munmap(memory, whole_pages(size));
}
