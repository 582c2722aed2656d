/* A program's steps on 32-bit words, each inside an access. The kernels are slow. */
#ifndef TEST_WORDS_H
#define TEST_WORDS_H

#include <cmbuffer.h>

CM_BEGIN_DECLS

void set_words(void *words, size_t size, uint32_t value);

void host_set(cm_buffer *buffer, cm_region range, uint32_t value);
void device_set(cm_buffer *buffer, cm_region range, uint32_t value, cm_stream stream);
void device_add(cm_buffer *buffer, cm_region range, uint32_t value, cm_stream stream);

/* A new buffer, into which a kernel copies what it sees in `buffer`. */
cm_buffer *seen_by_kernel(cm_buffer *buffer, cm_stream stream);

/* A new buffer of `value`s that is newer on `side`, with no queued work. */
cm_buffer *new_words(size_t size, uint32_t value, cm_side side);

/* Through a host access. */
#define assert_words(buffer, range, value) check_words(buffer, range, value, __FILE__, __LINE__)
void check_words(cm_buffer *buffer, cm_region range, uint32_t value, const char *file, int line);

/* In host or device memory, as it stands. */
#define assert_words_at(memory, size, value) check_words_at(memory, size, value, __FILE__, __LINE__)
void check_words_at(const void *memory, size_t size, uint32_t value, const char *file, int line);

CM_END_DECLS

#endif
