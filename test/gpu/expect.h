/* For programs that cannot use the suite: they link the static library, or check while exiting. */
#ifndef TEST_EXPECT_H
#define TEST_EXPECT_H

#include <cmbuffer.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    EXIT_SKIPPED = 77
};

#define expect(condition) check_expectation((condition), #condition, __LINE__)

static inline void check_expectation(bool holds, const char *condition, int line)
{
    if (!holds) {
        fprintf(stderr, "line %d: not %s\n  %s\n", line, condition, cm_last_error());
        _Exit(EXIT_FAILURE);
    }
}

static inline void start_or_skip(void)
{
    cm_status status = cm_init();
    if (status == CM_ERROR_NO_DEVICE)
        _Exit(EXIT_SKIPPED);
    expect(status == CM_OK);
}

#endif
