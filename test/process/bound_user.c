/* Usage: bound_user [team|self]. Makes the library start its workers, after an OpenMP team has run
 * or after binding itself to one CPU. Prints how many they are, and the CPUs that each may use. */
#include <cmbuffer.h>

#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int cpus_of(pid_t thread)
{
    cpu_set_t cpus;
    return sched_getaffinity(thread, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : -1;
}

static bool is_worker(const char *name_path)
{
    char name[32] = "";
    FILE *file = fopen(name_path, "r");
    if (!file)
        return false;
    bool found = fgets(name, sizeof name, file) && strcmp(name, "cmbuffer\n") == 0;
    fclose(file);
    return found;
}

int main(int argc, char **argv)
{
    const char *first = argc > 1 ? argv[1] : "";
    if (strcmp(first, "team") == 0) {
#pragma omp parallel num_threads(1)
        sched_yield();
    } else if (strcmp(first, "self") == 0) {
        cpu_set_t one = {0};
        CPU_SET(sched_getcpu(), &one);
        sched_setaffinity(0, sizeof one, &one);
    }

    cm_buffer *buffer;
    glob_t threads;
    if (cm_buffer_create(8 << 20, NULL, &buffer) ||
        cm_buffer_prefetch(buffer, cm_all(), CM_HOST, NULL) ||
        glob("/proc/self/task/*/comm", 0, NULL, &threads))
        return EXIT_FAILURE;
    int workers = 0, cpus = 0;
    for (char **path = threads.gl_pathv; *path; path++)
        if (is_worker(*path)) {
            workers++;
            cpus += cpus_of((pid_t)strtol(*path + strlen("/proc/self/task/"), NULL, 10));
        }
    printf("%d workers on %d CPUs\n", workers, workers ? cpus / workers : 0);
    globfree(&threads);
    cm_buffer_decref(buffer);
    return EXIT_SUCCESS;
}
