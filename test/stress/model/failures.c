/* The failure that a bad list in an index buffer leaves for a later call. */
#include "world.h"

/* An index below the base is padding. */
bool passes_the_end(const shape *where)
{
    for (size_t i = 0; where->region.index_buffer && i < where->count; i += where->region.width)
        if (where->at[i] == SKIPPED && where->records[i / where->region.width] >= 0)
            return true;
    return false;
}

void bad_list_met(handle *buffer, bool certainly)
{
    failures *pending = &storage_of(buffer)->failures;
    pending->most++;
    if (certainly && !pending->is_owed) {
        pending->is_owed = true;
        pending->drains = world.drains;
    }
}

void may_report(handle *buffer, const shape *where)
{
    failures *pending = &storage_of(buffer)->failures;
    if (pending->most == 0)
        return;
    calls_may_report(pending);
    if (pending->is_owed && pending->drains < world.drains && where->count > 0)
        must_refuse(CM_ERROR_RANGE);
}

/* For the model's own waits, which meet no fault. */
void wait_for_all_of(handle *buffer)
{
    failures *pending = &storage_of(buffer)->failures;
    cm_status status;
    while ((status = cm_buffer_wait(buffer->buffer, cm_all())) == CM_ERROR_RANGE && pending->most)
        failure_reported(pending);
    must(status);
}

/* Before a drop, since a failure that outlives its buffer would meet any other. */
void hear_failures_of(handle *buffer)
{
    if (storage_of(buffer)->failures.most == 0)
        return;
    must(cm_device_synchronize(cm_buffer_device(buffer->buffer)));
    wait_for_all_of(buffer);
}

void failure_reported(failures *pending)
{
    pending->most--;
    pending->is_owed = false;
}

/* Follows the call with the bad list at once. Each of these calls has to wait for its kernel. */
void demand_failure(handle *buffer, bool was_written)
{
    const shape all = range_shape(0, size_of(buffer));
    const size_t choice = below(was_written ? 6 : 2);
    if (all.count == 0 || choice == 1 || choice > 3 || !storage_of(buffer)->failures.is_owed)
        return;
    must_refuse(CM_ERROR_RANGE);
    if (choice == 0) {
        journal("wait b%u", buffer->id);
        may_report(buffer, &all);
        CALL(cm_buffer_wait(buffer->buffer, cm_all()));
    } else if (choice == 2) {
        access_once(buffer, &all, (use){CM_HOST, one_in(2) ? CM_READ : CM_READ_WRITE, NULL, true});
    } else {
        read_into(buffer, &all, temporary(all.count), undefined_cells(all.count), NULL);
    }
}

/* After a call that was to write `to`. `from` may be NULL. */
void follow_lists(handle *target, const shape *to, const shape *from, bool succeeded)
{
    if (!passes_the_end(to) && !(from && passes_the_end(from)))
        return;
    bad_list_met(target, succeeded);
    bool was_written = false;
    for (size_t i = 0; i < to->count; i++)
        was_written |= to->at[i] != SKIPPED && !(from && from->at[i] == SKIPPED);
    if (succeeded)
        demand_failure(target, was_written);
}
