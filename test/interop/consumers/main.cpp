// The smallest user of the C++ header.
#include <cmbuffer.hpp>

#include <cstdio>

int main()
try {
    cm::buffer<int> x(4, "x");
    x.fill(5);
    int sum = 0;
    for (int value : x.host_read())
        sum += value;
    std::printf("C++ on %s: %d\n", cm_backend_name(), sum);
    return sum == 20 ? 0 : 1;
} catch (const std::exception &error) {
    std::puts(error.what());
    return 1;
}
