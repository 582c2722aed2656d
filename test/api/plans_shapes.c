/* Plans whose shape or state is out of the ordinary still take a few launches, and keep their bits.
 */
#include "batches.h"

#include <suite.h>

enum {
    RUNS = 4 /* so that the fast path is reached */
};

static uint64_t launches_of(way how, const cm_copy *copies, size_t count)
{
    cm_plan *plan = new_plan(copies, count);
    uint64_t before = cm_count(NULL, CM_COUNT_LAUNCHES);
    assert_ok(how == PLANNED ? cm_plan_run(plan, NULL) : cm_copy_all(copies, count, NULL));
    return cm_count(NULL, CM_COUNT_LAUNCHES) - before;
}

SUITE_TEST(a_small_host_write_to_a_source_costs_one_upload)
{
    enum {
        COUNT = 40, /* so that it has more buffers than are tracked by region */
        SIZE = 800
    };
    cm_copy *copies = new_copies(COUNT);
    for (size_t i = 0; i < COUNT; i++)
        copies[i] = (cm_copy){new_buffer(SIZE), cm_all(), new_words(SIZE, 1, CM_DEVICE), cm_all()};
    cm_plan *plan = new_plan(copies, COUNT);
    assert_launches(1, cm_plan_run(plan, NULL));
    forget_traffic(copies[7].source);
    host_set(copies[7].source, cm_range(8, 8), 2);
    assert_launches(2, cm_plan_run(plan, NULL));
    for (int run = 0; run < RUNS; run++)
        assert_launches(1, cm_plan_run(plan, NULL));
    assert_moved(copies[7].source, 8, 0);
    assert_words(copies[7].target, cm_range(8, 8), 2);
    assert_words(copies[7].target, cm_range(16, SIZE - 16), 1);
}

SUITE_TEST(a_source_is_read_from_both_sides_beside_an_open_access)
{
    cm_buffer *source = new_words(400, 1, CM_DEVICE), *target = new_buffer(80);
    host_set(source, cm_range(0, 8), 2);
    open_host(source, cm_range(32, 8), CM_READ_WRITE);
    assert_ok(
        do_batch(PLANNED, &(cm_copy){target, cm_all(), source, cm_rect(0, 8, 10, 24)}, 1, NULL));
    assert_words(target, cm_range(0, 8), 2);
    assert_words(target, cm_range(8, 72), 1);
}

SUITE_TEST(a_ring_of_many_buffers_turns_at_each_run_and_follows_swaps)
{
    const size_t counts[] = {3, 239, 240, 700};
    foreach (count, counts) {
        note("%zu buffers", *count);
        cm_copy *copies = new_copies(*count);
        for (size_t i = 0; i < *count; i++)
            copies[i].target = new_words(24, (uint32_t)i, CM_DEVICE);
        for (size_t i = 0; i < *count; i++)
            copies[i].source = copies[(i + 1) % *count].target;
        cm_plan *plan = new_plan(copies, *count);
        cm_stream stream = new_stream();
        for (int run = 0; run < RUNS; run++) {
            uint64_t before = cm_count(NULL, CM_COUNT_LAUNCHES);
            assert_ok(cm_plan_run(plan, stream));
            assert_in_range(cm_count(NULL, CM_COUNT_LAUNCHES) - before, 2, 3 + *count / 200);
            cm_buffer *twin = new_buffer(24);
            assert_ok(cm_buffer_copy(twin, cm_all(), copies[run % 3].target, cm_all(), stream));
            assert_ok(cm_buffer_swap(twin, copies[run % 3].target));
        }
        for (size_t i = 0; i < *count; i++)
            assert_words(copies[i].target, cm_all(), (uint32_t)((i + RUNS) % *count));
        release_owned();
    }
}

SUITE_TEST(shared_nodes_are_summed_by_two_launches)
{
    enum {
        FIELDS = 8,
        SIZE = 400
    };
    for (way how = 0; how < WAYS; how++) {
        cm_copy *copies = new_copies(2 * FIELDS);
        for (size_t i = 0; i < FIELDS; i++) {
            cm_buffer *field = new_words(SIZE, 1, CM_DEVICE);
            cm_region first = cm_rect(0, 4, 10, 40), last = cm_rect(36, 4, 10, 40);
            device_set(field, cm_range(36, 4), 5, NULL);
            copies[2 * i] = (cm_copy){field, first, field, last, CM_COMBINE_SUM, CM_TYPE_UINT32};
            copies[2 * i + 1] =
                (cm_copy){field, last, field, first, CM_COMBINE_SUM, CM_TYPE_UINT32};
        }
        assert_int_equal(launches_of(how, copies, 2 * FIELDS), 2);
        for (size_t i = 0; i < FIELDS; i++) {
            assert_words(copies[2 * i].target, cm_range(0, 4), 6);
            assert_words(copies[2 * i].target, cm_range(36, 4), 6);
            assert_words(copies[2 * i].target, cm_range(76, 8), 2);
            assert_words(copies[2 * i].target, cm_range(4, 32), 1);
        }
    }
}

SUITE_TEST(a_saved_source_still_skips_what_its_index_buffer_skips)
{
    const uint32_t words[] = {10, 11, 12, 13}, expected[] = {13, 11, 10, 12};
    const int32_t indices[] = {3, -1, 0, 2};
    for (way how = 0; how < WAYS; how++) {
        cm_buffer *field = new_placed((const uint8_t *)words, sizeof words, ON_DEVICE);
        cm_buffer *list = new_placed((const uint8_t *)indices, sizeof indices, ON_DEVICE);
        const cm_copy copy = {field, cm_all(), field, cm_indexed_by(list, 4, 4, 4)};
        assert_int_equal(launches_of(how, &copy, 1), 2);
        assert_holds(field, expected);
        assert_int_equal(cm_count(field, CM_COUNT_SKIPPED_INDICES), 1);
    }
}

/* Their sizes differ so much that any other order gives other bits. */
static uint8_t *new_terms(size_t count, size_t element)
{
    uint8_t *noise = new_noise(8 * count);
    for (size_t i = 0; i < count; i++) {
        double term = (noise[8 * i] - 127.3) * (double)(1 << noise[8 * i + 1] % 20);
        float narrow = (float)term;
        memcpy(noise + element * i, element == 8 ? (void *)&term : (void *)&narrow, element);
    }
    return noise;
}

static void add_element(uint8_t *target, const uint8_t *source, cm_type type)
{
    if (type == CM_TYPE_DOUBLE)
        *(double *)(void *)target += *(const double *)(const void *)source;
    else if (type == CM_TYPE_FLOAT)
        *(float *)(void *)target += *(const float *)(const void *)source;
    else
        *(uint64_t *)(void *)target += *(const uint64_t *)(const void *)source;
}

SUITE_TEST(a_list_sums_in_order_into_any_number_of_owners)
{
    enum {
        TERMS = 3001,
        PER_RECORD = 3
    };
    const cm_type types[] = {CM_TYPE_DOUBLE, CM_TYPE_FLOAT, CM_TYPE_UINT64};
    const size_t owner_counts[] = {1, 7, 62, 1000, 100000};
    foreach (type, types)
        foreach (owners, owner_counts) {
            note("type %d, %zu owners", *type, *owners);
            size_t element = *type == CM_TYPE_FLOAT ? 4 : 8, record = PER_RECORD * element;
            uint8_t *terms = new_terms((size_t)TERMS * PER_RECORD, element);
            uint8_t *sums = new_terms(*owners * PER_RECORD, element);
            uint32_t *list = (uint32_t *)(void *)new_noise(4 * TERMS);
            for (size_t i = 0; i < TERMS; i++)
                list[i] %= (uint32_t)*owners;
            const cm_copy copy = {new_placed(sums, *owners * record, ON_DEVICE),
                                  cm_indexed(list, 4, TERMS, record),
                                  new_placed(terms, TERMS * record, ON_DEVICE),
                                  cm_all(),
                                  CM_COMBINE_SUM,
                                  *type};
            assert_int_equal(launches_of(PLANNED, &copy, 1), 1);
            for (size_t i = 0; i < TERMS * record; i += element)
                add_element(sums + list[i / record] * record + i % record, terms + i, *type);
            assert_holds(copy.target, sums);
            release_owned();
        }
}

SUITE_TEST(thousands_of_sliding_sums_are_one_launch)
{
    enum {
        COUNT = 3000,
        WIDTH = 8 * 100,
        SIZE = 8 * COUNT + WIDTH
    };
    uint8_t *terms = new_terms(SIZE / 8, 8), *sums = new_terms(SIZE / 8, 8);
    cm_buffer *source = new_placed(terms, SIZE, ON_DEVICE),
              *target = new_placed(sums, SIZE, ON_DEVICE);
    cm_copy *copies = new_copies(COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        size_t to = i * 37 % COUNT * 8, from = 8 * i;
        copies[i] = (cm_copy){target,         cm_range(to, WIDTH), source, cm_range(from, WIDTH),
                              CM_COMBINE_SUM, CM_TYPE_DOUBLE};
        for (size_t k = 0; k < WIDTH; k += 8)
            add_element(sums + to + k, terms + from + k, CM_TYPE_DOUBLE);
    }
    assert_int_equal(launches_of(PLANNED, copies, COUNT), 1);
    assert_holds(target, sums);
}

SUITE_TEST(sums_from_ranges_and_lists_of_two_buffers_keep_their_order)
{
    enum {
        COUNT = 300,
        SIZE = 8 * COUNT
    };
    uint8_t *terms[] = {new_terms(COUNT, 8), new_terms(COUNT, 8)}, *sums = new_terms(COUNT, 8);
    cm_buffer *sources[] = {new_placed(terms[0], SIZE, ON_DEVICE),
                            new_placed(terms[1], SIZE, ON_DEVICE)},
              *target = new_placed(sums, SIZE, ON_DEVICE);
    cm_copy *copies = new_copies(COUNT);
    int32_t places[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        size_t which = pick(4) == 0, to = (size_t)8 * pick(2), place = 1 + pick(COUNT - 1);
        places[i] = (int32_t)place - 1;
        cm_region listed = cm_indexed(&places[i], sizeof *places, 1, 8);
        listed.offset = 8;
        copies[i] = (cm_copy){target,         cm_range(to, 8),
                              sources[which], pick(4) == 0 ? listed : cm_range(8 * place, 8),
                              CM_COMBINE_SUM, CM_TYPE_DOUBLE};
        add_element(sums + to, terms[which] + 8 * place, CM_TYPE_DOUBLE);
    }
    assert_int_equal(launches_of(PLANNED, copies, COUNT), 1);
    assert_holds(target, sums);
}

SUITE_TEST(a_source_that_the_host_has_whole_is_uploaded_once)
{
    cm_buffer *source = new_words(800, 1, CM_DEVICE), *target = new_buffer(800);
    assert_words(source, cm_all(), 1);
    cm_plan *plan = new_plan(&(cm_copy){target, cm_all(), source, cm_all()}, 1);
    host_set(source, cm_range(8, 8), 2);
    forget_traffic(source);
    forget_traffic(target);
    for (int run = 0; run < RUNS; run++)
        assert_ok(cm_plan_run(plan, NULL));
    assert_moved(source, 8, 0);
    assert_moved(target, 0, 0);
    assert_words(target, cm_range(8, 8), 2);
}

SUITE_TEST(a_list_between_tall_boxes_is_summed_in_order_by_a_few_launches)
{
    enum {
        ROWS = 270000,
        OTHERS = 100
    };
    uint8_t *terms = new_terms(ROWS, 8), *sums = new_terms(2 * ROWS, 8);
    cm_buffer *source = new_placed(terms, 8 * ROWS, ON_DEVICE), *other = new_buffer(16 * OTHERS),
              *target = new_placed(sums, 16 * ROWS, ON_DEVICE);
    const int32_t index = 4;
    cm_copy *copies = new_copies(3 + OTHERS);
    copies[0] = copies[1] = copies[2] = (cm_copy){
        target, cm_rect(0, 8, ROWS, 16), source, cm_all(), CM_COMBINE_SUM, CM_TYPE_DOUBLE};
    copies[1].target_region = cm_indexed(&index, 4, 1, 8);
    copies[1].source_region = cm_range(0, 8);
    for (size_t i = 0; i < OTHERS; i++)
        copies[3 + i] = (cm_copy){other, cm_range(16 * i, 8), source, cm_range(8 * i, 8)};
    assert_in_range(launches_of(PLANNED, copies, 3 + OTHERS), 1, 3);

    for (int pass = 0; pass < 2; pass++) {
        for (size_t row = 0; row < ROWS; row++)
            add_element(sums + 16 * row, terms + 8 * row, CM_TYPE_DOUBLE);
        if (pass == 0)
            add_element(sums + 8 * index, terms, CM_TYPE_DOUBLE);
    }
    assert_holds(target, sums);
}

SUITE_TEST(a_large_copy_among_very_many_small_ones_is_done_once)
{
    enum {
        SMALL = 65535,
        LARGE = 64 << 20
    };
    cm_buffer *source = new_words(LARGE, 0x01010101, CM_DEVICE), *target = new_buffer(LARGE + 8),
              *other = new_buffer(4 * SMALL);
    cm_copy *copies = new_copies(SMALL + 1);
    for (size_t i = 0; i < SMALL; i++)
        copies[i] = (cm_copy){other, cm_range(4 * i, 4), source, cm_range(8 * i, 4)};
    copies[SMALL] = (cm_copy){target, cm_range(1, LARGE), source, cm_all()};
    assert_ok(do_batch(PLANNED, copies, SMALL + 1, NULL));
    assert_words(other, cm_all(), 0x01010101);
    assert_words(target, cm_range(4, LARGE - 4), 0x01010101);
}
