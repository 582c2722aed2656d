/* Particles migrate between domains by index lists that a kernel produced. */
#include "domain.h"

enum {
    DOMAINS = 4,
    TOTAL = 50000,
    STEPS = 40
};

/* All of them start in domain 0, so the others grow from nothing. */
static particle at_start(size_t id)
{
    return (particle){(double)(id % 997) / 997, (double)(id % 89 + 1) / 640, id};
}

/* Follows each of the domain's particles from the start in plain C, and ticks it off. */
static size_t verify(struct domain *domain, int index, bool *seen)
{
    cm_access all;
    CHECK(cm_buffer_acquire_host(domain->particles, cm_all(), CM_READ, &all));
    const particle *particles = all.data;
    size_t count = all.size / sizeof(particle);
    for (const particle *p = particles; p < particles + count; p++) {
        EXPECT(p->id < TOTAL && !seen[p->id]);
        seen[p->id] = true;
        particle expected = at_start(p->id);
        int crossings = 0;
        for (int step = 0; step < STEPS; step++)
            crossings += drift(&expected);
        EXPECT(crossings % DOMAINS == index && p->x == expected.x && p->speed == expected.speed);
    }
    CHECK(cm_release(&all));
    return count;
}

int main(void)
{
    start_or_skip();
    static particle particles[TOTAL];
    for (size_t id = 0; id < TOTAL; id++)
        particles[id] = at_start(id);
    struct domain domains[DOMAINS];
    for (int d = 0; d < DOMAINS; d++)
        domains[d] = domain_open(particles, d == 0 ? TOTAL : 0);

    size_t migrations = 0;
    for (int step = 0; step < STEPS; step++) {
        for (int d = 0; d < DOMAINS; d++)
            domain_step(&domains[d]);
        for (int d = 0; d < DOMAINS; d++) {
            domain_receive(&domains[(d + 1) % DOMAINS], domains[d].outbox);
            migrations += cm_buffer_size(domains[d].outbox) / sizeof(particle);
        }
    }
    size_t downloaded = cm_count(NULL, CM_COUNT_DOWNLOAD_BYTES);
    printf("back end: %s\n%zu migrations, with %zu bytes downloaded\n", cm_backend_name(),
           migrations, downloaded);
    EXPECT(downloaded == sizeof(list_lengths) * DOMAINS * STEPS);

    static bool seen[TOTAL];
    size_t found = 0;
    for (int d = 0; d < DOMAINS; d++) {
        found += verify(&domains[d], d, seen);
        domain_close(&domains[d]);
    }
    EXPECT(found == TOTAL);
    printf("all %d particles are where plain C puts them\n", TOTAL);
    CHECK(cm_shutdown());
    return 0;
}
