#include "step/watch.h"

#include "step/rules.h"

static _Thread_local struct watch {
    cm_cast *cast;
    const cm_queue *queue;
    const char *obstacle;
    long open_accesses;
} watch;

/* The first obstacle ends the watch. */
static void meet(const char *obstacle)
{
    if (obstacle) {
        watch.obstacle = obstacle;
        cm_hooks.observer = NULL;
    }
}

static cm_status notice(const cm_notice *notice)
{
    meet(cm_judge_call(watch.cast, watch.queue, notice));
    if (!watch.obstacle && notice->deed == CM_DEED_SWAP)
        cm_cast_swap(watch.cast, notice->buffers[0], notice->buffers[1]);
    return CM_OK;
}

static bool acquire(const cm_request *requests, size_t count, cm_stream stream, cm_access *out,
                    cm_status *status)
{
    (void)out, (void)status;
    watch.open_accesses += (long)count;
    meet(cm_judge_requests(watch.cast, watch.queue, requests, count, stream));
    return false;
}

static bool release(cm_access *accesses, size_t count, cm_status *status)
{
    (void)status;
    long open_accesses = watch.open_accesses;
    for (size_t i = 0; i < count; i++)
        open_accesses -= accesses[i].private_[0] != 0;
    watch.open_accesses = open_accesses;
    meet(open_accesses < 0 ? "releases an access that it did not open" : NULL);
    return false;
}

static bool provide(cm_buffer *made, cm_status *status)
{
    (void)status;
    meet(cm_judge_new_buffer(watch.cast, watch.queue, made));
    return false;
}

static bool count_reference(cm_buffer *buffer, int change)
{
    meet(cm_judge_reference(watch.cast, buffer, change));
    cm_role *role = cm_cast_find(watch.cast, buffer);
    if (role && role->is_temporary && role->references == 0)
        role->buffer = NULL; /* the next may get its address */
    return false;
}

cm_status cm_watch_body(const cm_errand *errand, cm_cast *cast, const char **obstacle)
{
    static const cm_observer watcher = {.notice = notice,
                                        .acquire = acquire,
                                        .release = release,
                                        .provide = provide,
                                        .count_reference = count_reference};
    watch = (struct watch){.cast = cast, .queue = &errand->queue};
    cm_hooks.observer = &watcher;
    cm_status status = errand->body(errand->arguments, errand->queue.stream);
    cm_hooks.observer = NULL;
    *obstacle = watch.obstacle ? watch.obstacle : cm_judge_end(cast, watch.open_accesses, status);
    if (*obstacle)
        return status;
    cm_cast_refresh(cast);
    CM_EACH (role, cast->roles)
        *obstacle = *obstacle ? *obstacle : cm_judge_sides(role);
    return status;
}
