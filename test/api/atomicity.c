/* Calls of several threads on the same bytes take turns. */
#include <errands.h>
#include <suite.h>

static cm_buffer *shared;
static size_t shared_size;

/* Each call sets all words of the shared buffer to one value, so a read of two values shows that a
 * call was not atomic. */
typedef struct rival {
    cm_buffer *own;
    cm_stream stream;
    uint32_t *words;
    uint32_t number, rounds, torn_reads;
} rival;

static cm_status take_turn(rival *self, uint32_t turn)
{
    const uint32_t value = self->number << 16 | turn;
    cm_status status = CM_OK;
    switch (turn % 6) {
    case 0:
        set_words(self->words, shared_size, value);
        return cm_buffer_write(shared, cm_all(), self->words, self->stream);
    case 1:
        return cm_buffer_fill(shared, cm_all(), &value, sizeof value, self->stream);
    case 2:
        return cm_buffer_copy(shared, cm_all(), self->own, cm_all(), self->stream);
    case 3:
        return cm_buffer_copy(self->own, cm_all(), shared, cm_all(), self->stream);
    default:
        status =
            cm_buffer_read(turn % 6 == 4 ? shared : self->own, cm_all(), self->words, self->stream);
        self->torn_reads += memcmp(self->words, self->words + 1, shared_size - 4) != 0;
        return status;
    }
}

static cm_status compete(void *argument)
{
    rival *self = argument;
    cm_status status = CM_OK;
    for (uint32_t turn = 0; status == CM_OK && turn < 6 * self->rounds; turn++)
        status = take_turn(self, self->number + turn);
    return status;
}

static void assert_atomic(size_t size, uint32_t rounds, bool exposed)
{
    static rival rivals[4];
    errand *errands[COUNT_OF(rivals)];
    note("%zu bytes, exposed %d", size, exposed);
    shared = new_words(size, 1, CM_DEVICE);
    shared_size = size;
    if (exposed)
        pointer_of(shared, CM_HOST);
    for (uint32_t i = 0; i < COUNT_OF(rivals); i++) {
        /* The last one's buffer stays in pageable memory, so its copies block too. */
        cm_buffer *own =
            new_buffer_with(size, i == 3 ? CM_BUFFER_LAZY_DEVICE | CM_BUFFER_PAGEABLE : 0);
        host_set(own, cm_all(), i);
        uint8_t *words = new_memory(i % 2 ? CM_MEMORY_PAGEABLE : CM_MEMORY_PINNED, size);
        rivals[i] = (rival){own, new_stream(), (uint32_t *)words, i, rounds, 0};
    }
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        errands[i] = start_errand(compete, &rivals[i]);
    for (size_t i = 0; i < COUNT_OF(rivals); i++) {
        finish_errand(errands[i]);
        assert_int_equal(rivals[i].torn_reads, 0);
    }
    assert_words(shared, cm_all(), *(const uint32_t *)address_of(shared, CM_HOST));
    release_owned();
}

BARE_TEST(conflicting_reads_writes_fills_and_copies_are_atomic_and_never_busy)
{
    for (int exposed = 0; exposed < 2; exposed++) {
        assert_atomic(KIB, 200, exposed);
        assert_atomic(3 * MIB, 8, exposed);
    }
}
