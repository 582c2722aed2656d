#include "errands.h"

#include "suite.h"

#include <pthread.h>
#include <stdatomic.h>

struct errand {
    cm_status (*call)(void *);
    void *argument;
    pthread_t thread;
    atomic_bool begun, done;
    cm_status status;
    char message[512];
};

static void *run(void *argument)
{
    errand *task = argument;
    task->begun = true;
    task->status = task->call(task->argument);
    snprintf(task->message, sizeof task->message, "%s", cm_last_error());
    task->done = true;
    return NULL;
}

static void join(void *thread)
{
    assert_int_equal(pthread_join(*(pthread_t *)thread, NULL), 0);
}

errand *start_errand_with_stack(cm_status (*call)(void *), void *argument, size_t stack_size)
{
    errand *task = (errand *)new_memory(CM_MEMORY_PAGEABLE, sizeof *task);
    task->call = call;
    task->argument = argument;
    const size_t least = PTHREAD_STACK_MIN;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size > least ? stack_size : least);
    const int error = pthread_create(&task->thread, &attributes, run, task);
    pthread_attr_destroy(&attributes);
    assert_int_equal(error, 0);
    own(OWNED_THREAD, &task->thread, join);
    return task;
}

errand *start_errand(cm_status (*call)(void *), void *argument)
{
    return start_errand_with_stack(call, argument, 8 * MIB);
}

bool errand_has_begun(const errand *task)
{
    return task->begun;
}

bool errand_is_done(const errand *task)
{
    return task->done;
}

void finish_errand(errand *task)
{
    drop(&task->thread);
    if (task->status != CM_OK)
        fail_at(__FILE__, __LINE__, "another thread's call gave %s\n  %s",
                cm_status_name(task->status), task->message);
}

void run_errand(cm_status (*call)(void *), void *argument)
{
    finish_errand(start_errand(call, argument));
}

cm_status call_release(void *access)
{
    return cm_release(access);
}

cm_status call_wait(void *buffer)
{
    return cm_buffer_wait(buffer, cm_all());
}
