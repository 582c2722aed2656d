#include "porting.h"

void set_sequence(void *memory, size_t count, uint32_t first)
{
    uint32_t words[WORDS];
    assert_true(count <= WORDS);
    for (uint32_t i = 0; i < count; i++)
        words[i] = first + i;
    assert_ok(cm_memcpy(memory, words, count * WORD, CM_COPY_DEFAULT));
}

void check_sequence(const void *memory, size_t count, uint32_t first, const char *file, int line)
{
    uint32_t words[WORDS];
    assert_true(count <= WORDS);
    assert_ok(cm_memcpy(words, memory, count * WORD, CM_COPY_DEFAULT));
    for (uint32_t i = 0; i < count; i++)
        if (words[i] != first + i)
            fail_at(file, line, "word %u is %u, not %u", i, words[i], first + i);
}

cm_buffer *create(size_t size, uint32_t flags)
{
    cm_buffer *buffer;
    assert_ok(
        cm_buffer_create(size, &(cm_buffer_options){.name = "ported", .flags = flags}, &buffer));
    return buffer;
}

uint32_t *pointer(cm_buffer *buffer, cm_side side)
{
    return (uint32_t *)pointer_of(buffer, side);
}

mirror mirror_of(uint32_t first_on_host, uint32_t first_on_device)
{
    cm_buffer *buffer = create(BYTES, 0);
    mirror made = {buffer, pointer(buffer, CM_HOST), pointer(buffer, CM_DEVICE)};
    set_sequence(made.host, WORDS, first_on_host);
    set_sequence(made.device, WORDS, first_on_device);
    return made;
}

int another_device(void)
{
    if (!on_gpu())
        restart_with("sim_devices", "2");
    return cm_device_count() - 1;
}
