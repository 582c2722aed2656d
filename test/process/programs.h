/* Shell commands for the programs of this folder. */
#ifndef TEST_PROGRAMS_H
#define TEST_PROGRAMS_H

#include <suite.h>

#define PROGRAM(name) " '" PROGRAMS "/" name "' "

/* Goes before a command's own variables, and removes the caller's but for the back end. */
#define ONLY "unset $(env | grep -io '^cm_[a-z0-9_]*' | grep -v '^CM_BACKEND$'); env "

#endif
