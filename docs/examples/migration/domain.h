#ifndef DOMAIN_H
#define DOMAIN_H

#include "physics.h"

struct domain {
    cm_buffer *particles;
    cm_buffer *outbox; /* The particles that left in the last step. */
    cm_stream stream;
};

struct domain domain_open(const particle *particles, size_t count);
void domain_step(struct domain *domain);
void domain_receive(struct domain *domain, cm_buffer *arrivals);
void domain_close(struct domain *domain);

#endif
