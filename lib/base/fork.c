/* Making a forked child crash if it uses a pointer to pinned memory, rather than read wrong
 * data.
 *
 * Pinned memory, ours and CUDA's, leaves holes in a child's address space. malloc() would fill
 * them with new pages, and an old pointer would read zeros. So the parent lists its mappings,
 * and the child reserves those that it lacks: a pointer into one then faults. */
#include "base/fork.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

bool cm_forked;
static atomic_bool started;
static _Thread_local char *mappings;

void cm_fork_note_runtime(bool has_started)
{
    started = has_started;
}

static void forget_mappings(void)
{
    free(mappings);
    mappings = NULL;
}

static void list_mappings(void)
{
    FILE *file = started && !cm_forked ? fopen("/proc/self/maps", "re") : NULL;
    if (!file)
        return;
    if (getdelim(&mappings, &(size_t){0}, '\0', file) < 0)
        forget_mappings();
    fclose(file);
}

static void reserve_if_missing(void *start, size_t size)
{
    if (msync(start, size, MS_ASYNC) != 0)
        (void)mmap(start, size, PROT_NONE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
}

static void enter_child(void)
{
    cm_forked = started;
    for (char *next = mappings; next && next[1]; next = strchr(next, '\n')) {
        uintptr_t start = strtoull(next, &next, 16);
        uintptr_t end = strtoull(next + 1, &next, 16);
        reserve_if_missing((void *)start, end - start);
    }
    forget_mappings();
}

/* This early, so that the child's handler comes before those of the program, which may allocate. */
__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(list_mappings, forget_mappings, enter_child);
}
