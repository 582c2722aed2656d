#include "base/pause.h"

_Thread_local cm_pausable *cm_held_locks;

cm_pausable *cm_pause(void)
{
    cm_pausable *locks = cm_held_locks;
    if (locks) {
        cm_held_locks = NULL;
        locks->let_go(locks);
    }
    return locks;
}

void cm_resume(cm_pausable *paused)
{
    if (paused) {
        paused->take_back(paused);
        cm_held_locks = paused;
    }
}
