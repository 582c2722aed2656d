// cm::array, cm::for_each and cm::reduce. Both nvcc and the C++ compiler build this file.
#include <cmbuffer/cpp/reduce.hpp>

#include <cmath>
#include <csignal>
#include <future>
#include <sys/wait.h>
#include <unistd.h>

#include "support.hpp"

#include <step_flags.h>

#ifdef __CUDACC__
#define needs_lambdas() ((void)0)
#else
#define needs_lambdas() needs_sim()
#endif

using numbers = cm::array<uint32_t>;
using constants = cm::array<const uint32_t>;
using total = cm::reduction<uint64_t, cm::sum>;

static_assert(std::is_convertible_v<numbers, constants> &&
              !std::is_convertible_v<constants, numbers>);
static_assert(std::is_same_v<decltype(cm::extent(2, 3).from(1, 1)), cm::bounds<2>>);

static void add(cm_stream stream, const numbers &to, const constants &from, uint32_t factor = 1)
{
    cm::for_each(stream, to.size(), [=] CM_HOST_DEVICE(cm::index i) { to(i) += factor * from(i); });
}

static void add_up(cm_stream stream, const total &result, const constants &x)
{
    cm::reduce(stream, x.size(), result,
               [=] CM_HOST_DEVICE(cm::index i, uint64_t & term) { term = x(i); });
}

// ---- Arrays ----

SUITE_TEST(a_const_array_is_only_read)
{
    needs_lambdas();
    words x = counting(3), y = counting(3);
    add(nullptr, y, x, 10);
    assert_state(x.get(), cm_all(), CM_STATE_SYNCED);
    assert_state(y.get(), cm_all(), CM_STATE_DEVICE_NEWER);
    assert_elements(y, 0, 11, 22);
    x.host_read_write()[0] = 5;
    add(nullptr, y, x);
    assert_elements(y, 5, 12, 24);
    assert_true(cm_buffer_refcount(x.get()) == 1 && cm_buffer_refcount(y.get()) == 1);
}

SUITE_TEST(indices_have_lower_bounds_and_the_first_is_fastest)
{
    needs_lambdas();
    cm::array<int, 3> u(cm::extent(4, 3, 2).from(-1, 0, 7), "u");
    cm::for_each(nullptr, cm::extent(2, 2, 2).from(-1, 1, 7),
                 [=] CM_HOST_DEVICE(int i, int j, int k) { u(i, j, k) = 100 * k + 10 * j + i; });
    assert_elements(u.buffer(), 0, 0, 0, 0, 709, 710, 0, 0, 719, 720, 0, 0, 0, 0, 0, 0, 809, 810, 0,
                    0, 819, 820, 0, 0);
    assert_int_equal(u.read(0, 2, 8), 820);
    assert_int_equal(u.offset(0, 2, 8), 21);

    cm::array<int, 2> v({300, 2});
    cm::for_each(nullptr, {300, 2}, [=] CM_HOST_DEVICE(size_t i, size_t j) {
        v(i, j) += static_cast<int>(i + 300 * j);
    });
    std::vector<int> expected(600);
    std::iota(expected.begin(), expected.end(), 0);
    assert_true(v.buffer().to_vector() == expected);
}

SUITE_TEST(a_buffer_may_be_captured_twice_and_through_views)
{
    needs_lambdas();
    words x = counting(6);
    add(nullptr, x, x);
    add(nullptr, x.view({0, 2}), x.view({4, 2}));
    assert_elements(x, 8, 12, 4, 6, 8, 10);
    add(nullptr, numbers(x, 1), x);
    assert_elements(x, 16, 12, 4, 6, 8, 10);
}

SUITE_TEST(an_array_follows_swaps_and_growth)
{
    needs_lambdas();
    words x(2, 1), y(2, 10);
    numbers a = x, b = y;
    x.swap_contents(y);
    add(nullptr, a, b);
    std::swap(a, b);
    y.resize(100000);
    add(nullptr, a, b);
    y.resize(2);
    assert_elements(x, 11, 11);
    assert_elements(y, 12, 12);
}

SUITE_TEST(the_buffer_of_an_array_goes_where_any_buffer_does)
{
    const numbers u = counting(4), next = words(4, 7);
    cm::halo halo(cm::halo_grid({2}, {1}).boundary(CM_BOUNDARY_PERIODIC), {u.buffer()});
    halo.fill();
    assert_elements(u.buffer(), 2, 1, 2, 1);
    u.buffer().swap_contents(next.buffer());

    cm::batch copies;
    copies.copy(u.buffer(), {0, 1}, next.buffer(), {0, 1});
    copies.combine(CM_COMBINE_SUM, u.buffer(), {1, 1}, next.buffer(), {1, 1});
    cm::copy_all(copies);
    assert_elements(u.buffer(), 2, 8, 7, 7);

    cm::columns particles(u.buffer());
    cm::columns same(particles);
    same.add(next.buffer()).resize(2);
    assert_elements(u.buffer(), 2, 8);
    assert_elements(next.buffer(), 2, 1);
}

namespace
{

// It holds arrays in a C array, and one without a buffer. Its copy makes and drops others.
struct fields {
    numbers all[3], absent;

    fields() = default;
    CM_HOST_DEVICE fields(const fields &other)
    {
        for (int i = 0; i < 3; i++)
            all[i] = numbers(other.all[i]);
    }

    CM_HOST_DEVICE static uint32_t twice(constants x, cm::index i) { return 2 * x(i); } // NOLINT
    CM_HOST_DEVICE void operator()(cm::index i) const { all[2](i) = all[0](i) + twice(all[1], i); }
};

struct model {
    numbers x{2, "x"};

    void by_value() const
    {
        cm::for_each(nullptr, 2, [=, *this] CM_HOST_DEVICE(int i) { x(i) = 7; });
    }
};

} // namespace

SUITE_TEST(arrays_may_lie_in_structs_and_in_other_lambdas)
{
    needs_lambdas();
    fields set;
    set.all[0] = counting(3), set.all[1] = counting(3), set.all[2] = numbers(3);
    cm::for_each(nullptr, 3, set);
    assert_elements(set.all[2].buffer(), 0, 3, 6);

    model one;
    one.by_value();
    const numbers x = one.x;
    auto inner = [=] CM_HOST_DEVICE(int i) { x(i) += 1; };
    cm::for_each(nullptr, 2, [=] CM_HOST_DEVICE(int i) { inner(i); });
    assert_elements(x.buffer(), 8, 8);
}

SUITE_TEST(arrays_may_end_before_their_kernel_runs)
{
    needs_lambdas();
    cm::stream stream;
    words y(2, 0);
    for (uint32_t i = 1; i <= 3; i++)
        add(stream, y, words(2, i, {}, stream));
    assert_elements(y, 6, 6);
}

// ---- Mistakes ----

SUITE_TEST(the_host_cannot_index_an_array)
{
    const numbers x = counting(3);
    auto lambda = [=] CM_HOST_DEVICE(int i) { x(i) = 9; };
    assert_throws(CM_ERROR_INVALID, "(\"counting\"): only a lambda", x(0) = 1);
    assert_throws(CM_ERROR_INVALID, "only a lambda", lambda(0));
    assert_throws(CM_ERROR_RANGE, "index 3 along axis 0 is outside 0 to 2", x.read(3));
    assert_throws(CM_ERROR_RANGE, "outside", numbers()(0) = 1);
    assert_elements(x.buffer(), 0, 1, 2);
}

SUITE_TEST(a_bad_extent_is_refused)
{
    needs_lambdas();
    words x = counting(3, "short");
    const numbers all = x;
    const size_t one = 1;
    assert_throws(CM_ERROR_RANGE, "-1 is negative", cm::extent(4, one - 2));
    assert_throws(CM_ERROR_RANGE, "2^60", cm::extent(one << 32, one << 32));
    assert_throws(CM_ERROR_RANGE, "2^60", (void)cm::extent(1).from(INT64_MAX));
    assert_throws(CM_ERROR_RANGE, "\"short\" only 3", cm::array<uint32_t, 2>(x, {2, 2}));

    auto narrow = [=] CM_HOST_DEVICE(int i) { all(i) = 9; };
    auto positive = [=] CM_HOST_DEVICE(size_t i) { all(i) = 9; };
    assert_throws(CM_ERROR_RANGE, "take a cm::index",
                  cm::for_each(nullptr, (one << 31) + 1, narrow));
    assert_throws(CM_ERROR_RANGE, "take a cm::index",
                  cm::for_each(nullptr, cm::extent(2).from(-1), positive));
    assert_throws(CM_ERROR_RANGE, "2^39", cm::for_each(nullptr, one << 39, positive));
    assert_throws(CM_ERROR_RANGE, "-8 bytes", x.resize(one - 3));
    x.resize(2);
    assert_throws(CM_ERROR_RANGE, "short", cm::for_each(nullptr, 2, narrow));
    assert_elements(x, 0, 1);
}

SUITE_TEST(a_launch_that_throws_changes_nothing)
{
    needs_lambdas();
    words x = counting(2);
    const total result;
    add_up(nullptr, result, x);
    {
        auto open = x.host_read_write();
        assert_throws(CM_ERROR_BUSY, "cm::for_each", add(nullptr, x, x));
        assert_throws(CM_ERROR_BUSY, "cm::reduce", add_up(nullptr, result, x));
    }
    assert_elements(x, 0, 1);
    assert_true(result.read(0) == 1 && cm_buffer_refcount(x.get()) == 1);
}

#ifdef __CUDACC__
SUITE_TEST(a_device_lambda_needs_a_gpu)
{
    const numbers x = counting(2);
    const total result;
    auto twice = [=] __device__(int i) { x(i) *= 2; };
    auto term_of = [=] __device__(int i, uint64_t &term) { term = x(i); };
    if (!on_gpu()) {
        assert_throws(CM_ERROR_UNSUPPORTED, "CM_HOST_DEVICE", cm::for_each(nullptr, 2, twice));
        return;
    }
    cm::for_each(nullptr, 2, twice);
    cm::reduce(nullptr, 2, result, term_of);
    assert_int_equal(result.read(0), 2);
}

SUITE_TEST(a_new_reduction_may_be_captured)
{
    needs_gpu();
    cm::stream stream(cm::non_blocking);
    const constants x = counting(1000);
    add_up(stream, total(), x);
    cm::buffer<char>(sizeof(cm::detail::reduction_scratch<uint64_t>), 1)
        .to_vector(); // for the cache to hand out
    const total result;

    begin_capture(stream);
    add_up(stream, result, x);
    end_capture();
    for (int run = 0; run < 2; run++) {
        result.buffer().fill(0, stream);
        cm::call([&](auto...) { launch_graph(stream); }, stream, cm::in(x.buffer()),
                 cm::out(result.buffer()));
        assert_int_equal(result.read(0), 499500);
    }
    end_graph();
}
#else
SUITE_TEST(a_gpu_needs_nvcc)
{
    needs_gpu();
    words x = counting(2);
    assert_throws(CM_ERROR_UNSUPPORTED, "nvcc", add(nullptr, x, x));
}

SUITE_TEST(a_capture_that_no_gpu_could_use_is_refused)
{
    const numbers x = counting(2);
    const std::vector<numbers> several = {x};
    assert_throws(CM_ERROR_INVALID, "by value", cm::for_each(nullptr, 2, [&](int i) { x(i) = 1; }));
    assert_throws(CM_ERROR_INVALID, "\"counting\" on the heap",
                  cm::for_each(nullptr, 2, [=](int i) { several[0](i) = 1; }));
}

SUITE_TEST(a_copy_that_throws_leaves_no_list_behind)
{
    needs_sim();
    struct fragile {
        fragile() = default;
        fragile(const fragile &) { throw cm::error(CM_ERROR_HOST_MEMORY, "no copy"); }
    };
    struct body {
        numbers x;
        fragile other{};
        void operator()(int i) const { x(i) = 9; }
    };
    words x = counting(2);
    assert_throws(CM_ERROR_HOST_MEMORY, "no copy", cm::for_each(nullptr, 2, body{x}));
    add(nullptr, x, x);
    assert_elements(x, 0, 2);
}

// What `mistake` prints as it aborts a process of its own.
template <class Mistake>
static std::string last_words(Mistake mistake)
{
    stop_runtime();
    int ends[2], status = 0;
    assert_int_equal(pipe(ends), 0);
    const pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        std::signal(SIGABRT, [](int) { _exit(SIGABRT); });
        mistake();
        _exit(0);
    }
    close(ends[1]);
    waitpid(child, &status, 0);
    char text[512] = {};
    assert_true(read(ends[0], text, sizeof text - 1) > 0 && WEXITSTATUS(status) == SIGABRT);
    close(ends[0]);
    return text;
}

SUITE_TEST(the_simulated_device_stops_at_a_bad_use)
{
    needs_sim();
    const std::string by_reference = last_words([] {
        const numbers x = counting(2), y(2);
        cm::for_each(nullptr, 2, [&x, y](int i) { y(i) = x(i); });
        y.read(0);
    });
    assert_true(by_reference.find("(\"counting\"): only a lambda") != std::string::npos);
    const std::string past_the_end = last_words([] {
        const numbers x(2, "x"), y(2, "y"), z(2, "z");
        cm::for_each(nullptr, 2, [=](int i) { x(i) += constants(y)(i + 1) + z(i); });
        x.read(0);
    });
    assert_true(past_the_end.find("(\"y\"): index 2 along axis 0") != std::string::npos);
}
#endif

// ---- Reductions ----

SUITE_TEST(every_index_counts_once_at_any_size)
{
    needs_lambdas();
    const cm::reduction<int64_t, cm::sum, cm::minimum, cm::maximum, cm::sum> results;
    auto terms = [] CM_HOST_DEVICE(cm::index i, int64_t & sum, int64_t & least, int64_t & most,
                                   int64_t & count) {
        sum = least = most = i;
        count += 1;
    };
    for (int64_t n : {1, 255, 256, 257, 10000, 65536, 65537, 524289, 1000000, 4200001, 3}) {
        note("%d indices", static_cast<int>(n));
        cm::reduce(nullptr, cm::extent(n).from(-2), results, terms);
        assert_elements(results.buffer(), n * (n - 5) / 2, -2, n - 3, n);
    }
}

SUITE_TEST(every_index_counts_once_in_any_shape)
{
    needs_lambdas();
    const total result;
    const cm::bounds<3> shapes[] = {{1, 1, 300000}, {300001, 1, 1}, {2, 70001, 3}, {67, 71, 73}};
    for (const cm::bounds<3> &shape : shapes) {
        const cm::array<uint32_t, 3> visits(shape.from(-1, 2, -3));
        cm::reduce(
            nullptr, visits.bounds(), result,
            [=] CM_HOST_DEVICE(int i, int j, int k, uint64_t &term) { term = ++visits(i, j, k); });
        assert_int_equal(result.read(0), shape.size());
        assert_true(visits.buffer().to_vector() == values(shape.size(), 1));
    }
}

SUITE_TEST(no_indices_give_the_neutral_results)
{
    needs_lambdas();
    const numbers none(0), x(words(1, 5));
    add(nullptr, none, none);
    cm::for_each(nullptr, 1, [=] CM_HOST_DEVICE(int i) { x(i) += none.size() > 0 ? none(0) : 1; });
    assert_int_equal(x.read(0), 6);

    const cm::reduction<float, cm::sum, cm::minimum, cm::maximum> results;
    cm::reduce(nullptr, {0, 5}, results,
               [=] CM_HOST_DEVICE(int i, int, float &a, float &b, float &c) {
                   a = b = c = static_cast<float>(none(i));
               });
    assert_elements(results.buffer(), 0, INFINITY, -INFINITY);
    assert_false(std::signbit(results.read(0)));
}

SUITE_TEST(a_nan_is_never_lost)
{
    needs_lambdas();
    const cm::reduction<double, cm::sum, cm::minimum, cm::maximum> results;
    for (int bad : {0, 300, 99999}) {
        cm::reduce(nullptr, 100000, results,
                   [=] CM_HOST_DEVICE(int i, double &a, double &b, double &c) {
                       a = b = c = i == bad ? NAN : 1.0;
                   });
        for (double result : results.buffer().to_vector())
            assert_true(std::isnan(result));
    }
}

SUITE_TEST(the_bits_of_a_sum_repeat)
{
    needs_lambdas();
    const cm::reduction<float, cm::sum> result;
    std::vector<float> sums;
    for (int run = 0; run < (on_gpu() ? 200 : 2); run++) {
        cm::reduce(nullptr, 1000000, result,
                   [] CM_HOST_DEVICE(int i, float &term) { term = 1 / static_cast<float>(i + 1); });
        sums.push_back(result.read(0));
    }
    assert_true(sums == std::vector<float>(sums.size(), sums[0]));
    assert_true(std::abs(sums[0] - 14.392727) < 1e-3);
}

SUITE_TEST(a_lambda_reads_results_and_even_its_own_old_ones)
{
    needs_lambdas();
    const numbers x = counting(1000);
    const total result;
    add_up(nullptr, result, x);
    cm::reduce(nullptr, 1000, result,
               [=] CM_HOST_DEVICE(int, uint64_t &term) { term = result(0); });
    cm::for_each(nullptr, 1,
                 [=] CM_HOST_DEVICE(int i) { x(i) = static_cast<uint32_t>(result(0)); });
    assert_int_equal(x.read(0), 499500000);
}

SUITE_TEST(a_result_that_the_host_has_read_is_sent_ahead)
{
    needs_lambdas();
    cm::stream stream;
    const constants x = counting(1000);
    const total result;
    for (int run = 0; run < 5; run++) {
        add_up(stream, result, x);
        tally launches(CM_COUNT_LAUNCHES);
        assert_int_equal(result.read(0), 499500);
        assert_true(run < 2 || launches.gain() == 0);
    }
}

SUITE_TEST(checking_mode_finds_nothing_wrong)
{
    needs_lambdas();
    restart_with("check", "1");
    const numbers y(1000);
    const total result;
    for (uint64_t run = 1; run <= 2; run++) {
        add(nullptr, y, counting(1000));
        add_up(nullptr, result, y);
        assert_int_equal(result.read(0), run * 499500);
    }
}

BARE_TEST(indices_go_beyond_32_bits)
{
    needs_lambdas();
    const cm::index far = cm::index{1} << 32, n = on_gpu() ? far + 5 : 5;
    const cm::array<uint8_t> x(cm::extent(n).from(far));
    const total result;
    cm::for_each(nullptr, x.bounds(),
                 [=] CM_HOST_DEVICE(cm::index i) { x(i) += i < far + n - 2 ? 1 : 2; });
    cm::reduce(nullptr, x.bounds(), result,
               [=] CM_HOST_DEVICE(cm::index i, uint64_t & term) { term = x(i); });
    assert_int_equal(result.read(0), n + 2);

    const cm::array<const uint8_t, 2> rows(x.buffer(), {3, n / 3});
    cm::reduce(nullptr, rows.bounds(), result,
               [=] CM_HOST_DEVICE(int i, int j, uint64_t &term) { term = rows(i, j); });
    assert_int_equal(result.read(0), on_gpu() ? n + 2 : 3);
}

// ---- Steps, streams and threads ----

STEP_TEST(loops_join_a_list_and_take_new_values, EVERY_PROMISE)
{
    needs_lambdas();
    constexpr uint32_t n = 70000;
    cm::stream stream;
    const constants ones(words(n, 1));
    const numbers x(n), y(n);
    const total of_x, of_y;
    auto body = [&](cm_stream on, uint32_t factor) {
        add(on, x, ones, factor);
        add(on, y, ones, 2 * factor);
        add_up(on, of_x, x);
        add_up(on, of_y, y);
    };
    cm::step step(body, "loops " + std::to_string(flags), flags);
    tally replays(CM_COUNT_STEP_REPLAYS);
    for (uint32_t run = 1; run <= 12; run++) {
        tally launches(CM_COUNT_LAUNCHES), graphs(CM_COUNT_STEP_RECORDINGS);
        step.run(stream, run);
        assert_true(run < 10 || !flags || on_gpu() || (launches.gain() <= 2 && graphs.gain() == 0));
        assert_int_equal(of_x.read(0), n * run * (run + 1) / 2);
        assert_int_equal(of_y.read(0), n * run * (run + 1));
    }
    assert_true(!flags || replays.gain() >= 6);

    // Neither the lambdas nor CUB's headers are caught by the safety net.
    std::string report = new_report();
    report.erase(0, report.find("step \"loops " + std::to_string(flags)));
    report.resize(std::min(report.size(), report.find("\nstep ")));
    assert_true(report.find("constant") == std::string::npos &&
                report.find("address") == std::string::npos);
}

namespace
{

struct padded {
    char flag;
    double value;
};

template <class Body>
std::string bytes_of(const Body &body)
{
    const cm::detail::closure<Body> packed("test", body);
    return {packed.bytes, packed.bytes + sizeof packed.bytes};
}

std::string bytes_with(const numbers &x, char noise)
{
    padded given;
    std::memset(&given, noise, sizeof given);
    given.flag = 1, given.value = 2;
    auto body = [=] CM_HOST_DEVICE(int i) {
        x(i) = static_cast<uint32_t>(given.flag * given.value);
    };
    const std::vector<decltype(body)> moves_the_heap_on(static_cast<size_t>(noise), body);
    return bytes_of(body);
}

} // namespace

SUITE_TEST(equal_captures_give_equal_bytes)
{
#if defined(__clang__) || __GNUC__ < 11 // They cannot clear padding, which costs a step some time.
    skip();
#endif
    assert_true(bytes_with(numbers(2), 1) == bytes_with(numbers(2), 20));
}

SUITE_TEST(threads_and_streams_reduce_at_once)
{
    needs_lambdas();
    const constants x = counting(3000);
    x.buffer().prefetch(CM_DEVICE);
    auto work = [&](uint64_t factor) {
        cm::stream first(cm::non_blocking), second(cm::non_blocking);
        const numbers y(x.size());
        const total result;
        bool is_right = true;
        for (uint64_t run = 1; run <= 30; run++) {
            add(first, y, x, static_cast<uint32_t>(factor));
            add_up(first, result, x);
            add_up(second, result, y);
            is_right &= result.read(0) == run * factor * 4498500;
        }
        return is_right;
    };
    auto one = std::async(std::launch::async, work, 1),
         two = std::async(std::launch::async, work, 2);
    assert_true(work(3) && one.get() && two.get());
}
