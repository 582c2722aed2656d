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
