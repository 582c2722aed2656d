/* Threads that each repeat a round on a stream of their own. */
#ifndef WORKERS_H
#define WORKERS_H

#include <suite.h>

#include <pthread.h>
#include <sched.h>

enum {
    THREADS = 8,
    ROUNDS = 300,
    WORDS = 256,
    BYTES = WORDS * sizeof(uint32_t)
};

/* cmocka's assertions only work on the main thread. */
#define insist(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))
#define insist_ok(call) insist((call) == CM_OK)
#define until_not_busy(call)                                                                       \
    do {                                                                                           \
        cm_status status;                                                                          \
        while (may_pass(status = (call)))                                                          \
            sched_yield();                                                                         \
        insist_ok(status);                                                                         \
    } while (0)

static bool shares_too_little; /* the threads' open accesses may take all of the budget */

static inline bool may_pass(cm_status status)
{
    return status == CM_ERROR_BUSY || (shares_too_little && status == CM_ERROR_DEVICE_MEMORY);
}

static inline void give_up(const char *condition, int line)
{
    fprintf(stderr, "%s:%d: %s is false\n  %s\n", __FILE__, line, condition, cm_last_error());
    abort();
}

typedef struct worker {
    pthread_t thread;
    size_t number;
    cm_stream stream;
    void (*round)(const struct worker *self, uint32_t number);
} worker;

static inline void *work(void *argument)
{
    worker *self = argument;
    insist_ok(cm_stream_create_non_blocking(CM_CURRENT_DEVICE, &self->stream));
    for (uint32_t i = 0; i < ROUNDS; i++) {
        self->round(self, i);
        sched_yield();
    }
    insist_ok(cm_stream_synchronize(self->stream));
    return NULL;
}

static inline void run_threads(size_t count, void (*round)(const worker *, uint32_t))
{
    worker workers[THREADS];
    for (size_t i = 0; i < count; i++) {
        workers[i] = (worker){.number = i, .round = round};
        insist(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (size_t i = 0; i < count; i++)
        insist(pthread_join(workers[i].thread, NULL) == 0);
    for (size_t i = 0; i < count; i++)
        insist_ok(cm_stream_destroy(workers[i].stream));
}

static inline cm_buffer *filled(size_t size, uint32_t value, cm_stream stream)
{
    cm_buffer *buffer = NULL;
    insist_ok(cm_buffer_create(size, &(cm_buffer_options){.name = "shared"}, &buffer));
    insist_ok(cm_buffer_fill(buffer, cm_all(), &value, sizeof value, stream));
    return buffer;
}

/* Every change here is to all words at once, so two that differ show a torn one. */
static inline uint32_t common_value(const void *data, size_t size)
{
    const uint32_t *words = data;
    for (size_t i = 1; i < size / sizeof *words; i++)
        insist(words[i] == words[0]);
    return words[0];
}

static inline uint32_t value_of(cm_buffer *buffer, cm_stream stream)
{
    uint32_t words[THREADS * WORDS];
    until_not_busy(cm_buffer_read(buffer, cm_all(), words, stream));
    return common_value(words, cm_buffer_size(buffer));
}

#endif
