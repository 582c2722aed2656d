/** @file
 * Buffers named with their intents, and acquired on the device together: one cm_acquire_all(), one
 * cm_release_all(), and no allocation. A buffer may be named more than once, in any order.
 */
#ifndef CMBUFFER_CPP_SCOPE_HPP
#define CMBUFFER_CPP_SCOPE_HPP

#include <cmbuffer/cpp/buffer.hpp>
#include <cmbuffer/cpp/views.hpp>

#include <array>
#include <tuple>
#include <utility>

namespace cm
{

/** What in(), out() and inout() give. It borrows the buffer. */
template <class T, cm_intent intent, class Part>
struct argument {
    static_assert(std::is_same_v<Part, range> || std::is_same_v<Part, box> ||
                      std::is_same_v<Part, list>,
                  "a part of a buffer is a cm::range, a cm::box or a cm::list");

    /** `T`, which is const for reading. */
    using element_type = std::conditional_t<intent == CM_READ, const T, T>;

    /** What is handed out. A list gives the span that its indices count in. */
    using view_type = std::conditional_t<std::is_same_v<Part, box>, device_box<element_type>,
                                         device_span<element_type>>;

    cm_buffer *handle; /**< The buffer. */
    Part part;         /**< Which of its elements. */
};

/** The work reads `part`. */
template <class T, class Part = range>
[[nodiscard]] argument<T, CM_READ, Part> in(const buffer<T> &source, const Part &part = {})
{
    return {source.get(), part};
}

/** The work writes all of `part` without reading it. */
template <class T, class Part = range>
[[nodiscard]] argument<T, CM_OVERWRITE, Part> out(buffer<T> &target, const Part &part = {})
{
    return {target.get(), part};
}

/** The same for a temporary, such as a view. */
template <class T, class Part = range>
[[nodiscard]] argument<T, CM_OVERWRITE, Part> out(buffer<T> &&target, const Part &part = {})
{
    return {target.get(), part};
}

/** The work reads and writes `part`, or writes only some of it. */
template <class T, class Part = range>
[[nodiscard]] argument<T, CM_READ_WRITE, Part> inout(buffer<T> &target, const Part &part = {})
{
    return {target.get(), part};
}

/** The same for a temporary. */
template <class T, class Part = range>
[[nodiscard]] argument<T, CM_READ_WRITE, Part> inout(buffer<T> &&target, const Part &part = {})
{
    return {target.get(), part};
}

/** @cond */
namespace detail
{

template <class Value>
inline constexpr int intent_of = 0;
template <class T, cm_intent intent, class Part>
inline constexpr int intent_of<argument<T, intent, Part>> = intent;

// The open accesses for those of `Values` that name buffers.
template <class... Values>
class accesses
{
public:
    explicit accesses(cm_stream stream, const Values &...values)
    {
        if constexpr (count > 0)
            acquire(stream, std::index_sequence_for<Values...>(), values...);
    }

    accesses(const accesses &) = delete;
    accesses &operator=(const accesses &) = delete;

    ~accesses()
    {
        // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): it cannot follow `auto [x] =`.
        if (is_open_)
            print_misuse(cm_release_all(open_.data(), count));
    }

    void release()
    {
        if (std::exchange(is_open_, false))
            check(cm_release_all(open_.data(), count));
    }

    void cancel()
    {
        if (std::exchange(is_open_, false))
            check(cm_cancel_all(open_.data(), count));
    }

    // The view for the value at `place`, or the value itself if it names no buffer.
    template <std::size_t place, class Value>
    decltype(auto) hand_out(Value &&value) const
    {
        if constexpr (intent_of<std::decay_t<Value>> == 0)
            return std::forward<Value>(value);
        else
            return view(value, open_[slot<place>]);
    }

private:
    static constexpr std::size_t count = (std::size_t{intent_of<Values> != 0} + ... + 0);
    static constexpr std::size_t outputs =
        (std::size_t{intent_of<Values> == CM_OVERWRITE} + ... + 0);

    // Nothing may overlap an open CM_OVERWRITE, so those requests go last.
    static constexpr std::size_t find_slot(std::size_t place)
    {
        constexpr int intents[] = {intent_of<Values>..., 0};
        bool is_output = intents[place] == CM_OVERWRITE;
        std::size_t found = is_output ? count - outputs : 0;
        for (std::size_t i = 0; i < place; i++)
            found += intents[i] != 0 && (intents[i] == CM_OVERWRITE) == is_output;
        return found;
    }
    template <std::size_t place>
    static constexpr std::size_t slot = find_slot(place);

    template <std::size_t... places>
    void acquire(cm_stream stream, std::index_sequence<places...>, const Values &...values)
    {
        cm_request requests[count];
        (describe(requests + slot<places>, values), ...);
        cm_status status = cm_acquire_all(requests, count, stream, open_.data());
        if (status != CM_OK)
            recover(status, requests, stream);
        is_open_ = true;
    }

    // Outputs may overlap each other, also through views, if they are acquired as CM_READ_WRITE.
    void recover(cm_status status, cm_request *requests, cm_stream stream)
    {
        if (status == CM_ERROR_BUSY && outputs > 1) {
            for (std::size_t i = count - outputs; i + 1 < count; i++)
                requests[i].intent = CM_READ_WRITE;
            status = cm_acquire_all(requests, count, stream, open_.data());
        }
        if (status != CM_OK && outputs > 0 && outputs < count)
            throw error(status, cm_last_error() +
                                    std::string(" (cm::out counts after cm::in and cm::inout)"));
        check(status);
    }

    template <class T, cm_intent intent, class Part>
    static void describe(cm_request *request, const argument<T, intent, Part> &named)
    {
        *request = {named.handle, intent, named.part.template region<T>()};
    }

    template <class Value>
    static void describe(cm_request *, const Value &)
    {
    }

    template <class Argument>
    static typename Argument::view_type view(const Argument &named, const cm_access &open)
    {
        auto *first = static_cast<typename Argument::element_type *>(open.data);
        if constexpr (std::is_same_v<decltype(named.part), box>)
            return {first, named.part};
        else
            return {first, open.size / sizeof *first};
    }

    std::array<cm_access, count> open_;
    bool is_open_ = false;
};

template <class Function, std::size_t... places, class... Values>
auto call(Function &&function, cm_stream stream, std::index_sequence<places...>, Values &&...values)
{
    accesses<std::remove_cv_t<std::remove_reference_t<Values>>...> open(stream, values...);
    auto work = [&]() -> decltype(auto) {
        return function(open.template hand_out<places>(std::forward<Values>(values))...);
    };
    if constexpr (std::is_void_v<decltype(work())>) {
        work();
        open.release();
    } else {
        auto result = work();
        open.release();
        return result;
    }
}

} // namespace detail
/** @endcond */

/** Acquires the buffers among `values`, calls `function` with a view for each and with the other
 * values as they are, and releases. `function` queues its work on `stream`. Returns its result. */
template <class Function, class... Values>
auto call(Function &&function, cm_stream stream, Values &&...values)
{
    return detail::call(function, stream, std::index_sequence_for<Values...>(),
                        std::forward<Values>(values)...);
}

/** Device accesses that end together, with its scope. It unpacks into their views. */
template <class... Arguments>
class [[nodiscard]] scope
{
    static_assert(((detail::intent_of<Arguments> != 0) && ...),
                  "name each buffer with cm::in, cm::out or cm::inout");

public:
    /** Acquires all `arguments` for work on `stream`, or none. */
    explicit scope(cm_stream stream, const Arguments &...arguments)
        : open_(stream, arguments...), arguments_(arguments...)
    {
    }

    /** The view for the argument at `place`. */
    template <std::size_t place>
    auto get() const
    {
        return open_.template hand_out<place>(std::get<place>(arguments_));
    }

    /** Ends the accesses now. This throws, where the destructor prints what checking mode finds. */
    void release() { open_.release(); }

private:
    detail::accesses<Arguments...> open_;
    std::tuple<Arguments...> arguments_;
};

/** Opens a scope: `auto [from, to] = cm::acquire(stream, cm::in(x), cm::out(y));` */
template <class... Arguments>
scope<Arguments...> acquire(cm_stream stream, const Arguments &...arguments)
{
    return scope<Arguments...>(stream, arguments...);
}

} // namespace cm

/** @cond */
template <class... Arguments>
struct std::tuple_size<cm::scope<Arguments...>>
    : std::integral_constant<std::size_t, sizeof...(Arguments)> {
};

template <std::size_t place, class... Arguments>
struct std::tuple_element<place, cm::scope<Arguments...>> {
    using type = typename std::tuple_element_t<place, std::tuple<Arguments...>>::view_type;
};
/** @endcond */

#endif
