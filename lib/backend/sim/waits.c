/* Waiting for simulated work. A thread runs what it waits for and nothing else, in an order that
 * the seed picks. */
#include "backend/sim/tasks.h"
#include "base/settings.h"

#include <stdlib.h>

static unsigned seed;

void cm_sim_waits_start(void)
{
    uint64_t setting = cm_settings[CM_SETTING_SIM_SEED];
    seed = (unsigned)(setting ^ setting >> 32);
}

static bool toss(void)
{
    return rand_r(&seed) % 2;
}

/* The goals that were put off for a task of another line. Chains of lines may be any length. */
typedef struct trail {
    cm_sim_moment *goals;
    size_t count, capacity;
} trail;

/* Without memory the goal is forgotten, and found again from an earlier one. */
static void put_off(trail *trail, cm_sim_moment goal)
{
    if (trail->count == trail->capacity) {
        size_t capacity = 2 * trail->capacity + 16;
        cm_sim_moment *goals = realloc(trail->goals, capacity * sizeof *goals);
        if (!goals) {
            cm_sim_drop(goal.line);
            return;
        }
        trail->goals = goals;
        trail->capacity = capacity;
    }
    trail->goals[trail->count++] = goal;
}

/* What to reach before the first task of the goal's line runs; long past if nothing. */
static cm_sim_moment obstacle_to(cm_sim_moment goal)
{
    const cm_sim_task *first = goal.line->first;
    if (!cm_sim_has_passed(first->after) || first->serial == goal.serial)
        return first->after;
    /* What the second task waits for may come before the first or after it. */
    cm_sim_moment early = first->next->after;
    return !cm_sim_has_passed(early) && toss() ? early : first->after;
}

static void work_towards(cm_sim_moment when, bool may_sleep)
{
    trail trail = {0};
    cm_sim_moment goal = {0};
    cm_sim_hold(when);
    while (!cm_sim_has_passed(when)) {
        if (cm_sim_has_passed(goal)) {
            cm_sim_drop(goal.line);
            goal = trail.count > 0 ? trail.goals[--trail.count] : cm_sim_hold(when);
            continue;
        }
        cm_sim_moment obstacle = obstacle_to(goal);
        if (!cm_sim_has_passed(obstacle)) {
            put_off(&trail, goal);
            goal = cm_sim_hold(obstacle);
        } else if (!goal.line->running) {
            cm_sim_run_first(goal.line);
        } else if (may_sleep) {
            cm_sim_sleep();
        } else {
            break;
        }
    }
    while (trail.count > 0)
        cm_sim_drop(trail.goals[--trail.count].line);
    free(trail.goals);
    cm_sim_drop(goal.line);
    cm_sim_drop(when.line);
}

void cm_sim_await(cm_sim_moment when)
{
    work_towards(when, true);
}

void cm_sim_hasten(cm_sim_moment when)
{
    if (cm_settings[CM_SETTING_SIM_SEED])
        work_towards(when, false);
    else
        cm_sim_call_runner();
}

/* The end, up to `serial`, of the oldest or the newest line that has such tasks. */
static cm_sim_moment pick_until(uint64_t serial)
{
    const cm_link *head = &cm_sim_busy_lines;
    if (!cm_list_first(head))
        return (cm_sim_moment){0};
    bool oldest = toss();
    for (cm_link *link = oldest ? head->next : head->previous; link != head;
         link = oldest ? link->next : link->previous) {
        cm_sim_line *line = CM_OWNER(link, cm_sim_line, busy);
        if (line->first->serial <= serial)
            return line->last->serial <= serial ? cm_sim_end_of(line)
                                                : (cm_sim_moment){line, line->first->serial};
    }
    return (cm_sim_moment){0};
}

void cm_sim_await_all(void)
{
    uint64_t serial = cm_sim_last_serial;
    for (cm_sim_moment when; (when = pick_until(serial)).line;)
        cm_sim_await(when);
}
