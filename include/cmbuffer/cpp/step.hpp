/** @file
 * A time step as one launch. cmbuffer/step.h says what a body may do.
 *
 * The arguments of cm::step::run() form the key under which its work is recorded:
 * - A buffer, a plan or a set of columns counts by identity.
 * - A container, a tuple, a pair or a `std::ref` counts by what it holds.
 * - A class with a const member `step_key()` counts by what that returns, such as a `std::tie`.
 * - Anything else must be trivially copyable, and counts by its bytes. A pointer needs cm::fixed.
 */
#ifndef CMBUFFER_CPP_STEP_HPP
#define CMBUFFER_CPP_STEP_HPP

#include <cmbuffer/cpp/batch.hpp>
#include <cmbuffer/cpp/buffer.hpp>
#include <cmbuffer/cpp/columns.hpp>
#include <cmbuffer/step.h>

#include <cstring>
#include <exception>
#include <functional>
#include <iterator>
#include <memory>
#include <tuple>

namespace cm
{

/** A pointer as a step's argument, such as a cuBLAS handle. Only the address is in the key, so the
 * caller promises that the work does not depend on host data behind it. */
template <class T>
class fixed
{
public:
    /** Makes the promise. */
    explicit fixed(T *pointer) noexcept : pointer_(pointer) {}

    /** The pointer. */
    operator T *() const noexcept { return pointer_; }

private:
    T *pointer_;
};

/** @cond */
namespace detail
{

template <class Value, class = void>
inline constexpr bool has_step_key = false;
template <class Value>
inline constexpr bool
    has_step_key<Value, std::void_t<decltype(std::declval<const Value &>().step_key())>> = true;

template <class Value, class = void>
inline constexpr bool is_container = std::is_array_v<Value>;
template <class Value>
inline constexpr bool is_container<
    Value,
    std::void_t<typename Value::value_type, decltype(std::declval<const Value &>().begin())>> =
    true;

// Whether a class adds members to the container that it derives from.
template <class Count, class Base>
Base *declarer_of(Count (Base::*size)() const);
template <class Value>
using sized_base = std::remove_pointer_t<decltype(declarer_of(&Value::size))>;
template <class Value, class = void>
inline constexpr bool extends_container = false;
template <class Value>
inline constexpr bool extends_container<Value, std::void_t<sized_base<Value>>> =
    is_container<sized_base<Value>> && sizeof(sized_base<Value>) < sizeof(Value);

// The padding of a new struct differs from one to the next, as if the body had changed it.
template <class Value>
inline constexpr bool may_be_padded =
    std::conjunction_v<std::is_class<Value>, std::is_trivially_copy_assignable<Value>,
                       std::negation<std::is_empty<Value>>,
                       std::negation<std::has_unique_object_representations<Value>>> &&
    !is_container<Value> && !has_step_key<Value>;

class step_key
{
public:
    template <class... Values>
    explicit step_key(const Values &...values)
    {
        (add(values), ...);
    }

    std::size_t size() const noexcept { return size_; }

    bool equals(const step_key &other) const noexcept
    {
        return size_ == other.size_ && std::memcmp(bytes_, other.bytes_, size_) == 0;
    }

private:
    template <class Value>
    void add(const Value &value)
    {
        if constexpr (has_step_key<Value>) {
            static_assert(!may_be_padded<decltype(value.step_key())>,
                          "step_key() returns a new struct, whose padding would be compared; "
                          "return a std::tie or a std::tuple");
            add(value.step_key());
        } else if constexpr (is_container<Value>) {
            static_assert(!extends_container<Value>,
                          "only a container's elements are compared; give its class a step_key()");
            add(std::distance(std::begin(value), std::end(value)));
            for (const auto &element : value)
                add(element);
        } else if constexpr (std::is_function_v<Value>) {
            add(&value);
        } else if constexpr (!std::is_empty_v<Value>) {
            static_assert(!std::is_pointer_v<Value> ||
                              std::is_function_v<std::remove_pointer_t<Value>>,
                          "a replay would miss a change behind this pointer; pass the value, or "
                          "cm::fixed(pointer)");
            static_assert(
                std::is_trivially_copyable_v<Value> && std::is_copy_assignable_v<Value>,
                "this argument's bytes do not tell its value; give its class a step_key()");
            append(value);
        }
    }

    template <class T>
    void add(const buffer<T> &value)
    {
        append(value.get());
    }
    void add(const plan &value) { append(value.get()); }
    void add(const columns &value) { add(value.get()); }
    void add(const range &value) { append(value.region<char>()); }

    template <class T>
    void add(const std::reference_wrapper<T> &value)
    {
        add(value.get());
    }

    template <class First, class Second>
    void add(const std::pair<First, Second> &value)
    {
        add(std::tie(value.first, value.second));
    }

    template <class... Members>
    void add(const std::tuple<Members...> &value)
    {
        std::apply([&](const auto &...members) { (add(members), ...); }, value);
    }

    template <class Value>
    void append(const Value &value)
    {
        constexpr std::size_t length = sizeof(Value); // NOLINT(bugprone-sizeof-expression)
        if (length > sizeof bytes_ - size_)
            throw error(CM_ERROR_RANGE, "cm::step::run: the arguments exceed " +
                                            std::to_string(sizeof bytes_) +
                                            " bytes; keep large ones in a buffer");
        std::memcpy(bytes_ + size_, std::addressof(value), length);
        size_ += length;
    }

    unsigned char bytes_[CM_MAX_STEP_ARGUMENTS];
    std::size_t size_ = 0;
};

// The library compares only the key, and gives its address to the body, which finds the rest there.
struct step_run {
    step_key key;
    void (*work)(const step_run &run, cm_stream stream);
    const void *context;
    std::exception_ptr *failure;

    // No exception may cross the library, which has a capture to end.
    static cm_status enter(const void *key, cm_stream stream) noexcept
    {
        const auto &run = *static_cast<const step_run *>(key);
        try {
            run.work(run, stream);
            return CM_OK;
        } catch (const error &thrown) {
            *run.failure = std::current_exception();
            return thrown.status() == CM_OK ? CM_ERROR_INVALID : thrown.status();
        } catch (...) {
            *run.failure = std::current_exception();
            return CM_ERROR_INVALID;
        }
    }
};
static_assert(std::is_standard_layout_v<step_run>);

} // namespace detail
/** @endcond */

/** Owns a body and its recordings. The body is a function, or a lambda that captures nothing, and
 * takes a stream and then the arguments of run(). It can be moved. */
template <class Body>
class step
{
    static_assert(
        std::is_empty_v<Body> || std::is_function_v<std::remove_pointer_t<Body>>,
        "a step's lambda captures nothing, or a replay would miss a change; pass values to run()");

public:
    /** cm_step_create(), with `CM_STEP_*` flags. */
    explicit step(Body body, const std::string &name = {}, std::uint64_t flags = 0) : body_(body)
    {
        cm_step_options options = {detail::whole_name(name), flags, {}};
        cm_step *made = nullptr;
        check(cm_step_create(detail::step_run::enter, &options, &made));
        handle_.reset(made);
    }

    /** Has the effect of `body(stream, arguments...)`, and throws what that throws.
     *
     * The body gets the caller's own objects. A replay could not repeat a change to them, so one
     * throws ::CM_ERROR_INVALID: exchange buffers with `swap_contents()`, and not `std::swap`. */
    template <class... Arguments>
    void run(cm_stream stream, Arguments &&...arguments) const
    {
        static_assert(std::is_void_v<std::invoke_result_t<const Body &, cm_stream, Arguments &...>>,
                      "a replay returns nothing, so neither does a step's body; it throws to fail");
        const context<Arguments...> given(body_, arguments...);
        std::exception_ptr failure;
        auto *work = &call_body<Arguments...>; // In the key, it stands for the arguments' types.
        const detail::step_run current{detail::step_key(work, arguments...), work, &given,
                                       &failure};
        cm_status status = cm_step_run(handle_.get(), &current, current.key.size(), stream);
        if (status != CM_OK && failure)
            std::rethrow_exception(failure);
        check(status);
    }

private:
    template <class... Arguments>
    using context = std::tuple<const Body &, Arguments &...>;

    template <class... Arguments>
    static void call_body(const detail::step_run &current, cm_stream stream)
    {
        auto call = [&](const Body &body, Arguments &...arguments) {
            body(stream, arguments...);
            if (!current.key.equals(detail::step_key(current.work, arguments...)))
                throw error(
                    CM_ERROR_INVALID,
                    "cm::step::run: the body changed its arguments, which a replay would not; "
                    "exchange buffers with swap_contents(), and change values outside the step");
        };
        std::apply(call, *static_cast<const context<Arguments...> *>(current.context));
    }

    struct destroy {
        void operator()(cm_step *ended) const noexcept { cm_step_destroy(ended); }
    };

    Body body_;
    std::unique_ptr<cm_step, destroy> handle_{};
};

} // namespace cm

#endif
