/* The buffer and the stream on which a test of checking mode makes its mistakes. */
#ifndef TEST_CHECKED_FIELD_H
#define TEST_CHECKED_FIELD_H

#include "suite.h"

static cm_buffer *field;
static cm_stream stream;

/* The test then makes the field. */
static inline void start_checking(void)
{
    restart_with("check", "1");
    stream = new_stream();
}

static inline void fill(cm_region region, uint8_t byte)
{
    assert_ok(cm_buffer_fill(field, region, &byte, 1, stream));
}

#endif
