/* What may happen while an access is open. */
#include <suite.h>

static cm_status busy_unless(bool allowed)
{
    return allowed ? CM_OK : CM_ERROR_BUSY;
}

SUITE_TEST(accesses_overlap_if_all_read_or_they_share_a_place)
{
    const cm_intent intents[] = {CM_READ, CM_OVERWRITE, CM_READ_WRITE};
    const cm_side sides[] = {CM_HOST, CM_DEVICE, CM_DEVICE};
    const cm_stream streams[] = {NULL, new_stream(), new_stream()};
    cm_buffer *buffer = new_words(100, 1, CM_HOST);
    for (size_t open = 0; open < 9; open++) {
        cm_intent held = intents[open % 3];
        cm_access *access = open / 3
                                ? open_device(buffer, cm_range(10, 20), held, streams[open / 3])
                                : open_host(buffer, cm_range(10, 20), held);
        for (size_t next = 0; next < 9; next++) {
            cm_intent asked = intents[next % 3];
            size_t at = next / 3;
            note("intent %d at place %zu, then %d at %zu", held, open / 3, asked, at);
            bool allowed =
                (held == CM_READ && asked == CM_READ) || (open / 3 == at && held != CM_OVERWRITE);
            assert_status(busy_unless(allowed),
                          try_acquire(buffer, sides[at], cm_range(29, 5), asked, streams[at]));
            assert_ok(try_acquire(buffer, sides[at], cm_range(30, 5), asked, streams[at]));
            assert_ok(try_acquire(buffer, sides[at], cm_range(5, 5), asked, streams[at]));
            assert_ok(try_acquire(buffer, sides[at], cm_range(15, 0), asked, streams[at]));
        }
        drop(access);
    }
}

static void try_other_calls(cm_buffer *buffer, cm_region range, cm_status read, cm_status write)
{
    uint8_t *bytes = new_noise(range.width);
    cm_buffer *other = new_placed(bytes, range.width, ON_DEVICE);
    assert_status(read, cm_buffer_read(buffer, range, bytes, NULL));
    assert_status(read, cm_buffer_copy(other, cm_all(), buffer, range, NULL));
    assert_status(read, cm_buffer_prefetch(buffer, range, CM_HOST, NULL));
    assert_status(read, cm_buffer_prefetch(buffer, range, CM_DEVICE, NULL));
    assert_status(read,
                  cm_buffer_transfer(other, CM_HOST, cm_all(), buffer, CM_DEVICE, range, NULL));
    assert_status(write, cm_buffer_fill(buffer, range, bytes, 1, NULL));
    assert_status(write, cm_buffer_write(buffer, range, bytes, NULL));
    assert_status(write, cm_buffer_copy(buffer, range, other, cm_all(), NULL));
    assert_status(write,
                  cm_buffer_transfer(buffer, CM_HOST, range, other, CM_DEVICE, cm_all(), NULL));
    assert_status(write, cm_buffer_mark_modified(buffer, range, CM_HOST, NULL));
    assert_ok(cm_buffer_wait(buffer, range));
    assert_true(is_done(buffer, range));
}

SUITE_TEST(another_call_overlaps_an_access_only_if_both_read)
{
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        for (cm_intent intent = CM_READ; intent <= CM_READ_WRITE; intent++) {
            note("intent %d on side %d", intent, side);
            cm_buffer *buffer = new_words(100, 1, CM_HOST);
            open_on(buffer, side, cm_range(0, 50), intent, NULL);
            try_other_calls(buffer, cm_range(49, 10), busy_unless(intent == CM_READ),
                            CM_ERROR_BUSY);
            try_other_calls(buffer, cm_range(50, 10), CM_OK, CM_OK);

            cm_buffer *clone = NULL;
            assert_status(busy_unless(intent == CM_READ), cm_buffer_clone(buffer, NULL, &clone));
            cm_buffer_decref(clone);
        }
    }
}

static cm_region cells(size_t x, size_t y, size_t z, size_t nx, size_t ny, size_t nz)
{
    return cm_subarray(4, (size_t[]){8, 8, 8}, (size_t[]){x, y, z}, (size_t[]){nx, ny, nz});
}

SUITE_TEST(boxes_of_one_array_overlap_only_if_they_intersect)
{
    cm_stream other = new_stream();
    cm_buffer *grid = new_words(4 * 512, 1, CM_DEVICE);
    open_device(grid, cells(1, 1, 1, 6, 6, 6), CM_READ_WRITE, new_stream());
    const cm_region outside[] = {cells(0, 0, 0, 1, 8, 8), cells(7, 0, 0, 1, 8, 8),
                                 cells(0, 0, 0, 8, 1, 8), cells(0, 7, 0, 8, 1, 8),
                                 cells(0, 0, 7, 8, 8, 1), cells(7, 3, 3, 1, 1, 1),
                                 cells(0, 2, 4, 1, 5, 1), cells(0, 7, 3, 8, 1, 1)};
    foreach (box, outside) {
        note("box %td", box - outside);
        assert_ok(try_acquire(grid, CM_DEVICE, *box, CM_READ_WRITE, other));
        assert_ok(cm_buffer_fill(grid, *box, "x", 1, other));
    }
    const cm_region touching[] = {cells(0, 0, 0, 2, 2, 2), cells(6, 6, 6, 2, 2, 2),
                                  cells(6, 0, 0, 1, 8, 8), cells(3, 3, 3, 1, 1, 1)};
    foreach (box, touching)
        assert_status(CM_ERROR_BUSY, try_acquire(grid, CM_DEVICE, *box, CM_READ, other));
}

SUITE_TEST(other_pairs_are_compared_by_bounding_range)
{
    cm_buffer *grid = new_words(1000, 1, CM_DEVICE);
    open_device(grid, cm_rect(0, 10, 5, 100), CM_READ_WRITE, new_stream());
    assert_ok(try_acquire(grid, CM_DEVICE, cm_range(10, 90), CM_READ, NULL));
    assert_status(CM_ERROR_BUSY, try_acquire(grid, CM_HOST, cm_range(10, 90), CM_READ, NULL));
    assert_ok(try_acquire(grid, CM_HOST, cm_range(410, 90), CM_READ, NULL));
    cm_region records = cm_indexed((int32_t[]){2, 13}, 4, 2, 10);
    assert_status(CM_ERROR_BUSY, cm_buffer_fill(grid, records, "x", 1, NULL));
}

SUITE_TEST(a_snapshot_stays_while_the_device_goes_on_writing)
{
    cm_stream stream = new_stream();
    cm_buffer *field = new_buffer(4000);
    device_set(field, cm_all(), 1, stream);
    cm_access *snapshot = open_host(field, cm_all(), CM_SNAPSHOT);
    assert_ok(cm_buffer_fill(field, cm_all(), &(uint32_t){2}, 4, stream));
    device_add(field, cm_all(), 1, stream);

    uint32_t now[10];
    assert_ok(cm_buffer_read(field, cm_range(0, sizeof now), now, stream));
    assert_words_at(now, sizeof now, 3);
    assert_words_at(snapshot->data, 4000, 1);
    drop(snapshot);
    assert_words(field, cm_all(), 3);
}

SUITE_TEST(what_would_write_move_or_free_a_snapshot_is_busy)
{
    cm_buffer *field = new_words(4000, 1, CM_DEVICE);
    cm_region part = cm_range(2000, 1000);
    cm_access *snapshot = open_host(field, part, CM_SNAPSHOT);
    assert_ok(try_acquire(field, CM_HOST, cm_all(), CM_READ, NULL));
    assert_ok(try_acquire(field, CM_HOST, part, CM_SNAPSHOT, NULL));
    assert_status(CM_ERROR_BUSY, try_acquire(field, CM_HOST, part, CM_READ_WRITE, NULL));

    device_add(field, cm_all(), 1, NULL);
    assert_status(CM_ERROR_BUSY, try_acquire(field, CM_HOST, part, CM_READ, NULL));
    assert_status(CM_ERROR_BUSY, try_acquire(field, CM_HOST, part, CM_SNAPSHOT, NULL));
    assert_status(CM_ERROR_BUSY, cm_buffer_prefetch(field, part, CM_HOST, NULL));
    assert_status(CM_ERROR_BUSY, cm_buffer_device_to_host(field, part, NULL));
    assert_status(CM_ERROR_BUSY, cm_buffer_evict(field, CM_HOST, NULL));
    assert_status(CM_ERROR_BUSY, cm_buffer_evict(field, CM_DEVICE, NULL));
    assert_status(CM_ERROR_BUSY, cm_buffer_resize(field, MIB, NULL));
    assert_status(CM_ERROR_BUSY, cm_buffer_resize(field, 2999, NULL));
    assert_words(field, cm_range(0, 2000), 2);
    assert_words_at(snapshot->data, 1000, 1);
}

SUITE_TEST(a_snapshot_of_a_single_copy_is_a_read)
{
    cm_buffer *field = new_buffer_with(400, CM_BUFFER_SINGLE_COPY);
    host_set(field, cm_all(), 1);
    open_host(field, cm_all(), CM_SNAPSHOT);
    assert_ok(try_acquire(field, CM_DEVICE, cm_all(), CM_READ, NULL));
    assert_status(CM_ERROR_BUSY, try_acquire(field, CM_DEVICE, cm_all(), CM_READ_WRITE, NULL));
}
