#include "suite.h"

enum {
    MAX_TESTS = 512,
    MAX_TEXT = 160
};

static struct CMUnitTest tests[MAX_TESTS];
static struct entry {
    char name[MAX_TEXT];
    CMUnitTestFunction body;
} entries[MAX_TESTS];
static size_t test_count;
static char last_note[MAX_TEXT];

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
    const struct entry *entry = *state;
    entry->body(state);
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

void register_test(const char *prefix, const char *file, const char *name, CMUnitTestFunction test)
{
    if (test_count == MAX_TESTS)
        abort();
    struct entry *entry = &entries[test_count];
    const char *topic = basename(file);
    snprintf(entry->name, MAX_TEXT, "%s%.*s/%s", prefix, (int)strcspn(topic, "."), topic, name);
    entry->body = test;
    tests[test_count++] = (struct CMUnitTest){entry->name, run, harness_setup, teardown, entry};
}

int main(int argc, char **argv)
{
    harness_start(argc, argv);
    return _cmocka_run_group_tests(argv[0], tests, test_count, NULL, NULL) != 0;
}
