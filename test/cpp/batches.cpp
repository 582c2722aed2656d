// Batches, plans and columns.
#include "support.hpp"

SUITE_TEST(a_batch_reads_all_before_it_writes)
{
    words x = counting(3), y(3, 7);
    cm::copy_all(cm::batch().copy(x, {}, y).copy(y, {1, 2}, x, {0, 2}));
    assert_elements(x, 7, 7, 7);
    assert_elements(y, 7, 0, 1);
    cm::copy_all(cm::batch());
}

template <class T>
static void assert_combines(T low, T high)
{
    cm::buffer<T> target(3, high), source(3, low);
    cm::batch copies;
    copies.combine(CM_COMBINE_SUM, target, {0, 1}, source, {0, 1});
    copies.combine(CM_COMBINE_MIN, target, {1, 1}, source, {1, 1});
    copies.combine(CM_COMBINE_MAX, target, {2, 1}, source, {2, 1});
    cm::copy_all(copies);
    assert_elements(target, low + high, low, high);
}

SUITE_TEST(the_element_type_decides_how_values_combine)
{
    assert_combines<int32_t>(-1, 2);
    assert_combines<uint32_t>(1, 1U << 31);
    assert_combines<long long>(-1, 1LL << 40);
    assert_combines<uint64_t>(1, 1ULL << 63);
    assert_combines<float>(-1.5F, -0.25F);
    assert_combines<double>(-1.5, -0.25);
}

SUITE_TEST(a_batch_outlives_its_lists_and_buffers)
{
    words sums(4, 0);
    cm::batch copied;
    {
        cm::batch original;
        std::vector<int> owners = {1, 3, 1};
        original.combine(CM_COMBINE_SUM, sums, cm::list(owners), words(values{10, 20, 30}));
        original.copy(sums, cm::list(words(1, 0)), words(1, 5));
        owners.assign(3, 2);
        copied = original;
    }
    cm::copy_all(copied);
    assert_elements(sums, 5, 40, 0, 20);
}

SUITE_TEST(a_batch_takes_copies_in_bytes)
{
    cm::buffer<float> one(1, 1);
    words bits(1);
    cm::copy_all(cm::batch().add({bits.get(), cm_all(), one.get(), cm_all(), 0, 0, {}}));
    assert_elements(bits, 0x3F800000);
}

SUITE_TEST(a_refused_batch_names_its_copy_and_does_nothing)
{
    words x(2, 1), y(2, 2);
    cm::batch copies;
    copies.copy(x, {}, y).copy(y, {1, 2}, x);
    assert_throws(CM_ERROR_RANGE, "copies[1]", cm::copy_all(copies));
    assert_throws(CM_ERROR_RANGE, "copies[1]", cm::plan{copies});
    assert_throws(CM_ERROR_INVALID, "NULL", cm::plan().run());
    const int index = 0;
    assert_throws(CM_ERROR_RANGE, "too long", copies.copy(x, cm::list(&index, SIZE_MAX), y));
    assert_int_equal(copies.size(), 2);
    assert_elements(x, 1, 1);
}

SUITE_TEST(a_plan_runs_on_what_its_buffers_hold_now)
{
    cm::stream stream(cm::non_blocking);
    words grid = counting(6), other(6, 9), edge(2);
    cm::plan pack;
    pack = cm::plan(cm::batch().copy(edge, {}, grid, cm::box({3, 2}, {2, 0}, {1, 2})));
    pack.run(stream);
    assert_elements(edge, 2, 5);
    grid.swap_contents(other);
    grid = {};
    pack.run(stream);
    assert_elements(edge, 9, 9);
}

SUITE_TEST(columns_change_together)
{
    words id;
    cm::buffer<double> position;
    cm::columns particles(id);
    particles.add(position, 2);
    particles.resize(4);
    id.write(values{0, 1, 2, 3}.data());
    position.write(std::vector<double>{0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5}.data());

    particles.remove(cm::list(std::vector<int>{1}));
    assert_elements(id, 0, 3, 2);
    particles.select(cm::list(words(values{2, 1})));
    assert_int_equal(particles.size(), 2);
    assert_elements(id, 2, 3);
    assert_elements(position, 2, 2.5, 3, 3.5);
}

SUITE_TEST(columns_of_unequal_length_are_refused)
{
    words x = counting(2), y = counting(3);
    assert_throws(CM_ERROR_INVALID, "columns[1]", cm::columns(x, y).resize(5));
    assert_throws(CM_ERROR_INVALID, "columns[0]", cm::columns().add(x, 0).resize(5));
    assert_int_equal(cm::columns().add(x, 0).size() + cm::columns().size(), 0);
    assert_elements(x, 0, 1);
}
