/* No thread blocks while it holds a storage's lock. Code that may block pauses first: that lets go
 * of whatever locks its call has, and resuming takes them back. So after a pause, a storage may
 * have changed outside the bytes that the call has claimed. Pauses nest. */
#ifndef CM_BASE_PAUSE_H
#define CM_BASE_PAUSE_H

#include <cmbuffer/status.h>

typedef struct cm_pausable {
    void (*let_go)(struct cm_pausable *locks);
    void (*take_back)(struct cm_pausable *locks);
} cm_pausable;

/* What this thread must let go of, or NULL. */
extern _Thread_local cm_pausable *cm_held_locks;

cm_pausable *cm_pause(void);
void cm_resume(cm_pausable *paused);

/* Evaluates an expression that gives a status, in a pause. */
#define CM_PAUSED(expression)                                                                      \
    __extension__({                                                                                \
        cm_pausable *paused_ = cm_pause();                                                         \
        cm_status result_ = (expression);                                                          \
        cm_resume(paused_);                                                                        \
        result_;                                                                                   \
    })

#endif
