/* What a recording can hold. Each function notes a call in the cast, and gives NULL, or the
 * *obstacle*: what the body does that keeps it from being recorded. */
#ifndef CM_STEP_RULES_H
#define CM_STEP_RULES_H

#include "step/cast.h"

/* Obstacles that may be gone at the next run. */
extern const char cm_out_of_memory[], cm_met_failure[];

static inline bool cm_obstacle_may_pass(const char *obstacle)
{
    return obstacle == cm_out_of_memory || obstacle == cm_met_failure;
}

/* `queue` is the one that the body was given. */
const char *cm_judge_call(cm_cast *cast, const cm_queue *queue, const cm_notice *notice);
const char *cm_judge_requests(cm_cast *cast, const cm_queue *queue, const cm_request *requests,
                              size_t count, cm_stream stream);
const char *cm_judge_new_buffer(cm_cast *cast, const cm_queue *queue, cm_buffer *made);
const char *cm_judge_reference(cm_cast *cast, cm_buffer *buffer, int change);

/* Once the body has returned. */
const char *cm_judge_end(const cm_cast *cast, long open_accesses, cm_status status);

/* Whether its storage has all that the role's calls need, since a recording can make no side. Their
 * first run usually has made it. */
const char *cm_judge_sides(const cm_role *role);

#endif
