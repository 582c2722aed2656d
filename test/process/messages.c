/* What the library says as it starts. */
#include "programs.h"

#define STARTER PROGRAM("starter")
#define UNKNOWN(name) "the variable \"" name "\" is not a setting, and is ignored\n"

SUITE_TEST(checking_mode_names_unknown_variables)
{
    assert_prints(ONLY "CM_BUDGET=1" STARTER "check on", "cmbuffer: " UNKNOWN("CM_BUDGET"));
    assert_prints(ONLY "CM_CHECK=1 CM_SIM=1 cm_log=1" STARTER,
                  "cmbuffer: " UNKNOWN("CM_SIM") "cmbuffer: " UNKNOWN("cm_log"));
    assert_prints(ONLY "CM_CHECK=1 'CM_%s\n\"=1'" STARTER, "cmbuffer: " UNKNOWN("CM_%s\\x0a\\\""));
}

SUITE_TEST(the_report_names_unknown_variables)
{
    assert_prints(ONLY "CM_REPORT=1 CM_BUDGET=1" STARTER "2>&1 | tail -n 1",
                  "note: " UNKNOWN("CM_BUDGET"));
}

SUITE_TEST(other_variables_and_other_modes_are_silent)
{
    assert_prints(ONLY "CM_BUDGET=1" STARTER, "");
    assert_prints(ONLY "CM_CHECK=1 CM_SIM_SEED= CMAKE_GENERATOR=Ninja X=CM_Y" STARTER, "");
}

#define WITHOUT_GPU ONLY "-u CM_BACKEND CUDA_VISIBLE_DEVICES=-1 "

#define FIRST_CALL PROGRAM("first_call")

SUITE_TEST(without_a_gpu_the_first_call_fails_and_names_the_simulated_device)
{
#define REFUSAL(command)                                                                           \
    command " create | grep -o 'CM_ERROR_NO_DEVICE\\|CM_BACKEND=sim'",                             \
        "CM_ERROR_NO_DEVICE\nCM_BACKEND=sim\n"
    assert_prints(REFUSAL(WITHOUT_GPU FIRST_CALL));
    assert_prints(REFUSAL(WITHOUT_GPU "CM_BACKEND=" FIRST_CALL));
    assert_prints(REFUSAL(WITHOUT_GPU "CM_BACKEND=cuda" FIRST_CALL));
}

SUITE_TEST(only_sim_and_auto_simulate_and_they_are_silent)
{
    assert_prints(WITHOUT_GPU "CM_BACKEND=auto" FIRST_CALL "create", "sim\n");
    assert_prints(WITHOUT_GPU "CM_BACKEND=sim" FIRST_CALL "create", "sim\n");
    assert_prints(WITHOUT_GPU STARTER "backend auto", "");
    if (on_gpu()) {
        assert_prints(ONLY "-u CM_BACKEND" FIRST_CALL "create", "cuda\n");
        assert_prints(ONLY "CM_BACKEND=auto" FIRST_CALL "create", "cuda\n");
    }
}

static void assert_works_first(const char *variable, const char *call)
{
    char command[1024];
    note("%s %s", variable, call);
    snprintf(command, sizeof command, ONLY "%s %s %s", variable, FIRST_CALL, call);
    assert_prints(command, on_gpu() ? "cuda\n" : "sim\n");
}

SUITE_TEST(each_setting_works_when_the_first_call_makes_a_buffer)
{
    static const char *const variables[] = {
        "CM_CHECK=1",         "CM_STEPS=off",       "CM_COPY_THREADS=3",
        "CM_DEVICE_CACHE=5%", "CM_HOST_CACHE=0.05", "CM_DEVICE_BUDGET=1GiB",
        "CM_SIM_DEVICES=2",   "CM_SIM_MEMORY=50%",  "CM_SIM_SEED=1"};
    foreach (variable, variables)
        assert_works_first(*variable, "create");
    assert_prints(ONLY "CM_REPORT=1" FIRST_CALL "create 2>&1 | grep -c '\"first\"'", "1\n");
}

SUITE_TEST(a_share_of_the_device_is_known_before_its_first_use)
{
    static const char *const calls[] = {"create", "stable", "wrap"};
    foreach (call, calls)
        assert_works_first("CM_DEVICE_BUDGET=90%", *call);
}
