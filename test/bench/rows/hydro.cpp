// Time steps shaped like those of LULESH: many short kernels with many arguments, temporaries, and
// a scalar for the host. The step is written once, for any `Way` to own arrays and launch kernels.
#include "rows.hpp"

#include <cmbuffer.hpp>

#include <array>
#include <cstring>
#include <list>
#include <optional>
#include <tuple>
#include <utility>

namespace
{

using namespace hydro;

// The arrays that outlive a step, grouped by size.
// clang-format off
enum Field : uint8_t {
    x, y, z, xd, yd, zd, xdd, ydd, zdd, fx, fy, fz, node_mass, walls,
    e, p, q, linear, quadratic, v, delta_v, first_volume, expansion, width, sound, zone_mass,
    node_corners, zone_nodes, neighbours, dt,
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
        return (field == node_corners ? nodes : zones) * (field == neighbours ? faces : corners) *
               sizeof(int32_t);
    }
};

// Becomes whichever pointer a kernel takes, but a constant one if the intent is to read.
template <cm_intent intent>
struct Address {
    std::conditional_t<intent == CM_READ, const void, void> *data;

    template <class T>
    ANYWHERE operator T *() const
    {
        return static_cast<T *>(data);
    }
};

template <cm_intent intent, class Target>
struct Argument {
    Target *target;
};

template <class Array>
Argument<CM_READ, typename Array::element_type> in(const Array &array)
{
    return {array.get()};
}

template <class Array>
Argument<CM_OVERWRITE, typename Array::element_type> out(const Array &array)
{
    return {array.get()};
}

template <class Array>
Argument<CM_READ_WRITE, typename Array::element_type> inout(const Array &array)
{
    return {array.get()};
}

// Makes a kernel from its count, its arrays' addresses, and the values that follow them.
template <class Body, class... Values>
struct Maker {
    size_t count;
    std::tuple<Values...> values;

    template <class... Addresses>
    Body operator()(Addresses... addresses) const
    {
        return std::apply([&](auto... last) { return Body{count, addresses..., last...}; }, values);
    }
};

template <class Body, class... Values>
Maker<Body, Values...> kernel(size_t count, Values... values)
{
    return {count, {values...}};
}

struct WithLibrary {
    struct Drop {
        void operator()(cm_buffer *buffer) const { cm_buffer_decref(buffer); }
    };
    using Array = std::unique_ptr<cm_buffer, Drop>;

    static Array make(size_t size)
    {
        cm_buffer *buffer;
        ok(cm_buffer_create(size, nullptr, &buffer));
        return Array(buffer);
    }

    template <class Make, cm_intent... intents>
    static void launch(cm_stream stream, Make body, Argument<intents, cm_buffer>... arguments)
    {
        constexpr size_t count = sizeof...(arguments);
        cm_request requests[] = {{arguments.target, intents, {}}...};
        cm_access open[count];
        ok(cm_acquire_all(requests, count, stream, open));
        plain->queue(bind<intents...>(body, open, std::make_index_sequence<count>()), stream);
        ok(cm_release_all(open, count));
    }

    template <cm_intent... intents, class Make, size_t... places>
    static auto bind(Make body, const cm_access *open, std::index_sequence<places...>)
    {
        return body(Address<intents>{open[places].data}...);
    }

    static void read(const Array &scalar, char *pinned, cm_stream stream)
    {
        ok(cm_buffer_read(scalar.get(), cm_all(), pinned, stream));
    }

    static void look_at(const Array &array, const std::function<void(char *)> &use)
    {
        inspect(CM_DEVICE, array.get(), use);
    }
};

#ifdef __CUDACC__
__device__ Address<CM_READ> member(const void *data)
{
    return {data};
}

__device__ Address<CM_READ_WRITE> member(void *data)
{
    return {data};
}

template <class Value>
__device__ Value member(Value value)
{
    return value;
}

// Takes each of the body's members as a parameter, as a kernel that is written for cm::launch does.
template <class Body, class... Parameters>
__global__ void run_body(size_t count, Parameters... parameters)
{
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        Body{count, member(parameters)...}(i);
}
#endif

// The simulated device runs no kernel, so there it is cm::call, on which cm::launch is built.
struct WithCpp {
    using Bytes = cm::buffer<char>;
    struct Array {
        using element_type = Bytes;
        mutable Bytes bytes;
        Bytes *get() const { return &bytes; }
    };

    bool has_gpu = std::strcmp(cm_backend_name(), "cuda") == 0;

    static Array make(size_t size) { return {Bytes(size)}; }

    static auto named(Argument<CM_READ, Bytes> array) { return cm::in(*array.target); }
    static auto named(Argument<CM_OVERWRITE, Bytes> array) { return cm::out(*array.target); }
    static auto named(Argument<CM_READ_WRITE, Bytes> array) { return cm::inout(*array.target); }

    template <class Body, class... Values, cm_intent... intents>
    void launch(cm_stream stream, Maker<Body, Values...> body,
                Argument<intents, Bytes>... arguments) const
    {
#ifdef __CUDACC__
        constexpr unsigned threads = 256;
        auto *entry = run_body<Body, decltype(Address<intents>::data)..., Values...>;
        auto on_gpu = [&](Values... values) {
            cm::launch(entry, cm::blocks(body.count, threads), threads, stream, body.count,
                       named(arguments)..., values...);
        };
        if (has_gpu)
            return std::apply(on_gpu, body.values);
#endif
        auto on_host = [&](auto... views) {
            plain->queue(body(Address<intents>{views.data()}...), stream);
        };
        cm::call(on_host, stream, named(arguments)...);
    }

    static void read(const Array &scalar, char *pinned, cm_stream stream)
    {
        scalar.bytes.read(pinned, stream);
    }

    static void look_at(const Array &array, const std::function<void(char *)> &use)
    {
        inspect(CM_DEVICE, array.bytes.get(), use);
    }
};

// All work is on one stream, so a block can be used again as soon as it is dropped.
struct ByHand {
    struct FreeList {
        size_t size;
        std::vector<char *> blocks;
    };
    struct Drop {
        FreeList *list;
        void operator()(char *block) const { list->blocks.push_back(block); }
    };
    using Array = std::unique_ptr<char, Drop>;

    std::vector<Memory> owned;
    std::list<FreeList> lists;

    FreeList &list_for(size_t size)
    {
        for (FreeList &list : lists)
            if (list.size == size)
                return list;
        return lists.emplace_front(FreeList{size, {}});
    }

    Array make(size_t size)
    {
        FreeList &list = list_for(size);
        if (list.blocks.empty())
            return {owned.emplace_back(plain->device_memory(size)).get(), Drop{&list}};
        Array array(list.blocks.back(), Drop{&list});
        list.blocks.pop_back();
        return array;
    }

    template <class Make, cm_intent... intents>
    static void launch(cm_stream stream, Make body, Argument<intents, char>... arguments)
    {
        plain->launch(body(Address<intents>{arguments.target}...), stream);
    }

    static void read(const Array &scalar, char *pinned, cm_stream stream)
    {
        plain->copy(pinned, scalar.get(), sizeof(double), CM_DEVICE_TO_HOST, stream);
        plain->synchronize(stream);
    }

    static void look_at(const Array &array, const std::function<void(char *)> &use)
    {
        use(array.get());
    }
};

// Runs nothing, and counts what a step asks for.
struct Census {
    using Array = std::unique_ptr<char>;
    size_t arrays = 0, launches = 0, arguments = 0;

    Array make(size_t)
    {
        arrays++;
        return {};
    }

    template <class Make, class... Arguments>
    void launch(cm_stream, const Make &, Arguments...)
    {
        launches++;
        arguments += sizeof...(Arguments);
    }
};

template <class Way>
struct State {
    Mesh mesh;
    Way way;
    std::array<typename Way::Array, field_count> fields;
    std::vector<double> time_steps; // As the host read them in the last run.

    explicit State(Mesh mesh) : mesh(mesh)
    {
        for (size_t field = 0; field < field_count; field++)
            fields[field] = way.make(mesh.bytes(field));
    }

    const typename Way::Array &operator[](size_t field) const { return fields[field]; }
    typename Way::Array temporary(size_t doubles) { return way.make(doubles * sizeof(double)); }
};

template <class Way>
void set_up(State<Way> &s, Seed seed, cm_stream stream)
{
    s.way.launch(stream, kernel<StartNodes>(s.mesh.nodes, s.mesh.edge), out(s[node_corners]),
                 out(s[walls]), out(s[node_mass]), out(s[x]), out(s[y]), out(s[z]), out(s[xd]),
                 out(s[yd]), out(s[zd]));
    s.way.launch(stream, kernel<StartZones>(s.mesh.zones, s.mesh.edge, seed), out(s[zone_nodes]),
                 out(s[neighbours]), out(s[zone_mass]), out(s[first_volume]), out(s[v]), out(s[e]),
                 out(s[p]), out(s[q]), out(s[sound]), out(s[dt]));
    plain->synchronize(stream);
}

template <class Way>
void find_forces(State<Way> &s, cm_stream stream)
{
    size_t zones = s.mesh.zones;
    auto sigxx = s.temporary(zones), sigyy = s.temporary(zones), sigzz = s.temporary(zones);
    auto volume = s.temporary(zones);
    s.way.launch(stream, kernel<Stress>(zones), in(s[p]), in(s[q]), out(sigxx), out(sigyy),
                 out(sigzz));

    auto corner_fx = s.temporary(corners * zones), corner_fy = s.temporary(corners * zones),
         corner_fz = s.temporary(corners * zones);
    s.way.launch(stream, kernel<CornerForces>(zones), in(s[zone_nodes]), in(s[x]), in(s[y]),
                 in(s[z]), in(sigxx), in(sigyy), in(sigzz), out(volume), out(corner_fx),
                 out(corner_fy), out(corner_fz));
    s.way.launch(stream, kernel<Hourglass>(zones), in(s[zone_nodes]), in(s[xd]), in(s[yd]),
                 in(s[zd]), in(volume), in(s[sound]), in(s[zone_mass]), inout(corner_fx),
                 inout(corner_fy), inout(corner_fz));
    s.way.launch(stream, kernel<SumForces>(s.mesh.nodes), in(s[node_corners]), in(corner_fx),
                 in(corner_fy), in(corner_fz), out(s[fx]), out(s[fy]), out(s[fz]));
}

template <class Way>
void move_nodes(State<Way> &s, cm_stream stream)
{
    s.way.launch(stream, kernel<Accelerate>(s.mesh.nodes), in(s[walls]), in(s[node_mass]),
                 in(s[fx]), in(s[fy]), in(s[fz]), out(s[xdd]), out(s[ydd]), out(s[zdd]));
    s.way.launch(stream, kernel<Move>(s.mesh.nodes), in(s[dt]), in(s[xdd]), in(s[ydd]), in(s[zdd]),
                 inout(s[xd]), inout(s[yd]), inout(s[zd]), inout(s[x]), inout(s[y]), inout(s[z]));
}

template <class Way>
void update_zones(State<Way> &s, cm_stream stream)
{
    size_t zones = s.mesh.zones;
    auto new_v = s.temporary(zones);
    {
        auto dxx = s.temporary(zones), dyy = s.temporary(zones), dzz = s.temporary(zones);
        s.way.launch(stream, kernel<Kinematics>(zones), in(s[zone_nodes]), in(s[dt]), in(s[x]),
                     in(s[y]), in(s[z]), in(s[xd]), in(s[yd]), in(s[zd]), in(s[first_volume]),
                     in(s[v]), out(new_v), out(s[delta_v]), out(s[width]), out(dxx), out(dyy),
                     out(dzz));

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

template <class Way>
void find_time_step(State<Way> &s, cm_stream stream)
{
    size_t groups = (s.mesh.zones + fan_in - 1) / fan_in;
    auto limits = s.temporary(groups);
    s.way.launch(stream, kernel<TimeLimits>(groups, s.mesh.zones), in(s[sound]), in(s[expansion]),
                 in(s[width]), out(limits), inout(s[dt]));
    s.way.launch(stream, kernel<LeastLimit>((groups + fan_in - 1) / fan_in, groups), in(limits),
                 inout(s[dt]));
}

// Only queues work.
template <class Way>
void step(State<Way> &state, cm_stream stream)
{
    find_forces(state, stream);
    move_nodes(state, stream);
    update_zones(state, stream);
    find_time_step(state, stream);
}

void check_shape()
{
    State<Census> state(Mesh{1});
    step(state, nullptr);
    const Census &found = state.way;
    if (found.launches != 12 || found.arguments != 112 || found.arrays != field_count + 15)
        throw std::runtime_error("a step must have 12 launches, 112 arguments and 15 temporaries");
}

struct Simulation {
    Mesh mesh;
    size_t steps;
    Stream stream = make_stream();
    Memory pinned = plain->pinned_memory(sizeof(double));
    State<ByHand> expected{mesh};

    template <class Way, class Advance>
    void run(State<Way> &state, Advance advance) const
    {
        state.time_steps.clear();
        for (size_t i = 0; i < steps; i++) {
            advance(state, stream);
            state.way.read(state[dt], pinned, stream);
            state.time_steps.push_back(*reinterpret_cast<double *>(pinned.get()));
        }
    }

    template <class Way>
    void check(const State<Way> &state, Seed seed)
    {
        set_up(expected, seed, stream);
        run(expected, step<ByHand>);
        if (state.time_steps != expected.time_steps)
            throw std::runtime_error("the host read a wrong time step");
        for (size_t field = 0; field < field_count; field++)
            state.way.look_at(state[field], [&](char *data) {
                expect_equal_on_device(data, expected[field].get(), cm_range(0, mesh.bytes(field)));
            });
    }

    // `advance(state, stream)` queues one step. Each run starts afresh, since the mesh tangles
    // after hundreds of steps.
    template <class Way, class Advance>
    Contender timing(const Contender &contender, State<Way> &state, Advance advance)
    {
        return contender.preparing([this, &state](Seed seed) { set_up(state, seed, stream); })
            .counting(steps)
            .running([this, &state, advance](Seed) { run(state, advance); })
            .checking([this, &state](Seed seed) { check(state, seed); });
    }
};

void hydro_row(Report &report, const std::string &name, size_t edge, size_t steps, double target)
{
    Simulation simulation{Mesh{static_cast<int32_t>(edge)}, steps};
    State<WithLibrary> with(simulation.mesh);
    State<ByHand> without(simulation.mesh);
    report.row(name, {simulation.timing(ours(), with, step<WithLibrary>),
                      simulation.timing(by_hand("bare launches, free list", target), without,
                                        step<ByHand>)});

    State<WithCpp> launched(simulation.mesh);
    report.row(
        name + "-cpp",
        {simulation.timing(ours(), launched, step<WithCpp>),
         simulation.timing(by_hand("bare launches, free list", target), without, step<ByHand>),
         simulation.timing({Kind::reference, "the C calls"}, with, step<WithLibrary>)});
}

// The host reads the time step between two runs of the step.
void step_row(Report &report, const std::string &name, uint64_t flags)
{
    Simulation simulation{Mesh{static_cast<int32_t>(sized(30, 5))}, sized(20, 4)};
    State<WithLibrary> with(simulation.mesh);
    State<ByHand> without(simulation.mesh);
    cm::step whole([&](cm_stream stream) { step(with, stream); }, "hydro", flags);
    auto run_whole = [&](State<WithLibrary> &, cm_stream stream) { whole.run(stream); };
    report.brief_row(
        name, {simulation.timing(ours(), with, run_whole),
               simulation.timing(by_hand("bare launches, free list", 1.2), without, step<ByHand>),
               simulation.timing({Kind::reference, "the body, called"}, with, step<WithLibrary>)});
}

} // namespace

void rows::hydro(Report &report)
{
    check_shape();
    hydro_row(report, "hydro-30", sized(30, 5), sized(20, 4), 0.8);
    hydro_row(report, "hydro-150", sized(150, 10), 4, 0.99);
}

void rows::hydro_step(Report &report)
{
    step_row(report, "hydro-step-30", 0);
    step_row(report, "hydro-step-30-concurrent", CM_STEP_CONCURRENT);
}

// Each turn starts the library anew, and a first run fills its caches.
void rows::checked(Report &report)
{
    Simulation simulation{Mesh{static_cast<int32_t>(sized(30, 5))}, sized(20, 4)};
    std::optional<Restart> restart;
    std::optional<State<WithLibrary>> state;
    auto run = [&](Seed) { simulation.run(*state, ::step<WithLibrary>); };
    auto with_check = [&](const Contender &contender, const char *value) {
        return contender
            .preparing([&, value](Seed seed) {
                state.reset();
                restart.emplace("check", value);
                state.emplace(simulation.mesh);
                set_up(*state, seed, simulation.stream);
                run(seed);
                set_up(*state, seed, simulation.stream);
            })
            .counting(simulation.steps)
            .running(run)
            .checking([&](Seed seed) { simulation.check(*state, seed); });
    };
    report.row("checked",
               {with_check(ours(), "1"), with_check({Kind::reference, "unchecked", 0.02}, "0")});
}
