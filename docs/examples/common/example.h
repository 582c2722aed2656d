/* What all the C examples share: they stop at the first failure, and say why. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <cmbuffer.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) ((call) == CM_OK ? (void)0 : die(__FILE__, __LINE__, cm_last_error()))
#define EXPECT(condition) ((condition) ? (void)0 : die(__FILE__, __LINE__, "expected " #condition))

__attribute__((noreturn)) static inline void die(const char *file, int line, const char *message)
{
    fprintf(stderr, "%s:%d: %s\n", file, line, message);
    exit(EXIT_FAILURE);
}

/* Test runners read exit status 77 as "skipped", which suits CM_BACKEND=cuda without a GPU. */
static inline void start_or_skip(void)
{
    if (cm_init() == CM_ERROR_NO_DEVICE) {
        fprintf(stderr, "%s\n", cm_last_error());
        exit(77);
    }
    CHECK(cm_init());
}

#endif
