// What forms a step's key, and how its failures come out.
#include <array>
#include <string_view>

#include "support.hpp"

static void add(cm_stream stream, words &x, uint32_t term)
{
    auto [all] = cm::acquire(stream, cm::inout(x));
    kernel_add(stream, all.data(), all.size(), term);
}

// Runs with a value that `change` alters half way, and expects replays of both.
template <class Argument, class Body, class Change>
static void assert_sees_change(Argument argument, Body body, Change change)
{
    words x(1, 0);
    cm::step step(body);
    tally replays(CM_COUNT_STEP_REPLAYS);
    for (int i = 0; i < 8; i++) {
        if (i == 4)
            change(argument);
        step.run(nullptr, x, argument);
    }
    assert_elements(x, 4 * 1 + 4 * 10);
    assert_int_equal(replays.gain(), 6);
}

SUITE_TEST(a_changed_value_is_never_replayed)
{
    assert_sees_change(1U, add, [](uint32_t &term) { term = 10; });

    auto add_first = [](cm_stream stream, words &x, const auto &terms) {
        add(stream, x, terms[0]);
    };
    auto change_first = [](auto &terms) { terms[0] = 10; };
    assert_sees_change(values{1, 2}, add_first, change_first);
    assert_sees_change(std::array<uint32_t, 1>{1}, add_first, change_first);

    char text[] = {1};
    assert_sees_change(std::string_view(text, 1), add_first, [&](auto) { text[0] = 10; });
    uint32_t term = 1;
    assert_sees_change(std::cref(term), add, [&](auto) { term = 10; });

    assert_sees_change(
        std::pair('x', 1U),
        [](cm_stream stream, words &x, auto both) { add(stream, x, both.second); },
        [](auto &both) { both.second = 10; });
    assert_sees_change(
        cm::range(0, 1),
        [](cm_stream stream, words &x, cm::range part) {
            add(stream, x, part.region<char>().width);
        },
        [](cm::range &part) {
            part = {0, 10};
        });
}

SUITE_TEST(a_class_that_extends_a_container_says_what_else_counts)
{
    struct renamed : values {
        using values::values;
    };
    assert_sees_change(
        renamed{1}, [](cm_stream stream, words &x, renamed &terms) { add(stream, x, terms[0]); },
        [](renamed &terms) { terms[0] = 10; });

    struct scaled : values {
        uint32_t term = 1;
        auto step_key() const { return std::tuple(size(), term); }
    };
    assert_sees_change(
        scaled{}, [](cm_stream stream, words &x, scaled &grid) { add(stream, x, grid.term); },
        [](scaled &grid) { grid.term = 10; });
}

SUITE_TEST(another_buffer_or_type_is_another_key)
{
    words x(1, 0), y(1, 0);
    cm::step step([](cm_stream stream, words &target, auto zero) {
        add(stream, target, std::is_integral_v<decltype(zero)> ? 1 : 10);
    });
    for (int i = 0; i < 3; i++) {
        step.run(nullptr, x, 0);
        step.run(nullptr, y, 0);
        step.run(nullptr, y, 0.0F);
    }
    assert_elements(x, 3);
    assert_elements(y, 33);
}

struct domain {
    words now{2, 0}, next{2};
    std::vector<words> tallies{words(1, 0)};
    uint32_t term = 1;
    cm::plan keep{cm::batch().copy(next, {}, now)};

    auto step_key() const { return std::tie(now, next, tallies, term, keep); }
};

SUITE_TEST(a_class_says_what_its_key_is)
{
    tally replays(CM_COUNT_STEP_REPLAYS);
    cm::stream stream;
    domain state;
    cm::step advance(
        [](cm_stream on, domain &d) {
            d.keep.run(on);
            words scratch(1, d.term, "scratch", on);
            d.tallies[0].copy_from(scratch, on);
            add(on, d.next, d.term);
            d.now.swap_contents(d.next);
        },
        "advance", CM_STEP_CONCURRENT);
    for (int i = 0; i < 20; i++) {
        state.term = i < 10 ? 1 : 100;
        advance.run(stream, state);
    }
    assert_elements(state.now, 1010, 1010);
    assert_elements(state.tallies[0], 100);
    assert_in_range(replays.gain(), 12, 16);
}

SUITE_TEST(columns_functions_and_fixed_pointers_are_arguments)
{
    tally replays(CM_COUNT_STEP_REPLAYS);
    words x = counting(2), order(values{1, 0});
    cm::columns set(x);
    static const uint32_t term = 10;
    cm::step step([](cm_stream stream, cm::columns &all, const words &by, words &first,
                     decltype(add) *work, const uint32_t *constant) {
        all.select(cm::list(by), stream);
        work(stream, first, *constant);
    });
    for (int i = 0; i < 7; i++)
        step.run(nullptr, set, order, x, add, cm::fixed(&term));
    assert_elements(x, 71, 70);
    assert_true(replays.gain() > 0);
}

SUITE_TEST(a_body_that_changes_its_arguments_is_refused)
{
    words x(1, 0), y(1, 0);
    double time = 0;
    cm::step swaps([](cm_stream, words &a, words &b) { std::swap(a, b); });
    cm::step counts([](cm_stream, double &clock) { clock += 1; });
    for (int i = 0; i < 4; i++) {
        assert_throws(CM_ERROR_INVALID, "swap_contents", swaps.run(nullptr, x, y));
        assert_throws(CM_ERROR_INVALID, "changed its arguments", counts.run(nullptr, time));
    }
}

static void throw_at_every_run()
{
    words x(1, 0);
    cm::step step([](cm_stream stream, words &target, bool own) {
        add(stream, target, 1);
        if (own)
            throw 42; // NOLINT(misc-throw-by-value-catch-by-reference)
        target.fill(0, stream, {1, 1});
    });
    int caught = 0;
    for (int i = 0; i < 4; i++) {
        assert_throws(CM_ERROR_RANGE, "cm_buffer_fill", step.run(nullptr, x, false));
        try {
            step.run(nullptr, x, true);
        } catch (int thrown) {
            caught += thrown;
        }
    }
    assert_int_equal(caught, 4 * 42);
    assert_elements(x, 8);
}

SUITE_TEST(a_run_throws_what_the_body_throws)
{
    throw_at_every_run();
    restart_with("check", "1");
    throw_at_every_run();
}

SUITE_TEST(an_exception_during_the_recording_keeps_the_work_before_it)
{
    static int calls;
    calls = 0;
    words x(1, 0);
    cm::step step([](cm_stream stream, words &target) {
        add(stream, target, 1);
        if (++calls == 2)
            throw cm::error(CM_ERROR_HOST_MEMORY, "just once");
    });
    step.run(nullptr, x);
    assert_throws(CM_ERROR_HOST_MEMORY, "just once", step.run(nullptr, x));
    step.run(nullptr, x);
    assert_elements(x, 3);
}

SUITE_TEST(checking_mode_finds_a_broken_promise)
{
    restart_with("check", "1");
    words x(1, 0);
    uint32_t term = 1;
    cm::step step([](cm_stream stream, words &target,
                     const uint32_t *behind) { add(stream, target, *behind); },
                  "careless");
    step.run(nullptr, x, cm::fixed(&term));
    term++;
    assert_throws(CM_ERROR_CHECK, "careless", step.run(nullptr, x, cm::fixed(&term)));
}

SUITE_TEST(bad_options_and_long_keys_are_refused)
{
    auto nothing = [](cm_stream, const values &) {};
    assert_throws(CM_ERROR_INVALID, "flags", cm::step(nothing, "x", 1U << 9));
    assert_throws(CM_ERROR_RANGE, "4096", cm::step(nothing).run(nullptr, values(1024)));
}
