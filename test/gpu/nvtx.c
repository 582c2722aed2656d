#include "nvtx_recorder.h"

#include <suite.h>

static void assert_traced(const char *name)
{
    note("looking for %s among \"%.100s\"", name, nvtx_recorded.messages);
    assert_non_null(strstr(nvtx_recorded.messages, name));
    assert_int_equal(nvtx_recorded.depth, 0);
    nvtx_recorded.messages[0] = '\0';
}

/* Bare, because compute-sanitizer brings its own injection library. */
BARE_TEST(transfers_show_under_their_buffers_name)
{
    cm_buffer *buffer = new_named_buffer("vorticity", 4000);
    host_set(buffer, cm_all(), 1);
    nvtx_recorded.messages[0] = '\0';
    device_add(buffer, cm_all(), 1, NULL);
    assert_traced("vorticity");
    assert_words(buffer, cm_all(), 2);
    assert_traced("vorticity");
    assert_ok(cm_buffer_write(buffer, cm_range(0, 4), "abcd", NULL));
    assert_traced("vorticity");
}
