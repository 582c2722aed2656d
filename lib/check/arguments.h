/* The mistakes that show in an operation's arguments. */
#ifndef CM_CHECK_ARGUMENTS_H
#define CM_CHECK_ARGUMENTS_H

#include "storage/operation.h"

cm_status cm_check_arguments(cm_operation *operation);

#endif
