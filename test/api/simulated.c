/* The simulated device itself: how it runs work, and that it is as strict as CUDA. */
#include <suite.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

enum {
    SIZE = 64,
    PATIENCE_SECONDS = 30 /* only a test that fails runs out of it */
};

static bool await_signal(sem_t *signal)
{
    struct timespec deadline = {time(NULL) + PATIENCE_SECONDS, 0};
    return sem_timedwait(signal, &deadline) == 0;
}

static void send_signal(void *signal)
{
    sem_post(signal);
}

static void destroy_signal(void *signal)
{
    sem_destroy(signal);
    free(signal);
}

static sem_t *new_signal(void)
{
    sem_t *signal = malloc(sizeof *signal);
    assert_non_null(signal);
    assert_int_equal(sem_init(signal, 0, 0), 0);
    return own(OWNED_MEMORY, signal, destroy_signal);
}

/* A kernel that blocks until it is let go. */
typedef struct blocker {
    sem_t *started, *let_go;
    atomic_bool ended;
    cm_stream stream;
    pthread_t thread;
    cm_status status;
} blocker;

static void block(void *argument)
{
    blocker *self = argument;
    sem_post(self->started);
    await_signal(self->let_go);
    self->ended = true;
}

static void *launch_and_wait(void *argument)
{
    blocker *self = argument;
    self->status = cm_sim_launch(self->stream, block, self);
    if (self->status == CM_OK)
        self->status = cm_stream_synchronize(self->stream);
    return NULL;
}

static void let_go(void *argument)
{
    blocker *self = argument;
    sem_post(self->let_go);
    assert_int_equal(pthread_join(self->thread, NULL), 0);
    assert_ok(self->status);
}

/* Returns once another thread is inside a blocker on `stream`. drop() lets it go. */
static blocker *occupy(cm_stream stream)
{
    static blocker self;
    self = (blocker){.started = new_signal(), .let_go = new_signal(), .stream = stream};
    assert_int_equal(pthread_create(&self.thread, NULL, launch_and_wait, &self), 0);
    own(OWNED_BLOCKAGE, &self, let_go);
    assert_true(await_signal(self.started));
    return &self;
}

static void restart_with_seed(const char *seed)
{
    needs_sim();
    restart_with("sim_seed", seed);
}

SUITE_TEST(a_blocked_kernel_holds_up_only_its_stream_and_what_waits_for_it)
{
    needs_sim();
    cm_stream stream = new_stream();
    cm_buffer *behind = new_words(SIZE, 0, CM_DEVICE);
    cm_buffer *apart = new_words(SIZE, 0, CM_DEVICE);
    blocker *kernel = occupy(stream);

    device_set(behind, cm_all(), 1, stream);
    device_add(behind, cm_all(), 2, stream);
    device_add(behind, cm_all(), 4, new_stream());
    for (int polls = 0; polls < 100; polls++)
        assert_false(is_done(behind, cm_all()));

    cm_stream other = new_stream();
    device_set(apart, cm_all(), 9, other);
    assert_ok(cm_stream_synchronize(other));
    assert_words(apart, cm_all(), 9);
    assert_false(kernel->ended);

    drop(kernel);
    assert_words(behind, cm_all(), 7);
}

SUITE_TEST(without_a_seed_queued_work_runs_unasked_and_past_a_second_blocked_kernel)
{
    restart_with_seed("0");
    static blocker second;
    second = (blocker){.started = new_signal(), .let_go = new_signal()};
    sem_t *ran = new_signal();
    cm_stream streams[] = {new_stream(), new_stream(), new_stream()};
    cm_buffer *buffer = new_words(SIZE, 0, CM_DEVICE);
    blocker *first = occupy(streams[0]);

    device_set(buffer, cm_all(), 1, streams[0]);
    assert_ok(try_acquire(buffer, CM_DEVICE, cm_all(), CM_READ, streams[1]));
    assert_ok(cm_sim_launch(streams[1], block, &second));
    assert_ok(try_acquire(buffer, CM_DEVICE, cm_all(), CM_READ, streams[2]));
    assert_ok(cm_sim_launch(streams[2], send_signal, ran));
    assert_int_not_equal(sem_trywait(ran), 0);

    drop(first);
    assert_true(await_signal(second.started));
    assert_true(await_signal(ran));
    assert_false(second.ended);
    sem_post(second.let_go);
}

static struct {
    cm_access access;
    cm_status status;
} lent;

static void write_and_release(void *unused)
{
    (void)unused;
    set_words(lent.access.data, SIZE, 5);
    lent.status = cm_release(&lent.access);
}

SUITE_TEST(a_kernel_may_release_a_host_access)
{
    needs_sim();
    cm_stream stream = new_stream();
    cm_buffer *buffer = new_words(SIZE, 0, CM_DEVICE);
    lent.status = CM_ERROR_INVALID;
    assert_ok(cm_buffer_acquire_host(buffer, cm_all(), CM_READ_WRITE, &lent.access));
    assert_ok(cm_sim_launch(stream, write_and_release, NULL));
    assert_ok(cm_stream_synchronize(stream));
    assert_ok(lent.status);
    device_add(buffer, cm_all(), 1, stream);
    assert_words(buffer, cm_all(), 6);
}

typedef struct errand {
    cm_buffer *buffer;
    cm_status status;
} errand;

static void run_on_small_stack(void *(*function)(void *), errand *task)
{
    pthread_attr_t attributes;
    pthread_t thread;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstacksize(&attributes, 256 * KIB), 0);
    assert_int_equal(pthread_create(&thread, &attributes, function, task), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(pthread_attr_destroy(&attributes), 0);
    assert_ok(task->status);
}

static void *wait_for_buffer(void *argument)
{
    errand *task = argument;
    task->status = cm_buffer_wait(task->buffer, cm_all());
    return NULL;
}

SUITE_TEST(a_long_chain_of_destroyed_streams_runs_on_a_small_stack)
{
    enum {
        STREAMS = 200000
    };
    restart_with_seed("7");
    cm_buffer *buffer = new_words(SIZE, 0, CM_DEVICE);
    const uint8_t *device = address_of(buffer, CM_DEVICE);
    for (int i = 0; i < STREAMS; i++) {
        cm_stream stream = NULL;
        assert_ok(cm_stream_create(CM_CURRENT_DEVICE, &stream));
        device_add(buffer, cm_all(), 1, stream);
        assert_ok(cm_stream_destroy(stream));
    }
    assert_words_at(device, SIZE, 0);
    run_on_small_stack(wait_for_buffer, &(errand){.buffer = buffer});
    assert_words(buffer, cm_all(), STREAMS);
}

static char order[32];

static void sign(void *letter)
{
    strncat(order, letter, 1);
}

/* The first stream signs, and waits for another that signs: either may come first. */
static void sign_with_seed(const char *seed)
{
    static char letters[] = "abcdefgh";
    restart_with_seed(seed);
    order[0] = '\0';
    cm_stream first = new_stream();
    for (char *letter = letters; *letter; letter++) {
        cm_stream stream = new_stream();
        cm_buffer *buffer = new_buffer(SIZE);
        assert_ok(cm_sim_launch(first, sign, "-"));
        assert_ok(cm_sim_launch(stream, sign, letter));
        device_set(buffer, cm_all(), 1, stream);
        assert_ok(try_acquire(buffer, CM_DEVICE, cm_all(), CM_READ, first));
    }
    assert_ok(cm_stream_synchronize(first));
    assert_int_equal(strlen(order), 2 * strlen(letters));
    release_owned();
}

SUITE_TEST(a_seed_fixes_the_order)
{
    char first[sizeof order];
    sign_with_seed("1");
    memcpy(first, order, sizeof order);
    sign_with_seed("2");
    assert_string_not_equal(order, first);
    sign_with_seed("1");
    assert_string_equal(order, first);
}
