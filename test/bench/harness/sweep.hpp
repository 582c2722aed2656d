// Sums up a sweep: at each point, how many times as long a contender took as the best method by
// hand.
#pragma once

#include "report.hpp"

#include <algorithm>

class Sweep
{
public:
    explicit Sweep(std::string name, Kind kind = Kind::ours) : name(std::move(name)), kind(kind) {}

    void note(const std::vector<Result> &point)
    {
        double ratio = 0;
        for (const Result &own : point)
            for (const Result &method : point)
                if (own.kind == kind && method.kind == Kind::by_hand)
                    ratio = std::max(ratio, own.median() / method.median());
        if (ratio > 0)
            ratios.push_back(ratio);
    }

    // The worst point goes under the sweep's own name. `limit` is its target.
    void finish(Report &report, double limit = 0)
    {
        if (ratios.empty())
            return;
        std::sort(ratios.begin(), ratios.end());
        report.figure(name, ratios.back(), "x", limit);
        report.figure(name + "-median", ratios[ratios.size() / 2], "x");
    }

private:
    std::string name;
    Kind kind;
    std::vector<double> ratios;
};
