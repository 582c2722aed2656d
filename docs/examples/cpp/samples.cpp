// Typed buffers, scoped accesses and exceptions, on either back end.
#include <cmbuffer.hpp>

#include <cstdio>
#include <numeric>

static double total(const cm::buffer<double> &samples)
{
    auto values = samples.host_read(); // const elements, until the scope ends
    return std::accumulate(values.begin(), values.end(), 0.0);
}

int main()
{
    try {
        cm::buffer<double> samples(1000, "samples");
        samples.fill(1.0); // on the device

        cm::buffer<double> shared = samples; // another reference, not a copy
        for (double &value : shared.host_overwrite({0, 10}))
            value = 2.0;

        double sum = total(samples);
        std::printf("total %g\n", sum);
        return sum == 1010 ? 0 : 1;
    } catch (const cm::error &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
