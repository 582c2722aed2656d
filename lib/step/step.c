/* The public calls on steps, and when to watch, record or replay. */
#include "base/totals.h"
#include "runtime/runtime.h"
#include "step/keys.h"
#include "step/recorder.h"
#include "step/rules.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A recording costs about as much as eight replays save. Replays earn credit for more, and so,
 * slowly, do all runs. Without credit, a key must prove itself first. */
enum {
    RECORDING_COST = 256,
    REPLAY_CREDIT = RECORDING_COST / 8,
    FIRST_CREDIT = 10 * RECORDING_COST,
    MOST_CREDIT = CM_RECORDINGS * RECORDING_COST,
    PROOF = 16 /* sightings */
};

struct cm_step {
    cm_step_fn *body;
    bool is_concurrent;
    cm_step_row *row;
    cm_token_slot token; /* for the steps whose bodies run it */
    cm_link among_all;
    pthread_mutex_t lock; /* guards the rest */
    bool is_away;         /* a run has let go of the lock while the body works */
    pthread_cond_t is_back;
    uint64_t spills; /* of the process, when it went away */
    long credit;
    cm_queue own; /* for recording; its id is 0 until it is made */
    cm_keys keys;
    char name[];
};

static pthread_mutex_t lock_of_all = PTHREAD_MUTEX_INITIALIZER;
static cm_link all_steps;
static _Thread_local bool is_in_step;

static void end_stream(cm_step *step)
{
    if (step->own.id)
        cm_backend->destroy_stream(step->own.stream);
    step->own.id = 0;
}

/* Giving memory back never asks for any, so this does not come here again. */
static void trim_steps(bool for_good)
{
    pthread_mutex_lock(&lock_of_all);
    for (cm_link *link = cm_list_first(&all_steps); link; link = cm_list_next(&all_steps, link)) {
        cm_step *step = CM_OWNER(link, cm_step, among_all);
        if (pthread_mutex_trylock(&step->lock) != 0)
            continue;
        cm_keys_trim(&step->keys, for_good && !step->is_away);
        if (for_good && !step->is_away)
            end_stream(step);
        pthread_mutex_unlock(&step->lock);
    }
    pthread_mutex_unlock(&lock_of_all);
}

static cm_status create(cm_step_fn *body, const cm_step_options *options, const char *name,
                        cm_step **out)
{
    CM_TRY(cm_require(body));
    CM_TRY(cm_require(out));
    CM_TRY(cm_require_zeros(options->reserved, sizeof options->reserved / sizeof(uint64_t)));
    if (options->flags & ~(uint64_t)CM_STEP_CONCURRENT)
        return cm_fail(CM_ERROR_INVALID, "flags 0x%llx are unknown",
                       (unsigned long long)options->flags & ~1ULL);
    CM_TRY(cm_require_name(name));
    size_t name_size = strlen(name) + 1;
    cm_step *step = cm_allocate_zeroed(sizeof *step + name_size);
    if (!step)
        return CM_ERROR_HOST_MEMORY;
    step->body = body;
    step->is_concurrent = options->flags & CM_STEP_CONCURRENT;
    step->row = cm_report_step_row_for(name);
    step->credit = FIRST_CREDIT;
    memcpy(step->name, name, name_size);
    pthread_mutex_init(&step->lock, NULL);
    pthread_cond_init(&step->is_back, NULL);
    pthread_mutex_lock(&lock_of_all);
    cm_list_append(&all_steps, &step->among_all);
    pthread_mutex_unlock(&lock_of_all);
    cm_trim_steps = trim_steps;
    cm_live_steps++;
    *out = step;
    return CM_OK;
}

cm_status cm_step_create(cm_step_fn *body, const cm_step_options *options, cm_step **out)
{
    static const cm_step_options defaults;
    const char *name = options && options->name ? options->name : "";
    return cm_blame(create(body, options ? options : &defaults, name, out), __func__, name);
}

void cm_step_destroy(cm_step *step)
{
    if (!step)
        return;
    pthread_mutex_lock(&lock_of_all);
    cm_list_remove(&step->among_all);
    pthread_mutex_unlock(&lock_of_all);
    cm_token_end(&step->token);
    cm_keys_trim(&step->keys, true);
    end_stream(step);
    pthread_mutex_destroy(&step->lock);
    pthread_cond_destroy(&step->is_back);
    cm_live_steps--;
    free(step);
}

static cm_status call_body(cm_step *step, const cm_errand *errand, const char *obstacle)
{
    if (obstacle)
        step->row->obstacle = obstacle;
    return step->body(errand->arguments, errand->queue.stream);
}

/* While a body works by itself, any thread that is short of memory may take its recordings'. */
static void go_away(void *context)
{
    cm_step *step = context;
    step->is_away = true;
    step->spills = cm_totals[CM_COUNT_SPILLS];
    pthread_mutex_unlock(&step->lock);
}

/* A body that is called needs temporaries beside the recordings'. If those kept its buffers
 * spilled, it would never be recorded again. */
static void come_back(cm_step *step)
{
    pthread_mutex_lock(&step->lock);
    if (step->keys.temporaries.count > 0 && step->spills != cm_totals[CM_COUNT_SPILLS])
        cm_keys_trim(&step->keys, false);
    step->is_away = false;
    pthread_cond_broadcast(&step->is_back);
}

static cm_status call_in_turn(cm_step *step, const cm_errand *errand, const char *obstacle)
{
    go_away(step);
    cm_status status = call_body(step, errand, obstacle);
    come_back(step);
    return status;
}

static cm_status make_stream(cm_step *step, int device)
{
    if (step->own.id && step->own.device == device)
        return CM_OK;
    end_stream(step);
    cm_stream stream;
    CM_TRY(cm_backend->create_stream(device, false, &stream));
    cm_status status = cm_backend->identify(stream, device, &step->own);
    if (status != CM_OK) {
        cm_backend->destroy_stream(stream);
        step->own.id = 0;
    }
    return status;
}

static cm_take take_for(cm_step *step, const cm_errand *errand)
{
    return (cm_take){errand,  &step->own, &step->keys.temporaries,
                     go_away, step,       .is_concurrent = step->is_concurrent};
}

static void earn(cm_step *step, long credit)
{
    step->credit = step->credit + credit < MOST_CREDIT ? step->credit + credit : MOST_CREDIT;
}

static void count(_Atomic uint64_t *counter, cm_counter total)
{
    cm_add(counter, 1);
    cm_total_add(total, 1);
}

/* A failure of the library's own may pass, so that key is met anew. */
static cm_status record(cm_step *step, cm_key *key, const cm_errand *errand)
{
    if (make_stream(step, errand->queue.device) != CM_OK)
        return call_in_turn(step, errand, cm_out_of_memory);
    step->credit = step->credit > RECORDING_COST ? step->credit - RECORDING_COST : 0;
    cm_take take = take_for(step, errand);
    cm_recording recording = {0};
    cm_status status = cm_record_body(&take, &recording);
    if (step->is_away)
        come_back(step);
    if (!take.obstacle) {
        count(&step->row->recordings, CM_COUNT_STEP_RECORDINGS);
        count(&step->row->replays, CM_COUNT_STEP_REPLAYS);
        cm_keys_keep(&step->keys, key, &recording);
    } else if (cm_obstacle_may_pass(take.obstacle)) {
        cm_keys_drop(&step->keys, key);
    } else {
        key->obstacle = take.obstacle;
    }
    cm_recording_free(&recording);
    if (take.took_temporaries)
        cm_keys_trim(&step->keys, false);
    cm_keys_tidy(&step->keys);
    if (take.obstacle)
        step->row->obstacle = take.obstacle;
    return take.has_run ? status : call_in_turn(step, errand, NULL);
}

static cm_status watch(cm_step *step, const cm_errand *errand, size_t size)
{
    cm_cast cast = {0};
    const char *obstacle;
    go_away(step);
    cm_status status = cm_watch_body(errand, &cast, &obstacle);
    come_back(step);
    if (obstacle)
        step->row->obstacle = obstacle;
    if (obstacle && cm_obstacle_may_pass(obstacle)) {
        cm_cast_free(&cast);
        return status;
    }
    cm_key *key = cm_keys_add(&step->keys, errand->arguments, size, errand->queue.device, &cast);
    if (key)
        key->obstacle = obstacle;
    return status;
}

static cm_key *find(cm_step *step, const cm_key *after, const cm_errand *errand, size_t size)
{
    return cm_keys_find(&step->keys, after, errand->arguments, size, errand->queue.device);
}

static cm_status run(cm_step *step, const cm_errand *errand, size_t size)
{
    earn(step, 1);
    for (cm_key *key = NULL; (key = find(step, key, errand, size));) {
        bool launched = false;
        cm_status status = key->recording.graph
                               ? cm_recording_play(&key->recording, &errand->queue, &launched)
                               : CM_OK;
        if (!launched && !cm_cast_fits(&key->recording.cast))
            continue;
        key->last_run = step->keys.runs;
        if (launched) {
            earn(step, REPLAY_CREDIT);
            count(&step->row->replays, CM_COUNT_STEP_REPLAYS);
            return cm_blame(status, "cm_step_run", step->name);
        }
        if (key->obstacle || key->recording.graph)
            return call_in_turn(step, errand, key->obstacle);
        if (++key->sightings < PROOF && step->credit < RECORDING_COST)
            return call_in_turn(step, errand, "has arguments or buffers that change too often");
        return record(step, key, errand);
    }
    return watch(step, errand, size);
}

static cm_key *find_fitting(cm_step *step, const cm_errand *errand, size_t size)
{
    cm_key *key = NULL;
    while ((key = find(step, key, errand, size)) && !cm_cast_fits(&key->recording.cast))
        continue;
    return key;
}

/* Notes a rehearsal's work under its key, and compares it with the last. */
static cm_status compare(cm_key *key, const cm_take *take, cm_recording *recording)
{
    bool differs = key->digest && (take->obstacle || key->digest != take->digest);
    if (!key->recording.temporaries.items) { /* so that they keep their addresses */
        key->recording.temporaries = recording->temporaries;
        recording->temporaries = (__typeof__(recording->temporaries)){0};
    }
    key->digest = take->digest;
    key->obstacle = take->obstacle;
    if (differs)
        return cm_fail(
            CM_ERROR_CHECK,
            "the body queues other work than it did for the same arguments, "
            "which a replay would miss; keep what changes in the arguments or in a buffer");
    return CM_OK;
}

/* Captures the body as a recording would. The casts disagree if another thread has changed a
 * buffer just now. */
static cm_status rehearse(cm_step *step, cm_key *key, const cm_errand *errand)
{
    key->last_run = step->keys.runs;
    step->row->obstacle = key->obstacle ? key->obstacle : "runs in checking mode";
    if (key->obstacle || make_stream(step, errand->queue.device) != CM_OK)
        return CM_OK;
    cm_take take = take_for(step, errand);
    cm_recording recording = {0};
    take.is_rehearsal = true;
    take.is_concurrent = false; /* or free memory would decide the addresses of temporaries */
    cm_status status = cm_record_body(&take, &recording);
    if (!cm_obstacle_may_pass(take.obstacle) &&
        cm_cast_agrees(&key->recording.cast, &recording.cast))
        status = cm_first_failure(status, compare(key, &take, &recording));
    cm_recording_free(&recording);
    cm_keys_tidy(&step->keys);
    return cm_blame(status, "cm_step_run", step->name);
}

/* Only a key that has been watched is rehearsed: the body's calls may not suit the buffers that its
 * swaps leave. */
static cm_status run_and_check(cm_step *step, const cm_errand *errand, size_t size)
{
    cm_key *key = find_fitting(step, errand, size);
    if (key) {
        cm_status checked = rehearse(step, key, errand);
        return cm_first_failure(call_in_turn(step, errand, NULL), checked);
    }
    step->row->obstacle = "runs in checking mode";
    CM_TRY(watch(step, errand, size));
    key = find_fitting(step, errand, size);
    return key ? rehearse(step, key, errand) : CM_OK;
}

static cm_status prepare(cm_step *step, const void *arguments, size_t size)
{
    CM_TRY(cm_require(step));
    CM_TRY(size > 0 ? cm_require(arguments) : CM_OK);
    if (size > CM_MAX_STEP_ARGUMENTS)
        return cm_fail(CM_ERROR_RANGE, "%zu bytes of arguments exceed the limit of %d", size,
                       CM_MAX_STEP_ARGUMENTS);
    CM_TRY(cm_runtime_start());
    const cm_observer *outer = cm_observing();
    return outer ? outer->notice(&(cm_notice){CM_DEED_ASK, .token = &step->token}) : CM_OK;
}

cm_status cm_step_run(cm_step *step, const void *arguments, size_t size, cm_stream stream)
{
    cm_status status = prepare(step, arguments, size);
    if (status != CM_OK)
        return cm_blame(status, __func__, step ? step->name : NULL);
    cm_add(&step->row->runs, 1);
    cm_errand errand = {step->body, arguments, {.stream = stream}};
    if (is_in_step || !cm_settings[CM_SETTING_STEPS])
        return call_body(step, &errand,
                         is_in_step ? "runs inside another step"
                                    : "runs with the setting steps=off");
    int device = CM_CURRENT_DEVICE;
    if (cm_runtime_device(&device) != CM_OK ||
        cm_backend->identify(stream, device, &errand.queue) != CM_OK) {
        errand.queue.stream = stream;
        return call_body(step, &errand, "runs on a stream that captures, or has failed");
    }
    pthread_mutex_lock(&step->lock);
    while (step->is_away)
        pthread_cond_wait(&step->is_back, &step->lock);
    is_in_step = true;
    step->keys.runs++;
    status = cm_checking() ? run_and_check(step, &errand, size) : run(step, &errand, size);
    is_in_step = false;
    pthread_mutex_unlock(&step->lock);
    return status;
}
