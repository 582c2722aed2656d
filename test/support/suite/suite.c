#include "suite.h"

#include <fnmatch.h>

static suite_test *first_test, **end_of_tests = &first_test;
static size_t test_count;
static char last_note[160];

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_note, sizeof last_note, format, arguments);
    va_end(arguments);
}

void assert_prints(const char *command, const char *expected)
{
    char text[4096];
    snprintf(text, sizeof text, "%s 2>&1", command);
    FILE *output = popen(text, "r");
    assert_non_null(output);
    text[fread(text, 1, sizeof text - 1, output)] = '\0';
    int status = pclose(output);
    assert_string_equal(text, expected);
    assert_int_equal(status, 0);
}

/* A failure jumps out of the body, which leaves the note for the teardown. */
static void run(void **state)
{
    const suite_test *test = *state;
    /* Freeing what earlier tests have left would wait for a gated kernel. */
    if (strncmp(test->path, "bare/", 5) == 0)
        assert_ok(cm_trim());
    test->body();
    last_note[0] = '\0';
}

static int teardown(void **state)
{
    if (last_note[0])
        print_error("while at: %s\n", last_note);
    last_note[0] = '\0';
    release_owned();
    return harness_teardown(state);
}

void register_test(suite_test *test, const char *prefix, const char *file, const char *name,
                   void (*body)(void))
{
    *test = (suite_test){.name = name, .body = body};
    const char *topic = basename(file);
    snprintf(test->path, sizeof test->path, "%s%.*s/%s", prefix, (int)strcspn(topic, "."), topic,
             name);
    *end_of_tests = test;
    end_of_tests = &test->next;
    test_count++;
}

static bool matches(const suite_test *test, const char *pattern)
{
    return fnmatch(pattern, test->path, 0) == 0 || fnmatch(pattern, test->name, 0) == 0;
}

int run_suite(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (const suite_test *test = first_test; test; test = test->next)
            printf("[ TEST     ] %s\n", test->path);
        return EXIT_SUCCESS;
    }
    harness_start();
    struct CMUnitTest *chosen = calloc(test_count, sizeof *chosen);
    if (!chosen)
        abort();
    size_t count = 0;
    for (suite_test *test = first_test; test; test = test->next)
        if ((argc < 2 || matches(test, argv[1])) && (argc < 3 || !matches(test, argv[2])))
            chosen[count++] = (struct CMUnitTest){test->path, run, harness_setup, teardown, test};
    if (count == 0)
        fprintf(stderr, "%s: no test matches\n", argv[0]);
    const bool passed = count && _cmocka_run_group_tests(argv[0], chosen, count, NULL, NULL) == 0;
    free(chosen);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
