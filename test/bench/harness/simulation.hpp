// Makes contenders of a time step that is written once for any way. Each has arrays of its own, and
// must give the bits of plain launches.
#pragma once

#include "measure.hpp"
#include "ways.hpp"

#include <array>

template <class Way>
struct State {
    using Array = typename Way::Array;

    Way way;
    std::vector<Array> fields;
    std::array<Array, 2> results = {way.make_result(), way.make_result()};
    std::vector<double> numbers; // As the host has read them since `first_cycle`.
    size_t cycle = 0;            // Never starts again, so what depends on it never repeats.
    size_t first_cycle = 0;      // When the fields were last set up.

    explicit State(const std::vector<size_t> &sizes)
    {
        for (size_t size : sizes)
            fields.push_back(way.make(size));
    }

    const Array &operator[](size_t field) const { return fields[field]; }
    Array temporary(size_t doubles) { return way.make(doubles * sizeof(double)); }
    double result(size_t which) { return numbers.emplace_back(way.result(results[which])); }
};

// A workload adds `body(state, stream)`, which is one time step, and hides what else it needs.
struct Workload {
    std::vector<size_t> sizes; // Of its fields, in bytes.

    template <class Way>
    void set_up(State<Way> &s, Seed seed, cm_stream stream) const
    {
        for (size_t i = 0; i < sizes.size(); i++)
            s.way.launch(stream, kernel<StartField>(sizes[i] / sizeof(double), noise(seed, i)),
                         out(s[i]));
    }

    // Steps with the same number have the same kernels and reads.
    template <class Way>
    size_t variant(const State<Way> &) const
    {
        return 0;
    }

    // Follows each body, outside its step.
    template <class Way>
    void after_body(State<Way> &, cm_stream) const
    {
    }

    // Ends a timed run of steps, with all work done.
    template <class Way>
    void finish(State<Way> &, cm_stream stream) const
    {
        plain->synchronize(stream);
    }
};

template <class Work>
Census census_of(const Work &work)
{
    State<Census> state(work.sizes);
    work.body(state, nullptr);
    return state.way;
}

inline Contender called_body(double target = 0)
{
    return {Kind::reference, "the body, called", target};
}

// It must outlive its contenders. Each timed run starts afresh, and takes `steps` time steps.
template <class Work>
class Simulation
{
public:
    Work work;
    size_t steps;

    // A step needs some runs to meet its kernels, see its lists again, and build their graphs.
    Simulation(Work work, size_t steps, size_t warm_up_steps = 20)
        : work(std::move(work)), steps(steps), warm_up_steps(warm_up_steps)
    {
    }

    template <class Way>
    Contender called(const Contender &contender)
    {
        return timing<Way>(contender, [this](State<Way> &state) { work.body(state, stream); });
    }

    template <class Way>
    Contender as_step(const std::string &name, uint64_t flags)
    {
        auto body = [this](cm_stream on, State<Way> &state) { work.body(state, on); };
        auto step = std::make_shared<cm::step<decltype(body)>>(body, name, flags);
        return timing<Way>(ours(), [this, step](State<Way> &state) { step->run(stream, state); });
    }

    // See Plain::graph() for `chains`.
    Contender as_graph(const Contender &contender, size_t chains = 1, bool changes = true)
    {
        return timing<InGraph>(contender, [this, chains, changes](State<InGraph> &state) {
            state.way.chains = chains;
            state.way.run([&] { work.body(state, stream); }, work.variant(state), changes, stream);
        });
    }

    template <class Way>
    void set_up(State<Way> &state, Seed seed) const
    {
        state.numbers.clear();
        state.first_cycle = state.cycle;
        work.set_up(state, seed, stream);
        plain->synchronize(stream);
    }

    template <class Way>
    void run(State<Way> &state) const
    {
        run(state, [this](State<Way> &same) { work.body(same, stream); });
    }

    template <class Way>
    void check(const State<Way> &state, Seed seed)
    {
        expected.cycle = state.first_cycle;
        set_up(expected, seed);
        run(expected);
        plain->synchronize(stream);
        if (state.numbers != expected.numbers)
            throw std::runtime_error("the host read a wrong number");
        for (size_t i = 0; i < work.sizes.size(); i++)
            state.way.look_at(state[i], [&](char *data) {
                expect_equal_on_device(data, expected[i].get(), cm_range(0, work.sizes[i]));
            });
    }

private:
    template <class Way, class Advance>
    void run(State<Way> &state, const Advance &advance) const
    {
        for (size_t i = 0; i < steps; i++, state.cycle++) {
            advance(state);
            work.after_body(state, stream);
        }
        work.finish(state, stream);
    }

    template <class Way, class Advance>
    Contender timing(const Contender &contender, Advance advance)
    {
        auto state = std::make_shared<State<Way>>(work.sizes);
        auto warm_up = [this, state, advance](Seed seed) {
            while (state->cycle < warm_up_steps) {
                set_up(*state, seed);
                run(*state, advance);
            }
        };
        return contender.loading(warm_up)
            .preparing([this, state](Seed seed) { set_up(*state, seed); })
            .counting(steps)
            .running([this, state, advance](Seed) { run(*state, advance); })
            .checking([this, state](Seed seed) { check(*state, seed); });
    }

    size_t warm_up_steps;
    Stream stream = plain->stream(Priority::normal);
    State<ByHand> expected{work.sizes};
};
