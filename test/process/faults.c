/* Caller memory that faults until the program's handler mends it. */
#include <suite.h>

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE (16 * MIB)

static uint8_t *memory;
static int file;
static atomic_bool worker_faulted;

/* The calling thread leaves the mending to a worker, if one comes. */
static void mend(int signal)
{
    if (gettid() != getpid())
        worker_faulted = true;
    for (int i = 0; i < 10000 && !worker_faulted; i++)
        usleep(1000);
    if (signal == SIGBUS ? ftruncate(file, SIZE) : mprotect(memory, SIZE, PROT_READ | PROT_WRITE))
        abort();
}

static void read_into_faulting_memory(int signal, int protection, size_t file_size)
{
    restart_with("copy_threads", "3");
    cm_buffer *buffer = new_words(SIZE, 7, CM_HOST);
    file = memfd_create("target", 0);
    assert_int_equal(ftruncate(file, file_size), 0);
    memory = mmap(NULL, SIZE, protection, MAP_SHARED, file, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    worker_faulted = false;

    struct sigaction before;
    assert_int_equal(sigaction(signal, &(struct sigaction){.sa_handler = mend}, &before), 0);
    cm_status status = cm_buffer_read(buffer, cm_all(), memory, NULL);
    assert_int_equal(sigaction(signal, &before, NULL), 0);

    assert_ok(status);
    assert_true(worker_faulted);
    assert_words_at(memory, SIZE, 7);
    munmap(memory, SIZE);
    close(file);
}

SUITE_TEST(a_protected_page_is_mended_on_a_worker)
{
    read_into_faulting_memory(SIGSEGV, PROT_NONE, SIZE);
}

SUITE_TEST(a_short_file_is_mended_on_a_worker)
{
    read_into_faulting_memory(SIGBUS, PROT_READ | PROT_WRITE, 0);
}
