#include "domain.h"

static cm_buffer *create(const char *name, size_t size)
{
    cm_buffer *buffer;
    CHECK(cm_buffer_create(size, &(cm_buffer_options){.name = name}, &buffer));
    return buffer;
}

struct domain domain_open(const particle *particles, size_t count)
{
    struct domain domain = {create("particles", count * sizeof(particle)), create("outbox", 0),
                            NULL};
    CHECK(cm_stream_create(CM_CURRENT_DEVICE, &domain.stream));
    CHECK(cm_buffer_write(domain.particles, cm_all(), particles, domain.stream));
    return domain;
}

/* Only the lengths of the lists come to the host. */
static list_lengths drift_into_lists(struct domain *domain, cm_buffer *staying, cm_buffer *leaving)
{
    list_lengths lengths = {0, 0};
    cm_buffer *counters = create("lengths", sizeof lengths);
    CHECK(cm_buffer_write(counters, cm_all(), &lengths, domain->stream));

    cm_request uses[] = {{domain->particles, CM_READ_WRITE, cm_all()},
                         {staying, CM_OVERWRITE, cm_all()},
                         {leaving, CM_OVERWRITE, cm_all()},
                         {counters, CM_READ_WRITE, cm_all()}};
    cm_access open[4];
    CHECK(cm_acquire_all(uses, 4, domain->stream, open));
    drift_and_list(domain->stream, open[0].size / sizeof(particle),
                   (drift_args){open[0].data, open[1].data, open[2].data, open[3].data});
    CHECK(cm_release_all(open, 4));

    CHECK(cm_buffer_read(counters, cm_all(), &lengths, domain->stream));
    cm_buffer_decref(counters);
    return lengths;
}

/* Makes `target` the particles that `list` names. Both they and the list stay on the device. */
static void gather(cm_buffer *target, struct domain *domain, cm_buffer *list, size_t length)
{
    cm_region listed = cm_indexed_by(list, sizeof(int32_t), length, sizeof(particle));
    CHECK(cm_buffer_resize(target, length * sizeof(particle), domain->stream));
    CHECK(cm_buffer_copy(target, cm_all(), domain->particles, listed, domain->stream));
}

/* The temporaries come from the library's cache, and may be dropped with their work still queued.
 */
void domain_step(struct domain *domain)
{
    size_t count = cm_buffer_size(domain->particles) / sizeof(particle);
    cm_buffer *staying = create("staying", count * sizeof(int32_t));
    cm_buffer *leaving = create("leaving", count * sizeof(int32_t));
    cm_buffer *kept = create("kept", count * sizeof(particle));

    list_lengths lengths = drift_into_lists(domain, staying, leaving);
    gather(domain->outbox, domain, leaving, lengths.leaving);
    gather(kept, domain, staying, lengths.staying);
    CHECK(cm_buffer_swap(domain->particles, kept));

    cm_buffer_decref(kept);
    cm_buffer_decref(leaving);
    cm_buffer_decref(staying);
}

/* `arrivals` was filled on another domain's stream; the copy waits for that by itself. */
void domain_receive(struct domain *domain, cm_buffer *arrivals)
{
    size_t end = cm_buffer_size(domain->particles), added = cm_buffer_size(arrivals);
    CHECK(cm_buffer_resize(domain->particles, end + added, domain->stream));
    CHECK(cm_buffer_copy(domain->particles, cm_range(end, added), arrivals, cm_all(),
                         domain->stream));
}

void domain_close(struct domain *domain)
{
    cm_buffer_decref(domain->particles);
    cm_buffer_decref(domain->outbox);
    CHECK(cm_stream_destroy(domain->stream));
}
