/* The back end in use, which core/runtime.c chooses. */
#include "backend/backend.h"

const cm_backend_table *cm_backend;
int cm_backend_devices;
