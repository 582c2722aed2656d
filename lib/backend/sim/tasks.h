/* The simulated device's queued work, and how one task of it runs. With a seed, a task runs only
 * when something waits for it. Without one it runs as soon as it can. */
#ifndef CM_BACKEND_SIM_TASKS_H
#define CM_BACKEND_SIM_TASKS_H

#include "base/heap.h"

#include <cmbuffer/status.h>
#include <pthread.h>

/* Guards all tasks, lines, streams and events. The functions here need it held, and those that run
 * or wait for a task let go of it meanwhile. */
extern pthread_mutex_t cm_sim_lock;

static inline cm_status cm_sim_unlock(cm_status status)
{
    pthread_mutex_unlock(&cm_sim_lock);
    return status;
}

/* The status of `call`, made under the lock. */
#define CM_SIM_LOCKED(call) (pthread_mutex_lock(&cm_sim_lock), cm_sim_unlock(call))

/* When a line has finished its tasks up to `serial`. A zeroed one is long past. */
typedef struct cm_sim_moment {
    struct cm_sim_line *line;
    uint64_t serial;
} cm_sim_moment;

typedef struct cm_sim_task {
    struct cm_sim_task *next;
    uint64_t serial; /* counts the tasks of all lines */
    cm_sim_moment after;
    cm_link waiting_lines;
    void (*run)(void *);
    max_align_t argument[];
} cm_sim_task;

/* The unfinished tasks of one stream, which it may outlive. */
typedef struct cm_sim_line {
    cm_sim_task *first, *last;
    size_t length, references;
    cm_link busy;          /* in cm_sim_busy_lines, with a reference, while it has tasks */
    cm_link busy_blocking; /* the like, for the line of a blocking stream */
    cm_link link; /* among the ready lines or a task's waiting_lines, while busy and not running */
    uint64_t joined; /* its implicit waits for other streams cover the tasks up to this */
    bool running, is_blocking;
} cm_sim_line;

extern cm_link cm_sim_busy_lines, cm_sim_busy_blocking_lines;
extern uint64_t cm_sim_last_serial;

static inline bool cm_sim_has_passed(cm_sim_moment when)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow the reference counts */
    return !when.line || !when.line->first || when.line->first->serial > when.serial;
}

static inline cm_sim_moment cm_sim_end_of(cm_sim_line *line)
{
    return line->last ? (cm_sim_moment){line, line->last->serial} : (cm_sim_moment){0};
}

/* Whoever keeps a moment holds its line. The last drop frees a line; it takes NULL. */
cm_sim_moment cm_sim_hold(cm_sim_moment when);
void cm_sim_drop(cm_sim_line *line);

/* Queues `run`, if any, on a copy of `size` bytes of `argument`, to start no sooner than `after`.
 */
cm_status cm_sim_append(cm_sim_line *line, cm_sim_moment after, void (*run)(void *), void *argument,
                        size_t size);

/* Runs the line's first task, which waits for nothing and is not running. */
void cm_sim_run_first(cm_sim_line *line);

/* Sleeps until some thread has finished a task, or for no reason. */
void cm_sim_sleep(void);

/* Without a seed, sees to it that a thread is on its way to the lines that are ready. */
void cm_sim_call_runner(void);
void cm_sim_await_runners(void);

/* waits.c. The first needs no lock. */
void cm_sim_waits_start(void);

/* Returns once `when` has passed. */
void cm_sim_await(cm_sim_moment when);

/* The same, but it gives up where it would have to wait for another thread. */
void cm_sim_hasten(cm_sim_moment when);

/* Waits for all that has been queued so far. */
void cm_sim_await_all(void);

#endif
