#include "host.hpp"

#include <dirent.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <stdexcept>
#include <thread>
#include <vector>

namespace
{

// A thread may end meanwhile, so only the caller's own result counts.
bool confine_all_threads(const cpu_set_t &cores)
{
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return false;
    while (const dirent *entry = readdir(threads))
        sched_setaffinity(static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10)), sizeof cores,
                          &cores);
    closedir(threads);
    return sched_setaffinity(0, sizeof cores, &cores) == 0;
}

} // namespace

std::string cpu_model()
{
    std::ifstream file("/proc/cpuinfo");
    for (std::string line; std::getline(file, line);)
        if (line.rfind("model name", 0) == 0)
            return line.substr(line.find(':') + 2);
    return "unknown CPU";
}

size_t usable_cores()
{
    static const size_t cores = [] {
        cpu_set_t mask;
        return sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : 1;
    }();
    return cores;
}

double seconds_for(const std::function<void()> &work)
{
    auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double heap_bytes()
{
    struct mallinfo2 heap = mallinfo2();
    return static_cast<double>(heap.uordblks + heap.hblkhd);
}

double resident_bytes()
{
    double mapped_pages = 0, resident_pages = 0;
    std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
    return resident_pages * getpagesize();
}

void in_parallel(size_t count, size_t threads, const std::function<void(size_t, size_t)> &work)
{
    size_t parts = std::clamp<size_t>(threads, 1, usable_cores());
    std::vector<std::thread> others;
    for (size_t part = 1; part < parts; part++)
        others.emplace_back(work, count * part / parts, count * (part + 1) / parts);
    work(0, count / parts);
    for (std::thread &other : others)
        other.join();
}

void run_on_host(const Kernel &kernel)
{
    constexpr size_t worth_a_thread = 256 * KiB;
    auto run = [](const auto &body) {
        in_parallel(body.count, body.count / worth_a_thread, [&](size_t begin, size_t end) {
            auto unaliased = body;
            for (size_t i = begin; i < end; i++)
                unaliased(static_cast<uint32_t>(i));
        });
    };
    std::visit(run, kernel);
}

OneCore::OneCore()
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_getaffinity(0, sizeof before, &before) != 0 || !confine_all_threads(one))
        throw std::runtime_error("cannot confine the process to one core");
}

OneCore::~OneCore()
{
    confine_all_threads(before);
}

Memory pageable_memory(size_t size)
{
    auto *memory = static_cast<char *>(std::malloc(size));
    if (!memory)
        throw std::bad_alloc();
    return {memory, std::free};
}

Memory huge_pages(size_t size)
{
    constexpr size_t page = 2 * MiB;
    size_t length = size + page;
    void *start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        throw std::bad_alloc();
    madvise(start, length, MADV_HUGEPAGE);
    char *aligned = static_cast<char *>(start) + -reinterpret_cast<uintptr_t>(start) % page;
    return {aligned, [=](char *) { munmap(start, length); }};
}
