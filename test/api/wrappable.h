#ifndef TEST_WRAPPABLE_H
#define TEST_WRAPPABLE_H

#include <cmbuffer.h>

/* Like new_copy(), for memory that a buffer will wrap and write. On the simulated device it comes
 * from an access: a plain pointer would make its holder share memory with the wrap. */
uint8_t *new_wrappable(cm_memory_kind kind, const void *bytes, size_t size);

#endif
