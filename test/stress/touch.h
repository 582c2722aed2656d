#ifndef STRESS_TOUCH_H
#define STRESS_TOUCH_H

#include "harness.h"

static inline cm_access open_access(cm_buffer *buffer, cm_region region, cm_side side,
                                    cm_intent intent, cm_stream stream)
{
    cm_access access;
    if (side == CM_HOST)
        assert_ok(cm_buffer_acquire_host(buffer, region, intent, &access));
    else
        assert_ok(cm_buffer_acquire_device(buffer, region, intent, stream, &access));
    return access;
}

/* An access that does nothing with its bytes. */
static inline void touch(cm_buffer *buffer, cm_region region, cm_side side, cm_intent intent,
                         cm_stream stream)
{
    cm_access access = open_access(buffer, region, side, intent, stream);
    assert_ok(cm_release(&access));
}

#endif
