// A time step shaped like that of CloverLeaf: 33 kernels on whole fields, 92 that reflect their
// edges, one read in the middle, and two sweeps whose order alternates.
#include "../harness/simulation.hpp"
#include "rows.hpp"

#include <algorithm>

namespace
{

// clang-format off
enum Field : uint8_t {
    density0, density1, energy0, energy1, pressure, viscosity, sound, xvel0, xvel1, yvel0, yvel1,
    vol_flux_x, vol_flux_y, mass_flux_x, mass_flux_y, volume, work1, work2, work3,
    field_count
};
// clang-format on

// One halo of all fields takes the place of the kernels on their edges.
struct WithHalo : WithLaunch {
    cm::halo halo;

    void reflect(const std::vector<Array> &all, size_t edge, std::initializer_list<Field> fields,
                 cm_stream stream)
    {
        if (!halo.get())
            halo = mirrors_around(all, edge);
        std::array<size_t, field_count> numbers{};
        std::copy(fields.begin(), fields.end(), numbers.begin());
        ok(cm_halo_choose(halo.get(), numbers.data(), fields.size(), 0));
        halo.fill(stream);
    }

    static cm::halo mirrors_around(const std::vector<Array> &all, size_t edge)
    {
        std::vector<cm::halo_field> fields;
        for (const Array &array : all) {
            auto values = cm::buffer<double>::adopt(cm_buffer_incref(array.get()));
            fields.emplace_back(values);
        }
        cm::halo_grid grid({edge, edge}, {ghost_depth, ghost_depth});
        return {grid.boundary(CM_BOUNDARY_MIRROR), fields};
    }
};

template <class Way>
struct TimeStep {
    State<Way> &s;
    int32_t edge;
    cm_stream stream;

    template <int axis = 0>
    void blend(Field target, std::array<Field, 4> from, double source = 0.004) const
    {
        s.way.launch(stream, kernel<Blend<axis>>(static_cast<size_t>(edge) * edge, edge, source),
                     in(s[from[0]]), in(s[from[1]]), in(s[from[2]]), in(s[from[3]]),
                     inout(s[target]));
    }

    void reflect(std::initializer_list<Field> fields) const
    {
        if constexpr (std::is_same_v<Way, WithHalo>)
            s.way.reflect(s.fields, edge, fields, stream);
        else
            launch_mirrors(fields);
    }

    // A kernel for each edge of each field. The last two also fill the corners.
    void launch_mirrors(std::initializer_list<Field> fields) const
    {
        int32_t row = edge + 2 * ghost_depth, low = ghost_depth, high = low + edge - 1;
        for (Field field : fields) {
            auto mirror = [&](int32_t first, int32_t along, int32_t outward) {
                size_t count = static_cast<size_t>(row) * ghost_depth;
                s.way.launch(stream, kernel<Mirror>(count, first, along, outward), inout(s[field]));
            };
            mirror(low * row, 1, -row);
            mirror(high * row, 1, row);
            mirror(low, row, -1);
            mirror(high, row, 1);
        }
    }

    double find_dt() const
    {
        blend(pressure, {density0, energy0, density0, energy0});
        reflect({pressure, energy0, density0, xvel0, yvel0});
        blend(viscosity, {density0, pressure, xvel0, yvel0});
        reflect({viscosity});
        blend(work1, {sound, viscosity, xvel0, yvel0});
        s.way.launch(stream, kernel<SampleLimit>(1, edge), in(s[work1]), out(s.results[0]));
        s.way.mark(stream);
        return 0.01 / s.result(0);
    }

    void move(double dt) const
    {
        blend(energy1, {energy0, pressure, viscosity, xvel0}, dt / 2);
        blend(pressure, {density1, energy1, density1, energy1});
        reflect({pressure});
        blend(density1, {density0, energy0, density0, energy0});
        blend(xvel1, {xvel0, density0, pressure, viscosity}, dt);
        blend(energy1, {energy0, pressure, viscosity, xvel1}, dt);
        blend(vol_flux_x, {xvel0, xvel1, yvel0, yvel1}, dt);
        reflect({energy1, density1, vol_flux_x, vol_flux_y});
    }

    template <int axis>
    void sweep() const
    {
        [[maybe_unused]] Field vol_flux = axis == 0 ? vol_flux_x : vol_flux_y; // for nvcc 12.0
        Field mass_flux = axis == 0 ? mass_flux_x : mass_flux_y;
        blend<axis>(work1, {volume, vol_flux_x, vol_flux_y, volume});
        blend<axis>(mass_flux, {vol_flux, work1, density1, energy1});
        blend<axis>(density1, {mass_flux, vol_flux, work1, energy1});
        reflect({density1, energy1, xvel1, yvel1, mass_flux_x, mass_flux_y});
        for (Field velocity : {xvel1, yvel1}) {
            blend<axis>(work1, {volume, vol_flux_x, vol_flux_y, volume});
            blend<axis>(work2, {mass_flux, density1, work1, density1});
            blend<axis>(work3, {work2, velocity, work2, velocity});
            blend<axis>(velocity, {work3, work2, work3, work2});
        }
    }

    void run() const
    {
        move(find_dt());
        if (s.cycle % 2 == 0) {
            sweep<0>();
            sweep<1>();
        } else {
            sweep<1>();
            sweep<0>();
        }
        blend(density0, {density1, energy1, xvel1, yvel1});
    }
};

struct Reflect : Workload {
    int32_t edge = static_cast<int32_t>(sized(256, 8));

    Reflect()
    {
        size_t row = edge + 2 * ghost_depth;
        sizes.assign(field_count, row * row * sizeof(double));
    }

    template <class Way>
    size_t variant(const State<Way> &s) const
    {
        return s.cycle % 2;
    }

    template <class Way>
    void body(State<Way> &s, cm_stream stream) const
    {
        TimeStep<Way>{s, edge, stream}.run();
    }
};

} // namespace

void rows::reflect(Report &report)
{
    if (census_of(Reflect()).launches != 33 + 92)
        throw std::runtime_error("a step must have 125 launches");
    Simulation simulation(Reflect(), sized(10, 4), 40);
    Contender bare = simulation.called<ByHand>(usual("bare launches", 1.9));
    report.brief_row("reflect", {simulation.as_step<WithLaunch>("reflect", CM_STEP_DEFERRED), bare,
                                 simulation.as_graph(by_hand("patched graphs, in order")),
                                 simulation.called<WithLaunch>(called_body())});
    report.brief_row("reflect-concurrent",
                     {simulation.as_step<WithLaunch>("reflect-concurrent", CM_STEP_CONCURRENT),
                      bare.as(bare.kind, bare.name, 3)});
    report.brief_row("reflect-halo",
                     {simulation.as_step<WithHalo>("reflect-halo", CM_STEP_CONCURRENT),
                      bare.as(bare.kind, bare.name, 4),
                      simulation.called<WithHalo>(called_body())});
}
