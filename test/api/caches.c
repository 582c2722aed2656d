#include <suite.h>

static void use_a_temporary(size_t size)
{
    cm_buffer *buffer = new_words(size, 1, CM_DEVICE);
    assert_words(buffer, cm_all(), 1);
    drop(buffer);
}

SUITE_TEST(a_warm_temporary_needs_no_allocation)
{
    const size_t sizes[] = {100, 70000, 3 * MIB};
    foreach (size, sizes) {
        use_a_temporary(*size);
        uint64_t allocations = cm_count(NULL, CM_COUNT_BACKEND_ALLOCATIONS);
        for (int i = 0; i < 5; i++)
            use_a_temporary(*size);
        assert_int_equal(cm_count(NULL, CM_COUNT_BACKEND_ALLOCATIONS), allocations);
    }
}

SUITE_TEST(trim_gives_back_what_is_cached_and_nothing_else)
{
    assert_ok(cm_trim());
    cm_buffer *kept = new_words(4 * MIB, 2, CM_HOST);
    use_a_temporary(4 * MIB);
    assert_int_equal(cached_on(CM_DEVICE), 4 * MIB);
    assert_int_equal(cached_on(CM_HOST), 4 * MIB);
    assert_ok(cm_trim());
    assert_int_equal(cached_on(CM_DEVICE), 0);
    assert_int_equal(cached_on(CM_HOST), 0);
    assert_words(seen_by_kernel(kept, NULL), cm_all(), 2);
}

SUITE_TEST(requests_are_rounded_up_by_at_most_an_eighth)
{
    for (size_t size = 1; size < 8 * MIB; size = size * 3 / 2 + 1) {
        note("%zu bytes", size);
        size_t most = size + (size / 8 > 255 ? size / 8 : 255);
        cm_buffer *buffer = new_buffer(size);
        address_of(buffer, CM_HOST);
        assert_in_range(cm_count(buffer, CM_COUNT_DEVICE_BYTES), size, most);
        assert_in_range(cm_count(buffer, CM_COUNT_HOST_BYTES), size, most);
        drop(buffer);
    }
}

SUITE_TEST(caches_keep_to_their_limits)
{
    restart_with("device_cache", "5MiB", "host_cache", "0");
    for (size_t size = MIB; size <= 6 * MIB; size += MIB) {
        use_a_temporary(size);
        assert_in_range(cached_on(CM_DEVICE), MIB, 5 * MIB);
        assert_int_equal(cached_on(CM_HOST), 0);
    }
}

SUITE_TEST(the_cache_is_emptied_before_memory_runs_out)
{
    needs_sim();
    restart_with("sim_memory", "16MiB", "device_cache", "16MiB");
    cm_buffer *buffer = new_buffer(10 * MIB);
    device_set(buffer, cm_range(0, 400), 1, new_stream());
    drop(buffer);
    drop(new_buffer(14 * MIB));
    assert_status(CM_ERROR_DEVICE_MEMORY, cm_buffer_create(17 * MIB, NULL, &buffer));
    assert_int_equal(cached_on(CM_DEVICE), 0);
}

SUITE_TEST(a_shadow_is_not_reused_under_a_queued_upload)
{
    cm_buffer *target = new_buffer(4000);
    cm_buffer *source = new_words(4000, 1, CM_HOST);
    assert_ok(cm_buffer_copy(target, cm_all(), source, cm_all(), busy(new_stream())));
    drop(source);
    new_words(4000, 2, CM_HOST);
    assert_words(target, cm_all(), 1);
}

SUITE_TEST(small_shadows_do_not_trample_each_other)
{
    cm_buffer *buffers[200];
    for (uint32_t i = 0; i < COUNT_OF(buffers); i++)
        buffers[i] = new_words(4 + 52 * i, i, CM_HOST);
    for (uint32_t i = 0; i < COUNT_OF(buffers); i += 2) {
        drop(buffers[i]);
        if (i == 100)
            assert_ok(cm_trim());
        buffers[i] = new_words(4 + 28 * i, i, CM_DEVICE);
    }
    for (uint32_t i = 0; i < COUNT_OF(buffers); i++)
        assert_words(buffers[i], cm_all(), i);
}

SUITE_TEST(memory_is_not_reused_under_a_stream)
{
    cm_stream other = new_stream();
    assert_ok(cm_trim());
    cm_buffer *a = new_words(400, 1, CM_DEVICE);
    cm_buffer *seen = seen_by_kernel(a, new_stream());
    drop(a);
    cm_buffer *b = new_buffer(400);
    assert_ok(cm_buffer_fill(b, cm_all(), &(uint32_t){2}, 4, other));
    assert_words(b, cm_all(), 2);
    assert_words(seen, cm_all(), 1);
}

SUITE_TEST(pinned_memory_is_neither_rounded_up_nor_hoarded)
{
    restart_with("host_cache", "128MiB");
    const size_t sizes[] = {33 * MIB, 65 * MIB, 129 * MIB};
    foreach (size, sizes) {
        cm_buffer *buffer = new_buffer_with(*size, CM_BUFFER_LAZY_DEVICE);
        host_set(buffer, cm_range(0, 4), 1);
        assert_in_range(cm_count(buffer, CM_COUNT_HOST_BYTES), *size, *size + *size / 8);
        drop(buffer);
        assert_true(cached_on(CM_HOST) <= 128 * MIB);
    }
}

static void use_a_temporary_on(cm_stream stream)
{
    cm_buffer *temporary = new_buffer(MIB);
    host_set(temporary, cm_all(), 1);
    device_add(temporary, cm_all(), 1, stream);
    assert_words(temporary, cm_all(), 2);
    drop(temporary);
}

BARE_TEST(a_warm_temporary_waits_for_no_other_stream)
{
    cm_stream stream = new_stream();
    use_a_temporary_on(stream);
    new_gated_stream();
    use_a_temporary_on(stream);
    assert_gate_closed();
}
