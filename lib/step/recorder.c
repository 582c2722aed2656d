#include "step/recorder.h"

#include "base/digest.h"
#include "memory/budget.h"
#include "step/edges.h"
#include "step/pairs.h"
#include "step/rules.h"
#include "transfer/devices.h"

#include <stdlib.h>
#include <string.h>

/* Reusing a temporary's memory orders work, so a concurrent step first takes this much. Under a
 * budget that would spill buffers. */
#define CONCURRENT_TEMPORARIES (64 * CM_MIB)

typedef enum phase {
    RECORDING,
    DISCARDING, /* nothing of this call of the body will run */
    PASSED_ON,  /* the graph so far was launched, and the body goes on by itself */
} phase;

typedef struct recorder {
    cm_take *take;
    cm_recording *recording;
    cm_queue queue; /* the recorded one */
    phase phase;
    cm_status status; /* of keeping the records of a launch */
    size_t digested;  /* nodes */
    cm_stand_ins stand_ins;
    cm_edges edges;
    cm_pairs pairs;
} recorder;

static _Thread_local recorder *current;

static const char stray[] = "has a writing access with no work on the step's stream";

static void discard(const char *obstacle)
{
    if (current->phase == RECORDING)
        current->take->obstacle = obstacle;
    current->phase = DISCARDING;
    current->pairs.must_save = true;
}

static bool will_run(void)
{
    return current->phase == RECORDING && !current->take->is_rehearsal;
}

static bool succeeds(cm_status status)
{
    if (status != CM_OK)
        discard(cm_met_failure);
    return status == CM_OK;
}

static bool sets_edges(void)
{
    return current->take->is_concurrent && current->phase == RECORDING;
}

/* Ends the capture, and launches it unless it is to be discarded. */
static bool launch(void)
{
    cm_take *take = current->take;
    cm_recording *recording = current->recording;
    bool wanted = will_run();
    if (cm_backend->end_recording(&current->queue, wanted ? &recording->graph : NULL) != CM_OK ||
        !wanted)
        return false;
    take->took_temporaries = cm_stand_ins_settle(&current->stand_ins);
    recording->open_on = current->pairs.open.count > 0 ? take->own : NULL;
    cm_status status = cm_recording_play(recording, &take->errand->queue, &take->has_run);
    cm_stand_ins_return_leases(&current->stand_ins);
    current->status = take->has_run ? status : CM_OK;
    return take->has_run;
}

static void drop_temporaries(void)
{
    CM_EACH (role, current->recording->cast.roles)
        if (role->is_temporary && role->storage && role->references == 0) {
            role->storage = NULL;
            cm_buffer_decref(role->buffer);
        }
}

/* For a call that the recording cannot hold. On success, the call must go ahead as if no one
 * observed it. Otherwise what was recorded cannot run first, and so the call must not either. */
static cm_status pass_on(const char *obstacle)
{
    const cm_observer *observer = cm_hooks.observer;
    cm_take *take = current->take;
    if (will_run()) {
        take->obstacle = obstacle;
        cm_hooks.observer = NULL;
        if (launch()) {
            current->phase = PASSED_ON;
            take->on_passing(take->step);
            drop_temporaries();
            return cm_first_failure(current->status,
                                    cm_queue_follow(take->own, &take->errand->queue));
        }
        cm_hooks.observer = observer;
        succeeds(cm_backend->begin_recording(&current->queue)); /* which swallows the rest */
    }
    discard(obstacle);
    return cm_fail(CM_ERROR_CAPTURE, "the step's body %s", obstacle);
}

/* A body that cannot go on by itself must not fail for memory that only the take lacks. */
static cm_buffer *stand_in_for(const cm_buffer *buffer, cm_deed deed)
{
    cm_buffer *stand_in = cm_stand_in_for(&current->stand_ins, buffer, deed);
    if (stand_in || will_run())
        return stand_in;
    discard(cm_out_of_memory);
    return cm_stand_ins_pretend(&current->stand_ins, buffer)
               ? cm_stand_in_for(&current->stand_ins, buffer, deed)
               : NULL;
}

/* A temporary's handle differs from run to run, and a question is no work. */
static void digest_call(const cm_notice *notice)
{
    uint64_t *digest = &current->take->digest;
    if (notice->deed == CM_DEED_ASK || notice->deed == CM_DEED_ASK_SHADOW)
        return;
    const uintptr_t call[] = {notice->deed, (uintptr_t)notice->token};
    cm_digest(digest, call, sizeof call);
    cm_digest(digest, notice->detail, notice->detail_size);
    for (size_t i = 0; i < notice->count; i++) {
        const cm_buffer *root = notice->buffers[i] ? notice->buffers[i]->root : NULL;
        if (root && !cm_cast_find(&current->recording->cast, root)->is_temporary)
            cm_digest(digest, &(uintptr_t){(uintptr_t)root}, sizeof(uintptr_t));
    }
}

static cm_status notice(const cm_notice *notice)
{
    cm_cast *cast = &current->recording->cast;
    const char *obstacle = cm_judge_call(cast, &current->queue, notice);
    for (size_t i = 0; i < notice->count && !obstacle; i++)
        if (notice->buffers[i] && !stand_in_for(notice->buffers[i], notice->deed))
            obstacle = cm_out_of_memory;
    if (obstacle)
        return pass_on(obstacle);
    if (current->take->is_rehearsal)
        digest_call(notice);
    if (notice->deed == CM_DEED_SWAP)
        cm_cast_swap(cast, notice->buffers[0], notice->buffers[1]);
    for (size_t i = 0; i < notice->count; i++)
        if (notice->buffers[i])
            notice->buffers[i] = cm_cast_find(cast, notice->buffers[i])->stand_in;
    return CM_OK;
}

static cm_double *double_of(cm_storage *own, cm_side side)
{
    return cm_double_of(cm_side_block(own, side == CM_HOST ? CM_HOST : CM_DEVICE));
}

static cm_span addresses_of(const cm_double *memory)
{
    return cm_place_addresses(&memory->block.place, (cm_span){0, memory->block.size});
}

/* A buffer may wrap another's memory, and then only the stream kept their work in order. */
static void touch(cm_double *memory, const cm_grid *bytes, cm_boxes *boxes, bool writes)
{
    if (sets_edges())
        succeeds(cm_edges_touch(&current->edges, &memory->last_touch, bytes, boxes, writes));
    if (!current->stand_ins.has_wrapped_memory)
        return;
    CM_EACH (other, current->stand_ins.doubles)
        if (sets_edges() && *other != memory &&
            cm_span_overlaps(addresses_of(*other), addresses_of(memory)))
            succeeds(cm_edges_touch(&current->edges, &(*other)->last_touch, &cm_all_bytes, NULL,
                                    writes));
}

static void note(const cm_claim *claim)
{
    size_t role = double_of(claim->storage, CM_DEVICE)->role;
    cm_digest(&current->take->digest, &role, sizeof role);
    cm_digest(&current->take->digest, &claim->bytes, sizeof claim->bytes);
    if (claim->bytes.width > 0 && !cm_recording_note(current->recording, role, claim))
        discard(cm_out_of_memory);
}

/* Only the body's own nodes count: the library's have padding, and their claims say it all. */
static void digest_nodes(bool are_the_bodys)
{
    size_t first = current->digested;
    if (current->take->is_rehearsal &&
        succeeds(cm_backend->count_nodes(&current->queue, &current->digested)) && are_the_bodys)
        succeeds(cm_backend->digest_nodes(&current->queue, first, &current->take->digest));
}

static void begin_work(const cm_claims *set)
{
    digest_nodes(true);
    if (sets_edges())
        succeeds(cm_edges_begin(&current->edges));
    for (const cm_claim *claim = set->items; claim < set->items + set->count; claim++) {
        touch(double_of(claim->storage, CM_DEVICE), &claim->bytes, claim->boxes, claim->writes);
        if (claim->side == CM_HOST)
            touch(double_of(claim->storage, CM_HOST), &claim->bytes, NULL, true);
    }
    if (sets_edges())
        succeeds(cm_edges_set(&current->edges));
}

/* A call reads before it writes. In any other order, a write would seem to make the fetch of the
 * same bytes needless. */
static void end_work(const cm_claims *set, cm_status status)
{
    for (int reads = 1; reads >= 0; reads--)
        for (size_t i = 0; i < set->count && succeeds(status); i++)
            if (reads == (set->items[i].fetches || !set->items[i].writes))
                note(&set->items[i]);
    if (sets_edges())
        succeeds(cm_edges_end(&current->edges));
    digest_nodes(false);
}

/* A recording holds the memory of all its calls at once, so it may lack what the body would not.
 * For work that will never run, any memory does. */
static cm_status take_memory(int kind, size_t size, cm_block **out)
{
    cm_status status = cm_stand_ins_take(&current->stand_ins, kind, size, out);
    if (status == CM_ERROR_DEVICE_MEMORY) {
        discard(cm_out_of_memory);
        status = cm_stand_ins_take(&current->stand_ins, CM_BLOCK_PINNED, size, out);
    }
    if (succeeds(status))
        touch(cm_double_of(*out), &cm_all_bytes, NULL, true);
    if (sets_edges())
        succeeds(cm_edges_set(&current->edges));
    return status;
}

static void give_memory(cm_block *block)
{
    cm_double_of(block)->is_free = block->kind != CM_BLOCK_STAGING;
}

static void begin_accesses(const cm_request *requests, size_t count, cm_access *out)
{
    const cm_pair *opened = &current->pairs.open.items[current->pairs.open.count - count];
    for (size_t i = 0; i < count; i++) {
        cm_claim claim = cm_pair_claim(&opened[i], &requests[i]);
        if (sets_edges())
            succeeds(cm_edges_begin(&current->edges));
        touch(double_of(claim.storage, CM_DEVICE), &claim.bytes, NULL, claim.writes);
        note(&claim);
        out[i] = opened[i].real;
    }
    if (sets_edges())
        succeeds(cm_edges_set(&current->edges));
}

static bool substitute(cm_buffer **buffer, cm_deed deed)
{
    return !*buffer || (*buffer = stand_in_for(*buffer, deed));
}

/* Gives an obstacle, or NULL and the call's status. */
static const char *acquire_stand_ins(const cm_request *requests, size_t count, cm_access *out,
                                     cm_status *status)
{
    cm_request *own = CM_RESERVE(current->pairs.open, count)
                          ? cm_reallocate(NULL, count * (sizeof *own + sizeof *out))
                          : NULL;
    bool has_all = own;
    for (size_t i = 0; i < count && has_all; i++) {
        own[i] = requests[i];
        has_all = substitute(&own[i].buffer, CM_DEED_UPLOAD) &&
                  (own[i].region.kind != CM_REGION_INDEXED ||
                   substitute(&own[i].region.index_buffer, CM_DEED_ASK));
    }
    const char *obstacle = has_all ? NULL : cm_out_of_memory;
    if (has_all) {
        const cm_observer *observer = cm_hooks.observer;
        cm_access *accesses = (void *)(own + count);
        cm_hooks.observer = NULL;
        *status = cm_acquire_all(own, count, current->queue.stream, accesses);
        if (*status != CM_OK || !cm_pairs_open(&current->pairs, requests, accesses, count))
            obstacle = *status == CM_OK ? cm_out_of_memory : cm_met_failure;
        cm_hooks.observer = observer;
    }
    free(own);
    if (!obstacle)
        begin_accesses(requests, count, out);
    return obstacle;
}

static bool acquire(const cm_request *requests, size_t count, cm_stream stream, cm_access *out,
                    cm_status *status)
{
    const char *obstacle =
        out ? cm_judge_requests(&current->recording->cast, &current->queue, requests, count, stream)
            : "makes a call that is refused";
    if (!obstacle)
        obstacle = acquire_stand_ins(requests, count, out, status);
    return !obstacle || (*status = pass_on(obstacle)) != CM_OK;
}

static bool release(cm_access *accesses, size_t count, cm_status *status)
{
    for (size_t i = 0; i < count; i++)
        if (accesses[i].private_[0] && !cm_pairs_find(&current->pairs, &accesses[i]))
            return (*status = pass_on("releases an access that it did not open")) != CM_OK;

    size_t nodes = 0;
    bool has_stray = false;
    succeeds(cm_backend->count_nodes(&current->queue, &nodes));
    for (size_t i = 0; i < count; i++) {
        cm_pair *ended = cm_pairs_find(&current->pairs, &accesses[i]);
        accesses[i] = (cm_access){0};
        if (!ended)
            continue;
        if (ended->writes && ended->nodes == nodes) {
            has_stray = true;
            current->status = cm_first_failure(current->status,
                                               cm_restore(&ended->saved, &current->pairs.guarded));
        }
        cm_pairs_end(&current->pairs, ended);
        if (sets_edges())
            succeeds(cm_edges_end(&current->edges));
    }
    if (has_stray && current->pairs.guarded.id)
        discard(stray);
    else if (has_stray)
        pass_on(stray);
    *status = CM_OK;
    return true;
}

static bool provide(cm_buffer *made, cm_status *status)
{
    cm_cast *cast = &current->recording->cast;
    const char *obstacle = cm_judge_new_buffer(cast, &current->queue, made);
    *status = CM_OK;
    if (!obstacle && stand_in_for(made, CM_DEED_UPLOAD))
        return true;
    cm_role *role = cm_cast_find(cast, made);
    if (role) /* it is an ordinary buffer after all */
        *role = (cm_role){.stand_in = role->stand_in, .successor = role->successor};
    return (*status = pass_on(obstacle ? obstacle : cm_out_of_memory)) != CM_OK;
}

/* A temporary's real buffer stays until the graph has been launched. */
static bool count_reference(cm_buffer *buffer, int change)
{
    cm_cast *cast = &current->recording->cast;
    const char *obstacle = cm_judge_reference(cast, buffer, change);
    if (obstacle && pass_on(obstacle) != CM_OK)
        return true; /* the body will be called again */
    cm_role *role = obstacle ? NULL : cm_cast_find(cast, buffer);
    if (!role || !role->is_temporary || role->references > 0)
        return false;
    cm_stand_ins_retire(&current->stand_ins, role);
    return true;
}

/* Garbage in the padding of a kernel's parameters would pass for a change. */
__attribute__((noinline)) static void clear_stack(void)
{
    char below[16 * CM_KIB];
    explicit_bzero(below, sizeof below);
}

static cm_status call_body(void)
{
    static const cm_observer observer = {notice,   acquire,         release,
                                         provide,  count_reference, begin_work,
                                         end_work, take_memory,     give_memory};
    const cm_take *take = current->take;
    cm_hooks = (struct cm_hooks){&observer, &current->queue, true};
    if (take->is_rehearsal)
        clear_stack();
    cm_status status = take->errand->body(take->errand->arguments, current->queue.stream);
    cm_hooks.observer = NULL;
    return status;
}

/* A body that had no effect keeps no reference, and no access, either. */
static void forget_body(void)
{
    while (current->pairs.open.count > 0)
        cm_pairs_end(&current->pairs, current->pairs.open.items);
    CM_EACH (role, current->recording->cast.roles)
        for (; role->references > role->is_temporary; role->references--)
            cm_buffer_decref(role->buffer);
    CM_EACH (role, current->recording->cast.roles)
        role->references = 0;
}

static cm_status finish(cm_status status)
{
    cm_take *take = current->take;
    if (take->obstacle == stray && status != CM_OK) /* the launch may just have failed */
        take->obstacle = cm_met_failure;
    if (current->phase == PASSED_ON)
        return cm_first_failure(status, cm_queue_follow(&take->errand->queue, take->own));
    const char *obstacle =
        cm_judge_end(&current->recording->cast, (long)current->pairs.open.count, status);
    if (!take->obstacle)
        take->obstacle = obstacle;
    digest_nodes(true);
    if (!launch()) {
        take->obstacle = take->obstacle || take->is_rehearsal ? take->obstacle : cm_met_failure;
        take->has_run = current->status != CM_OK; /* what could not be undone */
        forget_body();
        status = CM_OK;
    } else if (current->pairs.open.count > 0) {
        status = cm_first_failure(status, cm_queue_follow(take->own, &take->errand->queue));
    }
    drop_temporaries();
    return status != CM_OK ? status : cm_blame(current->status, "cm_step_run", NULL);
}

static void find_guarded(recorder *own)
{
    const cm_queue *queue = &own->take->errand->queue;
    if (cm_backend->follows_legacy(queue))
        own->pairs.guarded = *queue;
    else if (own->take->is_rehearsal &&
             cm_backend->identify(NULL, queue->device, &own->pairs.guarded) != CM_OK)
        own->pairs.guarded.id = 0;
}

cm_status cm_record_body(cm_take *take, cm_recording *recording)
{
    recorder own = {.take = take, .recording = recording, .queue = *take->own};
    own.queue.is_recorded = true;
    own.pairs = (cm_pairs){&recording->cast, &own.queue, .unrecorded = take->own,
                           .must_save = take->is_rehearsal};
    own.edges.queue = &own.queue;
    own.stand_ins = (cm_stand_ins){
        recording, take->temporaries, &take->errand->queue,
        .bytes_before_reuse = take->is_concurrent && !cm_has_budget() ? CONCURRENT_TEMPORARIES : 0};
    find_guarded(&own);
    if (cm_backend->begin_recording(&own.queue) != CM_OK) {
        take->obstacle = cm_met_failure;
        return CM_OK;
    }
    current = &own;
    cm_status status = finish(call_body());
    cm_pairs_free(&own.pairs);
    cm_stand_ins_free(&own.stand_ins);
    cm_edges_free(&own.edges);
    cm_hooks = (struct cm_hooks){0};
    current = NULL;
    return status;
}
