/* A suite whose tests register themselves, and need not clean up. It supplies main(). */
#ifndef TEST_SUITE_H
#define TEST_SUITE_H

#include "bytes.h"
#include "owned.h"
#include "streams.h"
#include "words.h"

#include <harness.h>
#include <kernels.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

CM_BEGIN_DECLS

/* Defines the test "<file>/<name>". */
#define SUITE_TEST(name) REGISTERED_TEST("", name)

/* Defines "bare/<file>/<name>", which cannot run under compute-sanitizer: it needs kernels to
 * overlap, huge sizes, a small stack, or the driver as it is. */
#define BARE_TEST(name) REGISTERED_TEST("bare/", name)

#define REGISTERED_TEST(prefix, name)                                                              \
    static void test_##name(void);                                                                 \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static suite_test test;                                                                    \
        register_test(&test, prefix, __FILE__, #name, test_##name);                                \
    }                                                                                              \
    static void test_##name(void)

/* Runs the following statement with `item` pointing to each element of `array`. */
#define foreach(item, array)                                                                       \
    for (__typeof__ (&(array)[0])(item) = (array); (item) < (array) + COUNT_OF(array); (item)++)

typedef struct suite_test {
    struct suite_test *next;
    char path[160];
    const char *name;
    void (*body)(void);
} suite_test;

void register_test(suite_test *test, const char *prefix, const char *file, const char *name,
                   void (*body)(void));

/* What main() does. A first argument is a pattern that picks tests, and a second one skips tests.
 * Either may match a test's whole path or only its name. --list only names them. */
int run_suite(int argc, char **argv);

/* Names the round of a loop. It is printed if the test fails. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* The shell command succeeds, and its output and errors together are `expected`. */
void assert_prints(const char *command, const char *expected);

CM_END_DECLS

#endif
