// A step of the library whose body is a C++ function of one number.
#pragma once

#include "library.hpp"
#include "measure.hpp"

#include <cstring>
#include <exception>
#include <utility>

class LibraryStep
{
public:
    using Body = std::function<void(double value, cm_stream stream)>;

    LibraryStep(Body body, uint64_t flags) : body(std::move(body))
    {
        cm_step_options options = {"bench", flags, {}};
        cm_step *made;
        ok(cm_step_create(call_body, &options, &made));
        step = {made, cm_step_destroy};
    }

    void run(double value, cm_stream stream)
    {
        Arguments arguments{this, value};
        cm_status status = cm_step_run(step, &arguments, sizeof arguments, stream);
        if (thrown)
            std::rethrow_exception(std::exchange(thrown, {}));
        ok(status);
    }

private:
    struct Arguments {
        LibraryStep *step;
        double value;
    };

    // No exception may pass through the library.
    static cm_status call_body(const void *bytes, cm_stream stream)
    {
        Arguments arguments;
        std::memcpy(&arguments, bytes, sizeof arguments);
        try {
            arguments.step->body(arguments.value, stream);
            return CM_OK;
        } catch (...) {
            arguments.step->thrown = std::current_exception();
            return CM_ERROR_INVALID;
        }
    }

    Body body;
    Handle<cm_step> step;
    std::exception_ptr thrown;
};

// Adds the check that each operation was a replay, except the two in which a step gets recorded.
inline Contender replaying(const Contender &contender)
{
    struct Tally {
        uint64_t runs = 0, replays_before = 0;
    };
    auto tally = std::make_shared<Tally>();
    return contender
        .preparing([=](Seed seed) {
            contender.prepare(seed);
            tally->runs++;
            tally->replays_before = cm_count(nullptr, CM_COUNT_STEP_REPLAYS);
        })
        .checking([=](Seed seed) {
            uint64_t replays = cm_count(nullptr, CM_COUNT_STEP_REPLAYS) - tally->replays_before;
            contender.check(seed);
            if (replays + (tally->runs == 1 ? 2 : 0) < contender.operations)
                throw std::runtime_error("only " + std::to_string(replays) + " of " +
                                         std::to_string(contender.operations) +
                                         " steps were replayed");
        });
}
