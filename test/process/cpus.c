/* Which CPUs the workers get in a program that uses OpenMP. */
#include "programs.h"

#include <sched.h>

static const char *const programs[] = {BOUND_USERS};

static void assert_workers(const char *prefix, const char *argument, int workers, int cpus)
{
    char command[2048], expected[64];
    snprintf(expected, sizeof expected, "%d workers on %d CPUs\n", workers, workers ? cpus : 0);
    foreach (program, programs) {
        note("%s %s %s", prefix, *program, argument);
        snprintf(command, sizeof command, ONLY "-u OMP_PROC_BIND -u OMP_PLACES %s '%s/%s' %s",
                 prefix, PROGRAMS, *program, argument);
        assert_prints(command, expected);
    }
}

SUITE_TEST(openmp_binds_the_main_thread_but_not_the_workers)
{
    cpu_set_t given;
    assert_int_equal(sched_getaffinity(0, sizeof given, &given), 0);
    int cpus = CPU_COUNT(&given), workers = (cpus < 8 ? cpus : 8) - 1;
    assert_workers("OMP_PROC_BIND=true", "", workers, cpus);
    assert_workers("OMP_PROC_BIND=true", "team", workers, cpus);
    assert_workers("OMP_PLACES=threads CM_COPY_THREADS=3", "team", 2, cpus);
}

SUITE_TEST(a_process_that_is_bound_keeps_its_workers_with_it)
{
    char prefix[96];
    snprintf(prefix, sizeof prefix, "OMP_PROC_BIND=true CM_COPY_THREADS=3 taskset -c %d",
             sched_getcpu());
    assert_workers(prefix, "team", 2, 1);
    assert_workers("CM_COPY_THREADS=3", "self", 2, 1);
    assert_workers("OMP_PROC_BIND=false", "self", 0, 1);
}
