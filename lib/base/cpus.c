/* Linux binds threads, not processes, so the main thread stands for the process. Once OpenMP has
 * bound it to one place, the rest is pieced together from sources that each miss some case. */
#include "base/cpus.h"

#include <dirent.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

/* NULL unless the program has an OpenMP runtime. The last is in LLVM's and Intel's only. */
__attribute__((weak)) int omp_get_num_places(void);
__attribute__((weak)) int omp_get_place_num_procs(int place);
__attribute__((weak)) void omp_get_place_proc_ids(int place, int *ids);
__attribute__((weak)) int kmp_get_blocktime(void);

static cpu_set_t cpus_at_load;

static void add_thread(pid_t thread, cpu_set_t *cpus)
{
    cpu_set_t allowed;
    if (sched_getaffinity(thread, sizeof allowed, &allowed) == 0)
        CPU_OR(cpus, cpus, &allowed);
}

/* This precedes LLVM's runtime, which binds at first use, and a libgomp that is linked statically.
 */
__attribute__((constructor(101))) static void note_cpus_at_load(void)
{
    add_thread(getpid(), &cpus_at_load);
}

/* A shared libgomp may bind before this library is initialised. LLVM's runtime is not asked, since
 * the question would start it and bind the calling thread. */
static void add_openmp_places(cpu_set_t *cpus)
{
    if (!omp_get_num_places || !omp_get_place_num_procs || !omp_get_place_proc_ids ||
        kmp_get_blocktime)
        return;
    for (int place = 0; place < omp_get_num_places(); place++) {
        int ids[CPU_SETSIZE], count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE)
            continue;
        omp_get_place_proc_ids(place, ids);
        for (int i = 0; i < count; i++)
            CPU_SET(ids[i], cpus);
    }
}

/* For a runtime that came first and whose symbols are out of sight, as in a Python module. */
static void add_all_threads(cpu_set_t *cpus)
{
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return;
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            add_thread((pid_t)strtol(entry->d_name, NULL, 10), cpus);
    closedir(threads);
}

static bool openmp_binds(void)
{
    const char *bind = getenv("OMP_PROC_BIND");
    if (bind && *bind)
        return strcasecmp(bind, "false") != 0;
    return getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") || getenv("KMP_AFFINITY");
}

bool cm_process_cpus(cpu_set_t *cpus)
{
    if (sched_getaffinity(getpid(), sizeof *cpus, cpus) != 0)
        return false;
    /* Any other binding is meant for the process, even a late one, as some MPI_Init() make. */
    if (openmp_binds()) {
        CPU_OR(cpus, cpus, &cpus_at_load);
        add_openmp_places(cpus);
        add_all_threads(cpus);
    }
    return true;
}
