// Time steps shaped like those of LULESH: many short kernels with many arguments, temporaries, and
// scalars for the host.
#include "../harness/simulation.hpp"
#include "rows.hpp"

#include <optional>

namespace
{

using namespace hydro;

// The arrays that outlive a step, grouped by size.
// clang-format off
enum Field : uint8_t {
    x, y, z, xd, yd, zd, xdd, ydd, zdd, fx, fy, fz, node_mass, walls,
    e, p, q, linear, quadratic, v, delta_v, first_volume, expansion, width, sound, zone_mass,
    node_corners, zone_nodes, neighbours, dt, least_limits,
    field_count
};
// clang-format on

struct Mesh {
    int32_t edge;
    size_t zones = cubed(edge), nodes = cubed(edge + 1);

    static size_t cubed(size_t length) { return length * length * length; }

    size_t bytes(size_t field) const
    {
        if (field <= walls)
            return nodes * sizeof(double);
        if (field <= zone_mass)
            return zones * sizeof(double);
        if (field == dt)
            return sizeof(double);
        if (field == least_limits)
            return size_t{2} * limit_slots * sizeof(double);
        return (field == node_corners ? nodes : zones) * (field == neighbours ? faces : corners) *
               sizeof(int32_t);
    }

    std::vector<size_t> sizes() const
    {
        std::vector<size_t> all(field_count);
        for (size_t field = 0; field < field_count; field++)
            all[field] = bytes(field);
        return all;
    }
};

// Launches a kernel whose last member is the time step: `value`, or else the buffer.
template <template <class> class Body, class Way, class... Arguments>
void launch_with_dt(State<Way> &s, std::optional<double> value, cm_stream stream, size_t count,
                    Arguments... arguments)
{
    if (value)
        s.way.launch(stream, kernel<Body<double>>(count, *value), arguments...);
    else
        s.way.launch(stream, kernel<Body<const double *>>(count), arguments..., in(s[dt]));
}

template <class Way>
void start_fields(const Mesh &mesh, State<Way> &s, Seed seed, cm_stream stream)
{
    s.way.launch(stream, kernel<StartNodes>(mesh.nodes, mesh.edge), out(s[node_corners]),
                 out(s[walls]), out(s[node_mass]), out(s[x]), out(s[y]), out(s[z]), out(s[xd]),
                 out(s[yd]), out(s[zd]));
    s.way.launch(stream, kernel<StartZones>(mesh.zones, mesh.edge, seed), out(s[zone_nodes]),
                 out(s[neighbours]), out(s[zone_mass]), out(s[first_volume]), out(s[v]), out(s[e]),
                 out(s[p]), out(s[q]), out(s[sound]), out(s[dt]));
    s.way.launch(stream, kernel<NoLimits>(size_t{2} * limit_slots), out(s[least_limits]));
}

// Calls `meanwhile` after its first two kernels.
template <class Way, class Work>
void find_forces(const Mesh &mesh, State<Way> &s, cm_stream stream, Work meanwhile)
{
    size_t zones = mesh.zones;
    auto sigxx = s.temporary(zones), sigyy = s.temporary(zones), sigzz = s.temporary(zones);
    auto volume = s.temporary(zones);
    s.way.launch(stream, kernel<Stress>(zones), in(s[p]), in(s[q]), out(sigxx), out(sigyy),
                 out(sigzz));

    auto corner_fx = s.temporary(corners * zones), corner_fy = s.temporary(corners * zones),
         corner_fz = s.temporary(corners * zones);
    s.way.launch(stream, kernel<CornerForces>(zones), in(s[zone_nodes]), in(s[x]), in(s[y]),
                 in(s[z]), in(sigxx), in(sigyy), in(sigzz), out(volume), out(corner_fx),
                 out(corner_fy), out(corner_fz));
    meanwhile();
    s.way.launch(stream, kernel<Hourglass>(zones), in(s[zone_nodes]), in(s[xd]), in(s[yd]),
                 in(s[zd]), in(volume), in(s[sound]), in(s[zone_mass]), inout(corner_fx),
                 inout(corner_fy), inout(corner_fz));
    s.way.launch(stream, kernel<SumForces>(mesh.nodes), in(s[node_corners]), in(corner_fx),
                 in(corner_fy), in(corner_fz), out(s[fx]), out(s[fy]), out(s[fz]));
}

template <class Way>
void move_nodes(const Mesh &mesh, State<Way> &s, std::optional<double> time_step, cm_stream stream)
{
    s.way.launch(stream, kernel<Accelerate>(mesh.nodes), in(s[walls]), in(s[node_mass]), in(s[fx]),
                 in(s[fy]), in(s[fz]), out(s[xdd]), out(s[ydd]), out(s[zdd]));
    launch_with_dt<Move>(s, time_step, stream, mesh.nodes, in(s[xdd]), in(s[ydd]), in(s[zdd]),
                         inout(s[xd]), inout(s[yd]), inout(s[zd]), inout(s[x]), inout(s[y]),
                         inout(s[z]));
}

template <class Way>
void update_zones(const Mesh &mesh, State<Way> &s, std::optional<double> time_step,
                  cm_stream stream)
{
    size_t zones = mesh.zones;
    auto new_v = s.temporary(zones);
    {
        auto dxx = s.temporary(zones), dyy = s.temporary(zones), dzz = s.temporary(zones);
        launch_with_dt<Kinematics>(s, time_step, stream, zones, in(s[zone_nodes]), in(s[x]),
                                   in(s[y]), in(s[z]), in(s[xd]), in(s[yd]), in(s[zd]),
                                   in(s[first_volume]), in(s[v]), out(new_v), out(s[delta_v]),
                                   out(s[width]), out(dxx), out(dyy), out(dzz));

        auto xi = s.temporary(zones), eta = s.temporary(zones), zeta = s.temporary(zones);
        s.way.launch(stream, kernel<Gradients>(zones), in(s[zone_nodes]), in(s[x]), in(s[y]),
                     in(s[z]), in(s[xd]), in(s[yd]), in(s[zd]), in(s[first_volume]), in(new_v),
                     in(dxx), in(dyy), in(dzz), out(s[expansion]), out(xi), out(eta), out(zeta));
        s.way.launch(stream, kernel<Viscosity>(zones), in(s[neighbours]), in(xi), in(eta), in(zeta),
                     in(s[expansion]), in(s[width]), in(s[zone_mass]), in(s[first_volume]),
                     in(new_v), out(s[linear]), out(s[quadratic]));
    }
    s.way.launch(stream, kernel<Energy>(zones), in(s[zone_mass]), in(s[first_volume]), in(new_v),
                 in(s[delta_v]), in(s[linear]), in(s[quadratic]), inout(s[e]), inout(s[p]),
                 inout(s[q]), inout(s[sound]), out(s[v]));
}

// The time step stays in a buffer, and the host reads it after each step.
struct Hydro : Workload {
    Mesh mesh;
    Memory pinned = plain->pinned_memory(sizeof(double));

    explicit Hydro(size_t edge) : mesh{static_cast<int32_t>(edge)} { sizes = mesh.sizes(); }

    template <class Way>
    void set_up(State<Way> &s, Seed seed, cm_stream stream) const
    {
        start_fields(mesh, s, seed, stream);
    }

    template <class Way>
    void body(State<Way> &s, cm_stream stream) const
    {
        find_forces(mesh, s, stream, [] {});
        move_nodes(mesh, s, std::nullopt, stream);
        update_zones(mesh, s, std::nullopt, stream);
        size_t groups = (mesh.zones + fan_in - 1) / fan_in;
        auto limits = s.temporary(groups);
        s.way.launch(stream, kernel<TimeLimits>(groups, mesh.zones), in(s[sound]), in(s[expansion]),
                     in(s[width]), out(limits), inout(s[dt]));
        s.way.launch(stream, kernel<LeastLimit>((groups + fan_in - 1) / fan_in, groups), in(limits),
                     inout(s[dt]));
    }

    template <class Way>
    void after_body(State<Way> &s, cm_stream stream) const
    {
        s.way.read(s[dt], pinned, stream);
        s.numbers.push_back(*reinterpret_cast<double *>(pinned.get()));
    }
};

// As LULESH is written: a step leaves two limits, and the next reads them while its first two
// kernels run. The time step goes by value.
struct HydroByValue : Workload {
    Mesh mesh;

    explicit HydroByValue(size_t edge) : mesh{static_cast<int32_t>(edge)} { sizes = mesh.sizes(); }

    template <class Way>
    void set_up(State<Way> &s, Seed seed, cm_stream stream) const
    {
        start_fields(mesh, s, seed, stream);
    }

    template <class Way>
    size_t variant(const State<Way> &s) const
    {
        return s.cycle == s.first_cycle;
    }

    template <class Way>
    static double read_limits(State<Way> &s)
    {
        double courant = s.result(0);
        return std::min(courant, s.result(1));
    }

    template <class Way>
    void body(State<Way> &s, cm_stream stream) const
    {
        double time_step = 0.3;
        find_forces(mesh, s, stream, [&] {
            if (s.cycle != s.first_cycle)
                time_step = read_limits(s);
        });
        move_nodes(mesh, s, time_step, stream);
        update_zones(mesh, s, time_step, stream);
        s.way.launch(stream, kernel<TwoLimits>((mesh.zones + fan_in - 1) / fan_in, mesh.zones),
                     in(s[sound]), in(s[expansion]), in(s[width]), inout(s[least_limits]));
        s.way.launch(stream, kernel<ReportLimits>(2), inout(s[least_limits]), out(s.results[0]),
                     out(s.results[1]));
        s.way.mark(stream);
    }

    template <class Way>
    void finish(State<Way> &s, cm_stream) const
    {
        read_limits(s);
    }
};

Contender bare_launches(double target)
{
    return by_hand("bare launches, free list", target);
}

void hydro_rows(Report &report, const std::string &name, size_t edge, size_t steps, double target)
{
    Simulation simulation(Hydro(edge), steps, 0);
    Contender bare = simulation.called<ByHand>(bare_launches(target));
    Contender accesses = simulation.called<WithAccesses>(ours());
    Contender c_calls = accesses.as(Kind::reference, "the C calls", 0);
    report.row(name, {accesses, bare});
    report.row(name + "-launch", {simulation.called<WithLaunch>(ours()), bare, c_calls});
    report.row(name + "-cpp", {simulation.called<WithCpp>(ours()), bare, c_calls});
}

template <class Way>
void step_row(Report &report, const std::string &name, uint64_t flags)
{
    Simulation<HydroByValue> simulation(HydroByValue(sized(30, 5)), sized(20, 4));
    report.brief_row(name, {simulation.as_step<Way>(name, flags),
                            simulation.called<ByHand>(usual("bare launches, free list", 1.15)),
                            simulation.as_graph(by_hand("patched graphs, in order")),
                            simulation.called<Way>(called_body())});
}

} // namespace

void rows::hydro(Report &report)
{
    Census found = census_of(Hydro(1));
    if (found.launches != 12 || found.arguments != 112 || found.arrays != field_count + 15)
        throw std::runtime_error("a step must have 12 launches, 112 arguments and 15 temporaries");
    hydro_rows(report, "hydro-30", sized(30, 5), sized(20, 4), 0.8);
    hydro_rows(report, "hydro-150", sized(150, 10), 4, 0.99);
}

void rows::hydro_step(Report &report)
{
    step_row<WithLaunch>(report, "hydro-step-30", CM_STEP_DEFERRED);
    step_row<WithLaunch>(report, "hydro-step-30-concurrent", CM_STEP_CONCURRENT);
    step_row<WithCpp>(report, "hydro-step-30-cpp", CM_STEP_DEFERRED);
}

// Each turn starts the library anew, and a first run fills its caches.
void rows::checked(Report &report)
{
    Simulation simulation(Hydro(sized(30, 5)), sized(20, 4));
    std::optional<Restart> restart;
    std::optional<State<WithAccesses>> state;
    auto run = [&](Seed) { simulation.run(*state); };
    auto with_check = [&](const Contender &contender, const char *value) {
        return contender
            .preparing([&, value](Seed seed) {
                state.reset();
                restart.emplace("check", value);
                state.emplace(simulation.work.sizes);
                simulation.set_up(*state, seed);
                run(seed);
                simulation.set_up(*state, seed);
            })
            .counting(simulation.steps)
            .running(run)
            .checking([&](Seed seed) { simulation.check(*state, seed); });
    };
    report.row("checked",
               {with_check(ours(), "1"), with_check({Kind::reference, "unchecked", 0.02}, "0")});
}
