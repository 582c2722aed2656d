// The host's cores, clock and memory.
#pragma once

#include "handle.hpp"
#include "kernels.hpp"

#include <sched.h>

#include <functional>
#include <string>

constexpr size_t KiB = 1024;
constexpr size_t MiB = 1024 * KiB;
constexpr size_t GiB = 1024 * MiB;

std::string cpu_model();
size_t usable_cores();
double seconds_for(const std::function<void()> &work);
double heap_bytes();
double resident_bytes();

// Splits [0, count) among at most `threads` threads, and no more than there are usable cores.
void in_parallel(size_t count, size_t threads, const std::function<void(size_t, size_t)> &work);
void run_on_host(const Kernel &kernel);

// Confines all threads of the process to the current core while it lives, as a launcher may.
class OneCore
{
public:
    OneCore();
    OneCore(const OneCore &) = delete;
    OneCore &operator=(const OneCore &) = delete;
    ~OneCore();

private:
    cpu_set_t before;
};

Memory pageable_memory(size_t size);
// Not touched yet.
Memory huge_pages(size_t size);
