/* The pool of worker threads, and finding the CPUs that they may run on. */
#include "base/workers.h"

#include "base/error.h"
#include "base/settings.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

/* ---- The CPUs that the process was given ---- */

/* Linux binds threads, not processes, so the main thread stands for the process. Once OpenMP has
 * bound it to one place, the rest is pieced together from sources that each miss some case. */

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

/* Fails only with more CPUs than the set can hold. */
static bool find_process_cpus(cpu_set_t *cpus)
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

/* ---- The pool ---- */

/* A staged copy posts jobs back to back, and waking a sleeper would cost a good part of one. */
enum {
    YIELDS_BEFORE_SLEEP = 500
};

typedef struct job {
    cm_task *task;
    void *context;
    size_t end, grain;
    atomic_size_t next;
} job;

/* Joining a job takes no lock, or the workers would put each other to sleep on it. */
static struct {
    atomic_bool in_use, stopping;
    _Atomic(job *) job;
    atomic_uint postings, busy;
    pthread_mutex_t lock;
    pthread_cond_t posted;
    size_t count;
    pthread_t threads[CM_MAX_THREADS];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .posted = PTHREAD_COND_INITIALIZER};

size_t cm_workers_default_count(void)
{
    cpu_set_t cpus;
    return find_process_cpus(&cpus) ? cm_min(8, (size_t)CPU_COUNT(&cpus)) : 8;
}

static void take_shares(job *job)
{
    for (size_t start; (start = atomic_fetch_add(&job->next, job->grain)) < job->end;)
        job->task(job->context, start, cm_min(start + job->grain, job->end));
}

static void await_posting(unsigned seen)
{
    for (int i = 0; i < YIELDS_BEFORE_SLEEP; i++) {
        if (pool.postings != seen)
            return;
        sched_yield();
    }
    pthread_mutex_lock(&pool.lock);
    while (pool.postings == seen)
        pthread_cond_wait(&pool.posted, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

static void *work(void *unused)
{
    for (;;) {
        unsigned seen = pool.postings;
        if (pool.stopping)
            return unused;
        pool.busy++;
        job *job = pool.job;
        if (job)
            take_shares(job);
        pool.busy--;
        await_posting(seen);
    }
}

/* Signals belong to the program's threads. But a fault goes to the thread that caused it, and kills
 * the process if it is blocked there. */
static sigset_t all_but_faults(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t signals;
    sigfillset(&signals);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&signals, faults[i]);
    return signals;
}

static void start_workers(void)
{
    cpu_set_t cpus; /* the calling thread may be bound to one of them */
    bool cpus_known = find_process_cpus(&cpus);
    sigset_t blocked = all_but_faults(), before;
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    while (pool.count + 1 < cm_settings[CM_SETTING_COPY_THREADS] && !cm_fault() &&
           pthread_create(&pool.threads[pool.count], NULL, work, NULL) == 0) {
        pthread_t worker = pool.threads[pool.count++];
        pthread_setname_np(worker, "cmbuffer");
        if (cpus_known)
            pthread_setaffinity_np(worker, sizeof cpus, &cpus);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void announce(void)
{
    pthread_mutex_lock(&pool.lock);
    pool.postings++;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_broadcast(&pool.posted);
}

void cm_workers_split(size_t start, size_t end, size_t grain, cm_task *task, void *context)
{
    if (end - start <= grain || cm_settings[CM_SETTING_COPY_THREADS] == 1 ||
        atomic_exchange(&pool.in_use, true)) {
        task(context, start, end);
        return;
    }
    job job = {task, context, end, grain, start};
    pool.job = &job;
    if (pool.count == 0)
        start_workers();
    announce();
    take_shares(&job);
    pool.job = NULL;
    while (pool.busy > 0)
        sched_yield();
    pool.in_use = false;
}

void cm_workers_stop(void)
{
    pool.stopping = true;
    announce();
    while (pool.count > 0)
        pthread_join(pool.threads[--pool.count], NULL);
    pool.stopping = false;
}
