#include "base/hooks.h"

#include "base/heap.h"

#include <stdlib.h>

_Thread_local struct cm_hooks cm_hooks;
atomic_int cm_live_steps;
void (*_Atomic cm_trim_steps)(bool for_good);

cm_token *cm_token_hold(cm_token_slot *slot)
{
    cm_token *token = *slot, *made = token ? NULL : cm_reallocate(NULL, sizeof *made);
    if (made) {
        *made = (cm_token){.holders = 1};
        if (atomic_compare_exchange_strong(slot, &token, made))
            token = made;
        else
            free(made);
    }
    if (token)
        token->holders++;
    return token;
}

void cm_token_drop(cm_token *token)
{
    if (token && --token->holders == 0)
        free(token);
}

void cm_token_end(cm_token_slot *slot)
{
    cm_token *token = *slot;
    if (token) {
        token->has_ended = true;
        *slot = NULL;
        cm_token_drop(token);
    }
}
