/* A test for each row of docs/porting.md. Most arrays here hold consecutive words, so that one
 * number tells whose contents they are. */
#ifndef TEST_PORTING_H
#define TEST_PORTING_H

#include <suite.h>

#define WORD sizeof(uint32_t)
enum {
    WORDS = 64,
    BYTES = WORDS * WORD
};

/* Both take host or device memory, and go past any buffer that owns it. */
void set_sequence(void *memory, size_t count, uint32_t first);
#define assert_sequence(memory, count, first)                                                      \
    check_sequence(memory, count, first, __FILE__, __LINE__)
void check_sequence(const void *memory, size_t count, uint32_t first, const char *file, int line);

cm_buffer *create(size_t size, uint32_t flags);
uint32_t *pointer(cm_buffer *buffer, cm_side side);

/* WORDS words, with both pointers handed out and a different sequence on each side. */
typedef struct mirror {
    cm_buffer *buffer;
    uint32_t *host, *device;
} mirror;
mirror mirror_of(uint32_t first_on_host, uint32_t first_on_device);

/* The last GPU, or the second of two simulated devices. Call it before making buffers. */
int another_device(void);

#endif
