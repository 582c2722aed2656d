/* A library built without dlpack.h has both calls, and says why they fail. */
#include <cmbuffer/dlpack.h>

#include <suite.h>

SUITE_TEST(both_calls_are_unsupported)
{
    assert_status(CM_ERROR_UNSUPPORTED,
                  cm_buffer_to_dlpack(NULL, NULL, CM_HOST, CM_READ, NULL, NULL));
    assert_message_has("cm_buffer_to_dlpack", "dlpack.h");
    assert_status(CM_ERROR_UNSUPPORTED, cm_buffer_from_dlpack(NULL, NULL, NULL, NULL));
    assert_message_has("cm_buffer_from_dlpack", "dlpack.h");
}
