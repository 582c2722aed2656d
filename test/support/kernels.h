/* Kernels for both back ends: real ones on a GPU, C loops on the simulated device. Any thread may
 * launch them. A launch that fails prints why and aborts. */
#ifndef TEST_KERNELS_H
#define TEST_KERNELS_H

#include <cmbuffer.h>

CM_BEGIN_DECLS

void kernel_set(cm_stream stream, void *words, size_t count, uint32_t value);
void kernel_add(cm_stream stream, void *words, size_t count, uint32_t value);

/* Both pointers must be device or pinned memory. */
void kernel_copy(cm_stream stream, void *target, const void *source, size_t size);

/* Makes each byte of a range, rect or box `byte * factor + term`. `data` is the byte at the box's
 * offset, as in an access. */
void kernel_transform(cm_stream stream, void *data, cm_region box, uint8_t factor, uint8_t term);

/* Keeps a GPU's stream busy. On the simulated device it is the seed that makes work late. */
void kernel_delay(cm_stream stream, unsigned microseconds);

/* Like a delay, but it ends early once the pinned `words[0]` is not 0. It then sets `words[1]`. */
void kernel_gate(cm_stream stream, volatile uint32_t *words, unsigned microseconds);

CM_END_DECLS

#endif
