/* Calls that run on a thread of their own. They must not use cmocka's assertions or own anything.
 */
#ifndef TEST_ERRANDS_H
#define TEST_ERRANDS_H

#include <cmbuffer.h>

CM_BEGIN_DECLS

typedef struct errand errand;

/* If the test fails first, the teardown joins the thread, and `argument` must last until then. */
errand *start_errand(cm_status (*call)(void *), void *argument);
errand *start_errand_with_stack(cm_status (*call)(void *), void *argument, size_t stack_size);

bool errand_has_begun(const errand *task);
bool errand_is_done(const errand *task);

/* Joins the thread, and asserts that the call succeeded. */
void finish_errand(errand *task);

/* Starts and finishes one. */
void run_errand(cm_status (*call)(void *), void *argument);

/* cm_release(), and cm_buffer_wait() for all bytes, in the form that an errand takes. */
cm_status call_release(void *access);
cm_status call_wait(void *buffer);

CM_END_DECLS

#endif
