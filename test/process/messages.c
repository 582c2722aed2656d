/* What the library says as it starts. */
#include "programs.h"

#define STARTER PROGRAM("starter")
#define UNKNOWN(name) "the variable \"" name "\" is not a setting, and is ignored\n"

SUITE_TEST(checking_mode_names_unknown_variables)
{
    assert_prints(ONLY "CM_CHECK=1 CM_REPOTR=1" STARTER, "cmbuffer: " UNKNOWN("CM_REPOTR"));
    assert_prints(ONLY "CM_CHECKS=1" STARTER "check on", "cmbuffer: " UNKNOWN("CM_CHECKS"));
    assert_prints(ONLY "CM_CHECK=1 CM_SIM=1 cm_report=1" STARTER,
                  "cmbuffer: " UNKNOWN("CM_SIM") "cmbuffer: " UNKNOWN("cm_report"));
    assert_prints(ONLY "CM_CHECK=1 'CM_%s\n\"=1'" STARTER, "cmbuffer: " UNKNOWN("CM_%s\\x0a\\\""));
}

SUITE_TEST(the_report_names_unknown_variables)
{
    assert_prints(ONLY "CM_REPORT=1 CM_CHEK=1" STARTER "2>&1 | tail -n 1",
                  "note: " UNKNOWN("CM_CHEK"));
}

SUITE_TEST(other_variables_and_other_modes_are_silent)
{
    assert_prints(ONLY "CM_CHEK=1" STARTER, "");
    assert_prints(ONLY "CM_CHECK=1 CM_SIM_SEED= CMAKE_GENERATOR=Ninja X=CM_Y" STARTER, "");
}

#define WITHOUT_GPU ONLY "-u CM_BACKEND CUDA_VISIBLE_DEVICES=-1 "

#ifdef HAVE_CUDA
#define WHY "CUDA has no driver or sees no GPU"
#else
#define WHY "the library was built without CUDA"
#endif

SUITE_TEST(the_fallback_is_announced_once)
{
    const char *line =
        "cmbuffer: " WHY ", so the device is simulated and no CUDA kernel can use it; "
        "set CM_BACKEND=sim or auto to silence this, or cuda to make it an error\n";
    assert_prints(WITHOUT_GPU STARTER, line);
    assert_prints(WITHOUT_GPU "CM_BACKEND=" STARTER, line);
    assert_prints(WITHOUT_GPU STARTER "backend ''", line);
    assert_prints("(" WITHOUT_GPU STARTER "2>/dev/null)", "");
}

SUITE_TEST(a_back_end_that_was_named_or_a_gpu_is_not_announced)
{
    assert_prints(WITHOUT_GPU "CM_BACKEND=auto" STARTER, "");
    assert_prints(WITHOUT_GPU "CM_BACKEND=sim" STARTER, "");
    assert_prints(WITHOUT_GPU STARTER "backend auto", "");
    if (on_gpu())
        assert_prints(ONLY "-u CM_BACKEND" STARTER, "");
}
