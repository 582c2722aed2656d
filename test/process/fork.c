/* A program with buffers may start other programs. */
#include <suite.h>

#include <sys/wait.h>
#include <unistd.h>

SUITE_TEST(a_fork_leaves_pinned_shadows_alone)
{
    cm_buffer *small = new_words(400, 1, CM_HOST);
    cm_buffer *large = new_words(4 * MIB, 1, CM_HOST);
    assert_int_equal(system("true"), 0);
    pid_t child = fork();
    if (child == 0) {
        execlp("sleep", "sleep", "0.05", (char *)NULL);
        _exit(1);
    }
    cm_buffer *buffers[] = {small, large};
    foreach (buffer, buffers) {
        host_set(*buffer, cm_all(), 2);
        device_add(*buffer, cm_all(), 1, NULL);
        assert_words(*buffer, cm_all(), 3);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
}
