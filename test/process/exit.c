/* Exit handlers and destructors may use buffers. The leak list and the report come after them,
 * however the program is linked. */
#include "programs.h"

#define LEAK "cmbuffer: leaked buffer \"lost\": 8 bytes, reference count 1\n"
#define DOWNLOADS "2>&1 | awk '/\"late\"/ { print $6, $7, $8 }'"

SUITE_TEST(a_buffer_that_a_destructor_drops_is_no_leak)
{
    assert_prints(ONLY "CM_CHECK=1" PROGRAM("late_user_static"), "");
    assert_prints(ONLY "CM_CHECK=1" PROGRAM("late_user_shared"), "");
    assert_prints(ONLY "CM_CHECK=1" PROGRAM("late_user_static") "lost", LEAK);
    assert_prints(ONLY "CM_CHECK=1" PROGRAM("late_user_shared") "lost", LEAK);
}

SUITE_TEST(the_report_counts_what_a_destructor_moves)
{
    needs_sim(); /* CUDA has ended by then. */
    assert_prints(ONLY "CM_REPORT=1" PROGRAM("late_user_static") DOWNLOADS, "1 100 B\n");
    assert_prints(ONLY "CM_REPORT=1" PROGRAM("late_user_shared") DOWNLOADS, "1 100 B\n");
}

SUITE_TEST(the_last_reference_may_go_during_exit)
{
    assert_prints(PROGRAM("late_exit"), "");
}

#define READS(from_ended_device)                                                                   \
    "registered after the start: right, right\n"                                                   \
    "registered before the start: right, " from_ended_device "\n"                                  \
    "destructor: right, " from_ended_device "\n"

/* Unlike CUDA, the simulated device does not end at exit. */
SUITE_TEST(exit_handlers_and_destructors_read_the_right_bytes_or_are_refused)
{
    const char *expected = on_gpu() ? READS("CM_ERROR_DEVICE") : READS("right");
    assert_prints(PROGRAM("late_reader_static"), expected);
    assert_prints(PROGRAM("late_reader_shared"), expected);
}
