// Eight independent chains of eight kernels, written for one stream, and a wait after each step.
// Baselines work on the buffers of the library.
#include "rows.hpp"

#include <cmbuffer/cpp/step.hpp>

namespace
{

constexpr size_t chain_count = 8, chain_length = 8;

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

    Kernel link(char *data, size_t chain, size_t place) const
    {
        return Relax{count, reinterpret_cast<double *>(data),
                     static_cast<double>(1 + chain + chain_count * place)};
    }

    void body(cm_stream on) const
    {
        for (size_t place = 0; place < chain_length; place++)
            for (size_t chain = 0; chain < chain_count; chain++)
                with_access(buffers[chain], CM_DEVICE, cm_region{}, CM_READ_WRITE, on,
                            [&](char *data) { plain->queue(link(data, chain, place), on); });
    }

    // The body's kernels, dealt out to `branches` lists.
    std::vector<Sequence> kernels(size_t branches) const
    {
        std::vector<Sequence> lists(branches);
        for (size_t place = 0; place < chain_length; place++)
            for (size_t chain = 0; chain < chain_count; chain++)
                lists[chain % branches].push_back(link(addresses[chain], chain, place));
        return lists;
    }

    void load(Seed seed) const
    {
        for (size_t chain = 0; chain < chain_count; chain++)
            generate(CM_DEVICE, buffers[chain], noise(seed, chain));
    }

    // All contenders must give the bits of bare launches, and so those of each other.
    void check(Seed seed) const
    {
        for (size_t chain = 0; chain < chain_count; chain++) {
            generate(CM_DEVICE, expected, size, noise(seed, chain));
            for (size_t step = 0; step < repeats; step++)
                for (size_t place = 0; place < chain_length; place++)
                    plain->launch(link(expected, chain, place), stream);
            plain->synchronize(stream);
            inspect(CM_DEVICE, buffers[chain],
                    [&](char *data) { expect_equal_on_device(data, expected, cm_range(0, size)); });
        }
    }

    // `advance()` queues one step.
    template <class Advance>
    Contender timing(const Contender &contender, Advance advance) const
    {
        auto step = [this, advance] {
            advance();
            plain->synchronize(stream);
        };
        return contender.loading([this](Seed seed) { load(seed); })
            .repeating(repeats, step)
            .checking([this](Seed seed) { check(seed); });
    }

    Contender as_step(uint64_t flags) const
    {
        auto work = [this](cm_stream on) { body(on); };
        auto step = std::make_shared<cm::step<decltype(work)>>(work, "chains", flags);
        return timing(ours(), [this, step] { step->run(stream); });
    }

    Contender called() const
    {
        return timing({Kind::reference, "the body, called"}, [this] { body(stream); });
    }

    Contender as_graph(const Contender &contender, size_t branches) const
    {
        Graph graph = plain->capture(kernels(branches));
        return timing(contender, [this, graph] { graph(stream); });
    }

    Contender as_launches() const
    {
        return timing(usual("bare launches"), [this, all = kernels(1)[0]] {
            for (const Kernel &kernel : all)
                plain->launch(kernel, stream);
        });
    }
};

void step_rows(Report &report, const std::string &name, size_t count, size_t repeats,
               double concurrent_target)
{
    Chains chains(count, repeats);
    report.brief_row(name, {chains.as_step(0), chains.as_graph(by_hand("a plain capture", 0.95), 1),
                            chains.as_launches(), chains.called()});
    report.brief_row(name + "-concurrent",
                     {chains.as_step(CM_STEP_CONCURRENT),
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
