/* Whether this thread is in a stream's host function. No CUDA call may be made there, even to ask,
 * so the answer comes from the stack: the driver is among the callers. */
#include "backend/cuda/internal.h"

#include <execinfo.h>
#include <link.h>
#include <string.h>

enum {
    MOST_FRAMES = 512
};

typedef struct callers {
    void *frames[MOST_FRAMES];
    int count;
    bool has_driver;
} callers;

static bool lies_in(const struct dl_phdr_info *object, uintptr_t address)
{
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD && address - object->dlpi_addr - part->p_vaddr < part->p_memsz)
            return true;
    return false;
}

static int look_at(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    callers *stack = context;
    if (!strstr(object->dlpi_name, "libcuda.so"))
        return 0;
    for (int i = 0; i < stack->count; i++)
        stack->has_driver |= lies_in(object, (uintptr_t)stack->frames[i]);
    return stack->has_driver;
}

bool cm_cuda_is_in_callback(void)
{
    callers stack = {.has_driver = false};
    stack.count = backtrace(stack.frames, MOST_FRAMES);
    dl_iterate_phdr(look_at, &stack);
    return stack.has_driver;
}
