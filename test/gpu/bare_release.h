#ifndef TEST_BARE_RELEASE_H
#define TEST_BARE_RELEASE_H

#include <cmbuffer.h>

typedef struct late_release {
    cm_access access;
    cm_status status;
} late_release;

/* Takes a late_release. */
void release_in_host_function(void *argument);

#endif
