/* What a plan's run costs, what it waits for, and how it follows its buffers. */
#include "batches.h"
#include "shapes.h"

#include <errands.h>
#include <suite.h>

enum {
    EDGE = 12,
    DEPTH = 2,
    SIDE = EDGE + 2 * DEPTH,
    FIELD_BYTES = 8 * SIDE * SIDE * SIDE,
    FIELDS = 3,
    COPIES = FIELDS * NEIGHBOURS
};

typedef struct halo {
    cm_buffer *fields[FIELDS], *messages[NEIGHBOURS];
    uint8_t *bytes[FIELDS];
    cm_copy pack[COPIES], unpack[COPIES];
} halo;

/* Periodic: each message fills the ghosts on the far side. `bytes` is the result. */
static halo *new_halo(uint32_t message_flags)
{
    halo *made = (halo *)new_noise(sizeof *made);
    for (int i = 0; i < FIELDS; i++)
        made->fields[i] =
            new_placed(made->bytes[i] = new_noise(FIELD_BYTES), FIELD_BYTES, ON_DEVICE);
    for (int n = 0; n < NEIGHBOURS; n++) {
        cm_region cells = halo_part(EDGE, DEPTH, n, false),
                  ghosts = halo_part(EDGE, DEPTH, NEIGHBOURS - 1 - n, true);
        size_t size = bytes_in(cells);
        cm_buffer *message = made->messages[n] = new_buffer_with(FIELDS * size, message_flags);
        for (int i = 0; i < FIELDS; i++) {
            made->pack[n * FIELDS + i] =
                (cm_copy){message, cm_range(i * size, size), made->fields[i], cells};
            made->unpack[n * FIELDS + i] =
                (cm_copy){made->fields[i], ghosts, message, cm_range(i * size, size)};
            scatter(made->bytes[i], ghosts, gather(made->bytes[i], cells));
        }
    }
    return made;
}

static void assert_exchanged(const halo *halo)
{
    for (int i = 0; i < FIELDS; i++)
        assert_holds(halo->fields[i], halo->bytes[i]);
}

static cm_region interior(void)
{
    return cm_subarray(8, (size_t[]){SIDE, SIDE, SIDE}, (size_t[]){DEPTH, DEPTH, DEPTH},
                       (size_t[]){EDGE, EDGE, EDGE});
}

SUITE_TEST(a_halo_takes_one_launch_each_way_wherever_its_messages_are)
{
    const uint32_t flags[] = {0, CM_BUFFER_LAZY_DEVICE, CM_BUFFER_SINGLE_COPY};
    const size_t halo_bytes = FIELD_BYTES - 8 * EDGE * EDGE * EDGE;
    for (size_t round = 0; round < WAYS * COUNT_OF(flags); round++) {
        halo *halo = new_halo(flags[round / WAYS]);
        cm_plan *pack = new_plan(halo->pack, COPIES), *unpack = new_plan(halo->unpack, COPIES);
        cm_stream first = busy(new_stream()), second = new_stream();
        note("round %zu", round);
        assert_int_equal(cm_count(NULL, CM_COUNT_LIVE_BUFFERS), FIELDS + NEIGHBOURS);
        assert_launches(1, round % WAYS ? cm_plan_run(pack, first)
                                        : cm_copy_all(halo->pack, COPIES, first));
        assert_launches(1, round % WAYS ? cm_plan_run(unpack, second)
                                        : cm_copy_all(halo->unpack, COPIES, second));
        size_t crossed = flags[round / WAYS] ? halo_bytes : 0;
        assert_moved(halo->fields[1], crossed, crossed);
        assert_exchanged(halo);
        release_owned();
    }
    assert_null(strstr(new_report(), "plan"));
}

SUITE_TEST(a_message_that_the_host_wrote_is_read_where_it_is)
{
    const size_t size = 4000;
    uint8_t *pinned = new_memory(CM_MEMORY_PINNED, size + 8), *expected = new_noise(2 * size);
    cm_buffer *target = new_buffer(2 * size), *shadowed = new_placed(expected, size, ON_HOST);
    memcpy(pinned + 2, expected + size, size);
    cm_buffer *wrapped = new_wrap(CM_HOST, pinned + 2, size, CM_BUFFER_LAZY_DEVICE);
    cm_plan *plan = new_plan((cm_copy[]){{target, cm_range(0, size), shadowed, cm_all()},
                                         {target, cm_range(size, size), wrapped, cm_all()}},
                             2);
    assert_launches(1, cm_plan_run(plan, NULL));
    assert_state(shadowed, cm_all(), CM_STATE_HOST_NEWER);
    assert_moved(target, 2 * size, 0);
    assert_holds(target, expected);
}

SUITE_TEST(only_long_copies_across_the_bus_go_to_the_copy_engine)
{
    const size_t size = 4 * MIB;
    cm_buffer *far = new_words(size, 1, CM_HOST), *near = new_words(size, 2, CM_DEVICE),
              *target = new_buffer(2 * size);
    const cm_copy copies[] = {{target, cm_range(0, size), far, cm_all()},
                              {target, cm_range(size, size), near, cm_all()}};
    cm_plan *both = new_plan(copies, 2);
    assert_launches(1, cm_copy_all(copies, 1, NULL));
    assert_launches(2, cm_plan_run(both, NULL));
    assert_moved(target, 2 * size, 0);
    assert_words(target, cm_range(0, size), 1);
    assert_words(target, cm_range(size, size), 2);
    device_set(far, cm_all(), 3, NULL);
    assert_launches(1, cm_plan_run(both, NULL));
    assert_words(target, cm_range(0, size), 3);
}

/* Their addresses go with a small launch, a large one, and through memory. */
SUITE_TEST(any_number_of_buffers_takes_a_few_launches)
{
    const size_t counts[] = {61, 62, 63, 477, 478, 479, 700};
    foreach (count, counts) {
        cm_copy *copies = new_copies(*count);
        uint8_t *bytes = new_noise(24 * *count);
        cm_buffer *source = new_placed(bytes, 24 * *count, ON_DEVICE);
        for (size_t i = 0; i < *count; i++)
            copies[i] = (cm_copy){new_buffer(24), cm_all(), source, cm_range(24 * i, 24)};
        cm_plan *plan = new_plan(copies, *count);
        const uint64_t launches = *count < 479 ? 1 : 3;
        assert_launches(launches, cm_plan_run(plan, NULL));
        cm_buffer *result = new_buffer(24 * *count);
        for (size_t i = 0; i < *count; i++)
            copies[i] = (cm_copy){result, cm_range(24 * i, 24), copies[i].target, cm_all()};
        assert_launches(launches + (*count == 700),
                        cm_copy_all(copies, *count, NULL)); /* with its table */
        assert_holds(result, bytes);
        release_owned();
    }
}

static cm_status do_the_most_copies(void *copies)
{
    cm_status status = do_batch(PLANNED, copies, CM_MAX_COPIES, NULL);
    return status == CM_OK ? do_batch(ONCE, copies, CM_MAX_COPIES, NULL) : status;
}

BARE_TEST(the_most_copies_work_on_a_small_stack)
{
    cm_buffer *target = new_words(8 * CM_MAX_COPIES, 1, CM_DEVICE),
              *source = new_words(8, 2, CM_DEVICE);
    cm_copy *copies = new_copies(CM_MAX_COPIES);
    for (size_t i = 0; i < CM_MAX_COPIES; i++) /* columns, whose bounding ranges all overlap */
        copies[i] = (cm_copy){
            target,         cm_rect(4 * (i * 12345 % CM_MAX_COPIES), 4, 2, 4 * CM_MAX_COPIES),
            source,         cm_all(),
            CM_COMBINE_SUM, CM_TYPE_UINT32};
    finish_errand(start_errand_with_stack(do_the_most_copies, copies, 64 * KIB));
    assert_words(target, cm_all(), 5);
}

BARE_TEST(positions_beyond_31_bits_are_reached)
{
    needs_gpu();
    const size_t rows = 2100, size = rows * MIB;
    cm_buffer *source = new_buffer(MIB), *target = new_buffer(size + 16 * rows);
    device_set(source, cm_all(), 3, NULL);
    assert_ok(cm_buffer_fill(target, cm_all(), &(uint32_t){1}, 4, NULL));
    cm_copy copy = {target, cm_rect(0, MIB, rows, MIB + 16), source, cm_rect(0, MIB, rows, 0)};
    assert_ok(do_batch(ONCE, &copy, 1, NULL));
    copy.combine = CM_COMBINE_SUM;
    copy.type = CM_TYPE_UINT32;
    assert_ok(do_batch(PLANNED, &copy, 1, NULL));
    uint32_t ends[2100][2];
    assert_ok(cm_buffer_read(target, cm_rect(MIB - 4, 8, rows, MIB + 16), ends, NULL));
    foreach (end, ends)
        assert_true((*end)[0] == 6 && (*end)[1] == 1);
}

BARE_TEST(an_unpack_overlaps_the_interior_kernel)
{
    halo *halo = new_halo(CM_BUFFER_LAZY_DEVICE);
    cm_plan *unpack = new_plan(halo->unpack, COPIES);
    cm_stream stream = new_stream();
    assert_ok(cm_copy_all(halo->pack, COPIES, stream));
    assert_ok(cm_stream_synchronize(stream));
    cm_stream gated = new_gated_stream();
    for (int step = 0; step < 3; step++) {
        cm_access *open = open_device(halo->fields[0], interior(), CM_READ_WRITE, gated);
        assert_ok(cm_plan_run(unpack, stream));
        assert_ok(cm_release(open));
        assert_ok(cm_stream_synchronize(stream));
    }
    assert_gate_closed();
    open_gate();
    assert_exchanged(halo);
}

BARE_TEST(only_work_on_a_plans_own_boxes_waits_for_it)
{
    halo *halo = new_halo(0);
    cm_plan *pack = new_plan(halo->pack, COPIES), *unpack = new_plan(halo->unpack, COPIES);
    cm_copy elsewhere[COPIES];
    for (int i = 0; i < COPIES; i++) {
        elsewhere[i] = halo->pack[i];
        elsewhere[i].target = new_buffer(cm_buffer_size(halo->pack[i].target));
    }
    cm_plan *other = new_plan(elsewhere, COPIES);
    cm_stream stream = new_stream();
    assert_ok(cm_plan_run(pack, stream));
    assert_ok(cm_stream_synchronize(stream));

    assert_ok(cm_plan_run(unpack, new_gated_stream()));
    drop(unpack);
    for (int step = 0; step < 2; step++) {
        assert_ok(try_acquire(halo->fields[0], CM_DEVICE, interior(), CM_READ_WRITE, stream));
        assert_ok(cm_plan_run(other, stream));
        assert_ok(cm_stream_synchronize(stream));
    }
    assert_false(is_done(halo->fields[0], halo_part(EDGE, DEPTH, 12, true)));
    assert_gate_closed();
    open_gate();
    assert_exchanged(halo);
}

SUITE_TEST(plans_on_different_streams_wait_where_their_boxes_meet)
{
    cm_buffer *field = new_words(4000, 1, CM_DEVICE), *twos = new_words(40, 2, CM_DEVICE),
              *seen = new_buffer(80);
    cm_region columns[] = {cm_rect(0, 4, 10, 400), cm_rect(8, 4, 10, 400), cm_rect(16, 4, 10, 400)};
    cm_plan *write = new_plan(
        (cm_copy[]){{field, columns[0], twos, cm_all()}, {field, columns[1], twos, cm_all()}}, 2);
    cm_plan *read = new_plan((cm_copy[]){{seen, cm_range(0, 40), field, columns[1]},
                                         {seen, cm_range(40, 40), field, columns[2]}},
                             2);
    assert_ok(cm_plan_run(write, busy(new_stream())));
    assert_ok(cm_plan_run(read, new_stream()));
    assert_ok(cm_buffer_fill(field, columns[2], &(uint32_t){3}, 4, new_stream()));
    assert_ok(cm_buffer_wait(field, cm_range(16, 4)));
    assert_words(seen, cm_range(0, 40), 2);
    assert_words(seen, cm_range(40, 40), 1);
}

SUITE_TEST(a_plan_follows_swaps_resizes_and_evictions)
{
    cm_buffer *source = new_words(400, 1, CM_DEVICE), *target = new_words(800, 0, CM_DEVICE);
    cm_plan *plan = new_plan(
        (cm_copy[]){{target, cm_range(0, 4), source, cm_range(0, 4), CM_COMBINE_SUM, CM_TYPE_INT32},
                    {target, cm_range(4, 400), source, cm_range(0, 400)}},
        2);
    assert_ok(cm_plan_run(plan, NULL));
    assert_ok(cm_buffer_swap(source, new_words(600, 2, CM_HOST)));
    assert_ok(cm_buffer_resize(target, MIB, NULL));
    assert_ok(cm_plan_run(plan, NULL));
    assert_ok(cm_buffer_evict(target, CM_DEVICE, NULL));
    assert_ok(cm_plan_run(plan, NULL));
    assert_words(target, cm_range(0, 4), 5);
    assert_words(target, cm_range(4, 400), 2);
    assert_words(target, cm_range(404, 396), 0);

    assert_ok(cm_buffer_resize(source, 399, NULL));
    assert_status(CM_ERROR_RANGE, cm_plan_run(plan, NULL));
    assert_message_has("cm_plan_run", "copies[1]: ", "source", "399");
    assert_ok(cm_buffer_swap(source, new_wrap(CM_HOST, new_noise(402) + 2, 400, 0)));
    assert_status(CM_ERROR_INVALID, cm_plan_run(plan, NULL));
    assert_message_has("copies[0]: ", "aligned");
    assert_words(target, cm_range(0, 4), 5);
}

SUITE_TEST(a_plan_of_whole_buffers_is_refused_while_their_size_differs)
{
    const size_t sizes[] = {400, 0};
    foreach (size, sizes) {
        note("%zu bytes", *size);
        cm_buffer *source = new_words(*size, 1, CM_DEVICE), *target = new_buffer(*size);
        cm_plan *plan = new_plan((cm_copy[]){{new_buffer(4), cm_all(), new_buffer(4), cm_all()},
                                             {target, cm_all(), source, cm_all()}},
                                 2);
        assert_ok(cm_buffer_swap(source, new_words(800, 2, CM_DEVICE)));
        assert_status(CM_ERROR_RANGE, cm_plan_run(plan, NULL));
        assert_message_has("copies[1]: ", "cm_all()", "800");
        assert_ok(cm_buffer_resize(source, *size, NULL));
        assert_ok(cm_buffer_resize(target, 800, NULL));
        assert_status(CM_ERROR_RANGE, cm_plan_run(plan, NULL));
        assert_words(target, cm_all(), 0);

        assert_ok(cm_buffer_resize(target, *size, NULL));
        assert_ok(cm_plan_run(plan, NULL));
        assert_words(target, cm_all(), 2);
    }
}

SUITE_TEST(a_plan_keeps_its_buffers_and_host_lists_and_rereads_index_buffers)
{
    int32_t list[] = {2, 0};
    const int32_t values[] = {10, 11, 12, 13};
    for (placement where = ON_HOST; where < PLACEMENTS; where++) {
        cm_buffer *source = new_placed((const uint8_t *)values, 12, where),
                  *target = new_words(12, 0, CM_DEVICE);
        cm_buffer *indices = new_words(4, 1, CM_HOST);
        list[0] = 2;
        cm_plan *plan =
            new_plan((cm_copy[]){{target, cm_range(0, 8), source, cm_indexed(list, 4, 2, 4)},
                                 {target, cm_range(8, 4), source, cm_indexed_by(indices, 4, 1, 4)}},
                     2);
        list[0] = 1;
        assert_ok(cm_plan_run(plan, NULL));
        assert_holds(target, ((int32_t[]){12, 10, 11}));

        assert_ok(cm_buffer_resize(source, 16, NULL));
        device_set(source, cm_range(12, 4), 13, NULL);
        device_set(indices, cm_all(), 3, busy(new_stream()));
        drop(source);
        drop(indices);
        assert_ok(cm_plan_run(plan, new_stream()));
        drop(plan);
        assert_holds(target, ((int32_t[]){12, 10, 13}));
    }
}

static cm_status run_often(void *plan)
{
    cm_stream stream;
    cm_status status = cm_stream_create_non_blocking(CM_CURRENT_DEVICE, &stream);
    for (int run = 0; run < 100 && status == CM_OK; run++)
        status = cm_plan_run(plan, stream);
    return status == CM_OK ? cm_stream_destroy(stream) : status;
}

SUITE_TEST(threads_may_run_one_plan_at_once)
{
    cm_buffer *sums = new_words(400, 0, CM_HOST), *ones = new_words(200, 1, CM_DEVICE);
    cm_plan *plan = new_plan(
        (cm_copy[]){{sums, cm_rect(0, 4, 50, 8), ones, cm_all(), CM_COMBINE_SUM, CM_TYPE_INT32},
                    {sums, cm_rect(4, 4, 50, 8), ones, cm_all(), CM_COMBINE_SUM, CM_TYPE_INT32}},
        2);
    errand *threads[] = {start_errand(run_often, plan), start_errand(run_often, plan),
                         start_errand(run_often, plan)};
    foreach (thread, threads)
        finish_errand(*thread);
    assert_words(sums, cm_all(), 300);
}
