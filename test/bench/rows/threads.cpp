// Eight threads, each with buffers and a stream of its own. A time is what one operation takes in
// each thread, so it equals that of one thread if they do not hinder each other.
#include "rows.hpp"

#include <atomic>
#include <future>
#include <thread>
#include <utility>

namespace
{

constexpr size_t thread_count = 8;

// Threads start and prepare outside the timed part, and then wait for the signal.
class Team
{
public:
    std::vector<Contender> members;

    void line_up(Seed seed)
    {
        started = false;
        ready = 0;
        for (const Contender &member : members)
            work.push_back(std::async(std::launch::async, [this, &member, seed] {
                std::packaged_task<void(Seed)> prepare(member.prepare);
                prepare(seed);
                ready++;
                while (!started)
                    std::this_thread::yield();
                prepare.get_future().get();
                member.run(seed);
            }));
        while (ready < members.size())
            std::this_thread::yield();
    }

    void run()
    {
        started = true;
        for (std::future<void> &one : std::exchange(work, {}))
            one.get();
    }

private:
    std::atomic<bool> started;
    std::atomic<size_t> ready;
    std::vector<std::future<void>> work;
};

Contender together(const std::shared_ptr<Team> &team)
{
    auto in_turn = [=](Step Contender::*step) {
        return [=](Seed seed) {
            for (const Contender &member : team->members)
                (member.*step)(seed);
        };
    };
    const Contender &first = team->members[0];
    return first.as(first.kind, first.name, 0)
        .loading(in_turn(&Contender::load))
        .preparing([=](Seed seed) { team->line_up(seed); })
        .running([=](Seed) { team->run(); })
        .checking(in_turn(&Contender::check));
}

Contest on_all_threads(Contest (*make)(size_t lane))
{
    std::vector<Contest> lanes;
    for (size_t lane = 0; lane < thread_count; lane++)
        lanes.push_back(make(lane));
    Contest contest;
    for (size_t i = 0; i < lanes[0].size(); i++) {
        auto team = std::make_shared<Team>();
        for (const Contest &lane : lanes)
            team->members.push_back(lane[i]);
        contest.push_back(together(team));
    }
    return contest;
}

} // namespace

void rows::threads(Report &report)
{
    report.row("threads-idle-host", on_all_threads([](size_t) { return idle_host_contest(); }));
    report.row("threads-idle-device",
               on_all_threads([](size_t) { return idle_device_contest(1); }));
    report.row("threads-small", on_all_threads(small_contest));
    report.row("threads-temporary", on_all_threads(temporary_contest));
    report.row("threads-upload", on_all_threads([](size_t lane) {
                   return mirror_contest(CM_DEVICE, large_size / thread_count, lane);
               }));
}
