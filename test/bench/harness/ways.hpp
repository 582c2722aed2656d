// Ways to own arrays and launch kernels, so that a workload is written once for all contenders.
//
// A *result* is a double that a kernel writes for the host. The workload calls `mark` after that
// kernel, and `result` when it needs the number. `read` copies a double out of any array.
#pragma once

#include "data.hpp"
#include "host.hpp"
#include "library.hpp"
#include "plain.hpp"

#include <cmbuffer.hpp>

#include <array>
#include <cstring>
#include <list>
#include <map>
#include <tuple>
#include <utility>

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
        return make(std::index_sequence_for<Values...>{}, addresses...);
    }

    // Not a lambda for std::apply, where nvcc 12.0 miscounts an empty pack.
    template <size_t... last, class... Addresses>
    Body make(std::index_sequence<last...>, Addresses... addresses) const
    {
        return Body{count, addresses..., std::get<last>(values)...};
    }
};

template <class Body, class... Values>
Maker<Body, Values...> kernel(size_t count, Values... values)
{
    return {count, {values...}};
}

inline double double_on_host(cm_buffer *buffer)
{
    double value;
    with_access(buffer, CM_HOST, cm_all(), CM_READ, nullptr,
                [&](char *data) { std::memcpy(&value, data, sizeof value); });
    return value;
}

// Raw launches inside accesses.
struct WithAccesses {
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

    static Array make_result() { return make(sizeof(double)); }
    static void mark(cm_stream) {}
    static double result(const Array &scalar) { return double_on_host(scalar.get()); }

    static void read(const Array &scalar, void *target, cm_stream stream)
    {
        ok(cm_buffer_read(scalar.get(), cm_all(), target, stream));
    }

    static void look_at(const Array &array, const std::function<void(char *)> &use)
    {
        inspect(CM_DEVICE, array.get(), use);
    }
};

ANYWHERE inline Address<CM_READ> member(const void *data)
{
    return {data};
}

ANYWHERE inline Address<CM_READ_WRITE> member(void *data)
{
    return {data};
}

template <class Value>
ANYWHERE Value member(Value value)
{
    return value;
}

#ifdef __CUDACC__
// Takes each of the body's members as a parameter, as most programs' kernels do.
template <class Body, class... Parameters>
static __global__ void run_body(size_t count, Parameters... parameters)
{
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        Body{count, member(parameters)...}(i);
}
#endif

template <class Body, class... Parameters>
struct BothBackEnds {
    static void *function()
    {
#ifdef __CUDACC__
        auto *entry = run_body<Body, Parameters...>;
        return CM_KERNEL(entry);
#else
        return nullptr;
#endif
    }

    static void simulated(void **parameters)
    {
        void **next = parameters;
        // Braces evaluate from left to right.
        run_on_host(
            Body{*static_cast<size_t *>(*next++), member(*static_cast<Parameters *>(*next++))...});
    }
};

// cm_launch(), with each kernel's handle looked up once.
struct WithLaunch : WithAccesses {
    static cm_argument named(Argument<CM_READ, cm_buffer> array) { return cm_in(array.target); }

    static cm_argument named(Argument<CM_OVERWRITE, cm_buffer> array)
    {
        return cm_out(array.target);
    }

    static cm_argument named(Argument<CM_READ_WRITE, cm_buffer> array)
    {
        return cm_inout(array.target);
    }

    template <class Body, class... Values, cm_intent... intents>
    static void launch(cm_stream stream, Maker<Body, Values...> body,
                       Argument<intents, cm_buffer>... arrays)
    {
        using Entry = BothBackEnds<Body, decltype(Address<intents>::data)..., Values...>;
        static void *const function = Entry::function();
        cm_kernel shape = launch_shape(function, Entry::simulated, body.count);
        auto with_values = [&](const Values &...values) {
            cm_argument arguments[] = {cm_value(&body.count, sizeof body.count), named(arrays)...,
                                       cm_value(&values, sizeof values)...};
            ok(cm_launch(&shape, arguments, std::size(arguments), stream));
        };
        std::apply(with_values, body.values);
    }
};

// cm::launch. The simulated device runs no CUDA kernel, so there it is cm::call.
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
        auto *entry = run_body<Body, decltype(Address<intents>::data)..., Values...>;
        auto on_gpu = [&](Values... values) {
            cm::launch(entry, blocks_for(body.count), block_size, stream, body.count,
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

    static Array make_result()
    {
        return make(sizeof(double));
    }
    static void mark(cm_stream) {}
    static double result(const Array &scalar)
    {
        return double_on_host(scalar.bytes.get());
    }

    static void read(const Array &scalar, void *target, cm_stream stream)
    {
        scalar.bytes.read(static_cast<char *>(target), stream);
    }

    static void look_at(const Array &array, const std::function<void(char *)> &use)
    {
        inspect(CM_DEVICE, array.bytes.get(), use);
    }
};

// Plain launches. All work is on one stream, so a block can be used again as soon as it is dropped.
// Kernels write results straight to pinned memory, and the host waits for an event.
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
    FreeList dropped_results = {};
    Memory pinned = plain->pinned_memory(sizeof(double));
    Event marked = plain->event();
    bool must_wait = false;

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

    Array make_result()
    {
        return {owned.emplace_back(plain->pinned_memory(sizeof(double))).get(),
                Drop{&dropped_results}};
    }

    void mark(cm_stream stream)
    {
        plain->record(marked, stream);
        must_wait = true;
    }

    double result(const Array &scalar)
    {
        if (std::exchange(must_wait, false))
            plain->wait_on_host(marked);
        return *reinterpret_cast<const double *>(scalar.get());
    }

    void read(const Array &scalar, void *target, cm_stream stream) const
    {
        plain->copy(pinned, scalar.get(), sizeof(double), CM_DEVICE_TO_HOST, stream);
        plain->synchronize(stream);
        std::memcpy(target, pinned, sizeof(double));
    }

    static void look_at(const Array &array, const std::function<void(char *)> &use)
    {
        use(array.get());
    }
};

// The same kernels as nodes of graphs, one for each stretch between the host's reads. The first run
// lists them, and a later one patches those whose values have changed.
struct InGraph : ByHand {
    struct Node {
        std::array<Word, 4> values;
        std::array<char *, 16> arrays; // They keep their first places, so a body must not swap.
    };
    struct Stretch {
        Sequence kernels;
        std::vector<Node> nodes;
        std::unique_ptr<Graph> graph;
        std::unique_ptr<Stretch> later;
    };

    std::map<size_t, Stretch> variants;
    Stretch *stretch = nullptr; // Inside a body.
    size_t next = 0, chains = 1;
    cm_stream stream = nullptr;

    // Tells whether that has changed it.
    template <class Value>
    static bool update(Word &kept, Value value)
    {
        static_assert(sizeof value <= sizeof kept);
        Word bits = 0;
        std::memcpy(&bits, &value, sizeof value);
        return std::exchange(kept, bits) != bits;
    }

    template <class Body, class... Values, cm_intent... intents>
    void launch(cm_stream on, Maker<Body, Values...> body, Argument<intents, char>... arguments)
    {
        if (!stretch)
            return ByHand::launch(on, body, arguments...);
        if (!stretch->graph) {
            stretch->kernels.push_back(body(Address<intents>{arguments.target}...));
            stretch->nodes.push_back({{}, {arguments.target...}});
        }
        Node &node = stretch->nodes[next];
        static_assert(sizeof...(Values) < std::tuple_size_v<decltype(node.values)>);
        Word *kept = node.values.data();
        bool differs = update(*kept, body.count);
        std::apply([&](Values... each) { ((differs |= update(*++kept, each)), ...); }, body.values);
        if (differs && stretch->graph)
            stretch->graph->patch(
                next, bind<intents...>(body, node, std::make_index_sequence<sizeof...(intents)>()));
        next++;
    }

    template <cm_intent... intents, class Make, size_t... places>
    static auto bind(Make body, const Node &node, std::index_sequence<places...>)
    {
        return body(Address<intents>{node.arrays[places]}...);
    }

    void send()
    {
        if (std::exchange(next, 0) == 0)
            return;
        if (!stretch->graph) {
            stretch->graph = plain->graph(stretch->kernels, chains);
            stretch->later = std::make_unique<Stretch>();
        }
        stretch->graph->launch(stream);
        stretch = stretch->later.get();
    }

    void mark(cm_stream on)
    {
        send();
        ByHand::mark(on);
    }

    double result(const Array &scalar)
    {
        send();
        return ByHand::result(scalar);
    }

    void read(const Array &scalar, void *target, cm_stream on)
    {
        send();
        ByHand::read(scalar, target, on);
    }

    // Runs of one `variant` have the same kernels. If nothing `changes`, the body is called only
    // once, and must read nothing.
    template <class Body>
    void run(const Body &body, size_t variant, bool changes, cm_stream on)
    {
        Stretch &first = variants[variant];
        if (!changes && first.graph)
            return first.graph->launch(on);
        stretch = &first;
        stream = on;
        body();
        send();
        stretch = nullptr;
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

    static Array make_result() { return {}; }
    static void mark(cm_stream) {}
    static double result(const Array &) { return 1; }

    template <class Make, class... Arguments>
    void launch(cm_stream, const Make &, Arguments...)
    {
        launches++;
        arguments += sizeof...(Arguments);
    }
};
