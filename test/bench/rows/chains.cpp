// Eight independent chains of eight kernels, written for one stream, and a wait after each step.
// Baselines work on the buffers of the library.
#include "../harness/library_step.hpp"
#include "rows.hpp"

namespace
{

constexpr size_t chain_count = 8, chain_length = 8;

// The argument of each step: it changes after every `held` steps, or with 0, never.
struct Values {
    size_t held = 0, taken = 0;

    double next()
    {
        size_t changes = held ? taken++ / held : 0;
        return 1 + 1e-6 * static_cast<double>(changes);
    }
};

struct Chains {
    size_t count, repeats, size = count * sizeof(double);
    Stream stream = make_stream();
    std::vector<Buffer> buffers;
    std::vector<char *> addresses;
    Memory expected = plain->device_memory(size);

    Chains(size_t count, size_t repeats) : count(count), repeats(repeats)
    {
        while (buffers.size() < chain_count) {
            buffers.push_back(make_buffer(size));
            addresses.push_back(touch(buffers.back(), CM_DEVICE, CM_OVERWRITE, nullptr));
        }
    }

    Kernel link(char *data, size_t chain, size_t place, double value) const
    {
        return Relax{count, reinterpret_cast<double *>(data),
                     value * static_cast<double>(1 + chain + chain_count * place)};
    }

    void body(double value, cm_stream on) const
    {
        for (size_t place = 0; place < chain_length; place++)
            for (size_t chain = 0; chain < chain_count; chain++)
                with_access(buffers[chain], CM_DEVICE, cm_region{}, CM_READ_WRITE, on,
                            [&](char *data) { plain->queue(link(data, chain, place, value), on); });
    }

    // The body's kernels, dealt out to `branches` lists.
    std::vector<Sequence> kernels(size_t branches) const
    {
        std::vector<Sequence> lists(branches);
        for (size_t place = 0; place < chain_length; place++)
            for (size_t chain = 0; chain < chain_count; chain++)
                lists[chain % branches].push_back(
                    link(addresses[chain], chain, place, Values().next()));
        return lists;
    }

    void load(Seed seed) const
    {
        for (size_t chain = 0; chain < chain_count; chain++)
            generate(CM_DEVICE, buffers[chain], noise(seed, chain));
    }

    // All contenders must give the bits of bare launches, and so those of each other.
    void check(Seed seed, const Values &first) const
    {
        for (size_t chain = 0; chain < chain_count; chain++) {
            Values values = first;
            generate(CM_DEVICE, expected, size, noise(seed, chain));
            for (size_t step = 0; step < repeats; step++) {
                double value = values.next();
                for (size_t place = 0; place < chain_length; place++)
                    plain->launch(link(expected, chain, place, value), stream);
            }
            plain->synchronize(stream);
            inspect(CM_DEVICE, buffers[chain],
                    [&](char *data) { expect_equal_on_device(data, expected, cm_range(0, size)); });
        }
    }

    // `advance(value)` queues one step.
    template <class Advance>
    Contender timing(const Contender &contender, size_t held, Advance advance) const
    {
        auto values = std::make_shared<Values>(Values{held}), first = std::make_shared<Values>();
        auto step = [this, values, advance] {
            advance(values->next());
            plain->synchronize(stream);
        };
        return contender.loading([this](Seed seed) { load(seed); })
            .preparing([=](Seed) { *first = *values; })
            .repeating(repeats, step)
            .checking([this, first](Seed seed) { check(seed, *first); });
    }

    Contender as_step(uint64_t flags, size_t held) const
    {
        auto step = std::make_shared<LibraryStep>(
            [this](double value, cm_stream on) { body(value, on); }, flags);
        return timing(ours(), held, [this, step](double value) { step->run(value, stream); });
    }

    Contender called(double target, size_t held) const
    {
        return timing({Kind::reference, "the body, called", target}, held,
                      [this](double value) { body(value, stream); });
    }

    Contender as_graph(const Contender &contender, size_t branches) const
    {
        Graph graph = plain->capture(kernels(branches));
        return timing(contender, 0, [this, graph](double) { graph(stream); });
    }

    Contender as_launches() const
    {
        return timing(usual("bare launches"), 0, [this, all = kernels(1)[0]](double) {
            for (const Kernel &kernel : all)
                plain->launch(kernel, stream);
        });
    }
};

void step_rows(Report &report, const std::string &name, size_t count, size_t repeats,
               double concurrent_target)
{
    Chains chains(count, repeats);
    report.brief_row(name, {replaying(chains.as_step(0, 0)),
                            chains.as_graph(by_hand("a plain capture", 0.95), 1),
                            chains.as_launches(), chains.called(0, 0)});
    report.brief_row(name + "-concurrent",
                     {replaying(chains.as_step(CM_STEP_CONCURRENT, 0)),
                      chains.as_graph(by_hand("a plain capture", concurrent_target), 1),
                      chains.as_launches(),
                      chains.as_graph({Kind::reference, "a graph with exact edges"}, chain_count)});
}

} // namespace

void rows::step(Report &report)
{
    step_rows(report, "step-small", sized(32'768, 64), sized(10, 4), 2.7);
    step_rows(report, "step-medium", sized(262'144, 256), sized(10, 4), 1.7);
    step_rows(report, "step-large", sized(4'194'304, 1024), 4, 1);
}

void rows::step_unique(Report &report)
{
    Chains chains(sized(32'768, 64), sized(12, 6));
    report.brief_row("step-unique", {chains.as_step(0, 1), chains.called(0.95, 1)});
    report.brief_row("step-unique-held-3", {chains.as_step(0, 3), chains.called(0.95, 3)});
}
