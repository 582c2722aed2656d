#include "step/rules.h"

const char cm_out_of_memory[] = "could not be recorded for lack of memory";
const char cm_met_failure[] = "has met a failure";

static const char *judge_stream(const cm_queue *queue, cm_stream stream)
{
    bool are_legacy =
        (uintptr_t)stream <= 1 && (uintptr_t)queue->stream <= 1; /* it has two names */
    return stream == queue->stream || are_legacy ? NULL : "uses another stream";
}

static const char *judge_buffer(cm_cast *cast, const cm_queue *queue, cm_buffer *buffer)
{
    const cm_role *role = cm_cast_find(cast, buffer);
    if (!role && buffer->references <= 0)
        return "uses a buffer that has ended";
    if (!role && !(role = cm_cast_add(cast, buffer)))
        return cm_out_of_memory;
    if (!role->storage)
        role = cm_cast_find(cast, buffer->root);
    return role->facts.device == queue->device ? NULL : "uses a buffer on another device";
}

/* The storage that `role` has by now is another's, if the body has swapped them. */
static cm_role *first_owner(const cm_cast *cast, const cm_buffer *buffer)
{
    return &cast->roles.items[cm_cast_find(cast, buffer->root)->successor];
}

static bool has_exposed_shadow(const cm_facts *facts)
{
    return facts->exposed & (facts->flags & CM_BUFFER_SINGLE_COPY ? CM_HOST | CM_DEVICE : CM_HOST);
}

static bool undergoes(const cm_role *role, cm_deed deed)
{
    return role->deeds & 1U << deed;
}

static const char host_operand[] = "has an operand in host memory";

static bool has_device_side(const cm_role *role)
{
    return role->is_temporary || role->facts.device_address || role->facts.is_spilled;
}

static const char *judge_memory(const cm_role *role)
{
    const cm_facts *facts = &role->facts;
    bool downloads = undergoes(role, CM_DEED_DOWNLOAD), fills = undergoes(role, CM_DEED_FILL);
    if (downloads && (role->is_temporary || facts->flags & CM_BUFFER_PAGEABLE))
        return "prefetches to the shadow of a temporary, or to a pageable one";
    if ((downloads || fills) && has_exposed_shadow(facts))
        return "fills or prefetches to an exposed shadow";
    if ((downloads || fills || undergoes(role, CM_DEED_COPY)) && !has_device_side(role))
        return host_operand;
    return NULL;
}

const char *cm_judge_sides(const cm_role *role)
{
    const char *obstacle = judge_memory(role);
    if (obstacle)
        return obstacle;
    if (role->facts.is_spilled && role->deeds & CM_DEEDS_ON_BYTES)
        return "uses more buffers than the budget holds";
    if (undergoes(role, CM_DEED_UPLOAD) && !has_device_side(role))
        return host_operand;
    if (undergoes(role, CM_DEED_DOWNLOAD) && role->facts.size > 0 && !role->facts.has_pinned_shadow)
        return "prefetches to a shadow that is missing, or could not be pinned";
    return NULL;
}

static const char *judge_operand(cm_cast *cast, const cm_queue *queue, cm_buffer *buffer,
                                 cm_deed deed)
{
    const char *obstacle = judge_buffer(cast, queue, buffer);
    if (obstacle)
        return obstacle;
    cm_role *role = first_owner(cast, buffer);
    role->deeds |= 1U << deed;
    role->uses_shadow |= deed == CM_DEED_DOWNLOAD || deed == CM_DEED_ASK_SHADOW;
    return judge_memory(role);
}

static const char *judge_swap(cm_cast *cast, cm_buffer *const *buffers)
{
    if (!buffers[0] || !buffers[1] || buffers[0]->root != buffers[0] ||
        buffers[1]->root != buffers[1])
        return "makes a call that is refused";
    if (cm_cast_find(cast, buffers[0])->is_temporary !=
        cm_cast_find(cast, buffers[1])->is_temporary)
        return "swaps a temporary with a buffer that lasts";
    return NULL;
}

const char *cm_judge_call(cm_cast *cast, const cm_queue *queue, const cm_notice *notice)
{
    if (notice->deed == CM_DEED_OTHER)
        return notice->obstacle;
    const char *obstacle = notice->stream ? judge_stream(queue, *notice->stream) : NULL;
    if (!obstacle && notice->token && !cm_cast_add_token(cast, notice->token))
        return cm_out_of_memory;
    for (size_t i = 0; i < notice->count && !obstacle; i++) {
        bool is_list_of_a_fill = i > 0 && notice->deed == CM_DEED_FILL;
        if (notice->buffers[i])
            obstacle = judge_operand(cast, queue, notice->buffers[i],
                                     is_list_of_a_fill ? CM_DEED_COPY : notice->deed);
    }
    return obstacle || notice->deed != CM_DEED_SWAP ? obstacle : judge_swap(cast, notice->buffers);
}

const char *cm_judge_requests(cm_cast *cast, const cm_queue *queue, const cm_request *requests,
                              size_t count, cm_stream stream)
{
    const char *obstacle = judge_stream(queue, stream);
    for (const cm_request *request = requests; request < requests + count && !obstacle; request++) {
        obstacle = request->buffer ? judge_operand(cast, queue, request->buffer, CM_DEED_UPLOAD)
                                   : "makes a call that is refused";
        if (!obstacle && request->region.kind == CM_REGION_INDEXED)
            obstacle = request->region.index_buffer
                           ? judge_buffer(cast, queue, request->region.index_buffer)
                           : "has an index list in host memory";
    }
    return obstacle;
}

const char *cm_judge_new_buffer(cm_cast *cast, const cm_queue *queue, cm_buffer *made)
{
    const cm_storage *storage = made->storage;
    if (storage->flags & (CM_BUFFER_LAZY_DEVICE | CM_BUFFER_SINGLE_COPY) ||
        storage->device != queue->device)
        return "makes a buffer that is lazy, a single copy or on another device";
    return cm_cast_add_temporary(cast, made) ? NULL : cm_out_of_memory;
}

const char *cm_judge_reference(cm_cast *cast, cm_buffer *buffer, int change)
{
    cm_role *role = cm_cast_add(cast, buffer);
    if (!role)
        return cm_out_of_memory;
    role->references += change;
    return role->references < 0 ? "drops a reference that it did not make" : NULL;
}

const char *cm_judge_end(const cm_cast *cast, long open_accesses, cm_status status)
{
    if (status != CM_OK)
        return cm_met_failure;
    if (open_accesses != 0)
        return "leaves an access open";
    CM_EACH (role, cast->roles)
        if (role->references > 0)
            return "keeps a buffer, or a reference to one";
    return NULL;
}
