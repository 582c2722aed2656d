/** @file
 * The C++17 interface: typed buffers counted in elements, scoped accesses, and exceptions.
 * For anything else, pass cm::buffer::get() to the C calls and their status to cm::check().
 */
#ifndef CMBUFFER_HPP
#define CMBUFFER_HPP

#if __cplusplus < 201703L
#error "cmbuffer.hpp needs C++17"
#endif

#include <cmbuffer.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <type_traits>
#include <utility>

/** The C++ interface. */
namespace cm
{

/** A failed call; `what()` is the library's message. */
class error : public std::runtime_error
{
public:
    /** Takes the message from cm_last_error(). */
    explicit error(cm_status status) : std::runtime_error(cm_last_error()), status_(status) {}

    /** What the call returned. */
    cm_status status() const noexcept { return status_; }

private:
    cm_status status_;
};

/** Throws cm::error unless `status` is ::CM_OK. */
inline void check(cm_status status)
{
    if (status != CM_OK)
        throw error(status);
}

/** The bytes in `count` elements; on overflow, a size that every call refuses. */
template <class T>
constexpr std::size_t bytes(std::size_t count) noexcept
{
    return count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
}

/** Consecutive elements: `{first, count}`, or `{}` for all. */
class range
{
public:
    /** All elements. */
    range() = default;

    /** `count` elements from `first`. */
    range(std::size_t first, std::size_t count) : first_(first), count_(count), all_(false) {}

    /** The same in bytes, for elements of type `T`. */
    template <class T>
    cm_region region() const noexcept
    {
        return all_ ? cm_all() : cm_range(bytes<T>(first_), bytes<T>(count_));
    }

private:
    std::size_t first_ = 0;
    std::size_t count_ = 0;
    bool all_ = true;
};

/** An open access that looks like a span and ends with its scope. `T` is const for reading. */
template <class T>
class [[nodiscard]] access
{
public:
    /** An empty one. */
    access() = default;

    /** Takes over an open access. */
    explicit access(cm_access open) noexcept : open_(open) {}

    /** Leaves `other` empty. */
    access(access &&other) noexcept : open_(std::exchange(other.open_, {})) {}

    /** Ends this access, and takes over `other`. */
    access &operator=(access other) noexcept
    {
        std::swap(open_, other.open_);
        return *this;
    }

    /** Ends the access. It cannot throw as release() does, so it prints what checking mode finds.
     */
    ~access()
    {
        if (cm_release(&open_) == CM_ERROR_CHECK)
            std::fprintf(stderr, "cmbuffer: %s\n", cm_last_error());
    }

    /** Ends the access now. */
    void release() { check(cm_release(&open_)); }

    /** The first element. */
    T *data() const noexcept { return static_cast<T *>(open_.data); }

    /** The number of elements. */
    std::size_t size() const noexcept { return open_.size / sizeof(T); }

    /** Whether there are none. */
    bool empty() const noexcept { return size() == 0; }

    /** The first element. */
    T *begin() const noexcept { return data(); }

    /** One past the last. */
    T *end() const noexcept { return data() + size(); }

    /** An element, unchecked. */
    T &operator[](std::size_t index) const noexcept { return data()[index]; }

private:
    cm_access open_{};
};

/** A reference to a buffer of `T`. Copies share the buffer; clone() makes another. A const one can
 * only be read. */
template <class T>
class buffer
{
    static_assert(std::is_trivially_copyable_v<T>, "elements are moved as bytes");

public:
    /** Refers to no buffer. */
    buffer() = default;

    /** Makes a buffer of `count` unwritten elements. */
    explicit buffer(std::size_t count, const char *name = nullptr)
        : buffer(count, cm_buffer_options{name, 0, 0, {}})
    {
    }

    /** The same, with flags or a device. */
    buffer(std::size_t count, const cm_buffer_options &options)
    {
        check(cm_buffer_create(bytes<T>(count), &options, &handle_));
    }

    /** Takes over the caller's reference to `handle`; to keep it, pass cm_buffer_incref(). */
    static buffer adopt(cm_buffer *handle) noexcept
    {
        buffer adopted;
        adopted.handle_ = handle;
        return adopted;
    }

    /** Shares the buffer of `other`. */
    buffer(const buffer &other) noexcept : handle_(cm_buffer_incref(other.handle_)) {}

    /** Leaves `other` without a buffer. */
    buffer(buffer &&other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}

    /** Drops this reference, and takes that of `other`. */
    buffer &operator=(buffer other) noexcept
    {
        std::swap(handle_, other.handle_);
        return *this;
    }

    ~buffer() { cm_buffer_decref(handle_); }

    /** The handle for the C calls, borrowed. */
    cm_buffer *get() const noexcept { return handle_; }

    /** Whether it refers to a buffer. */
    explicit operator bool() const noexcept { return handle_ != nullptr; }

    /** The number of elements. */
    std::size_t size() const noexcept { return cm_buffer_size(handle_) / sizeof(T); }

    /** cm_buffer_capacity(), in elements. */
    std::size_t capacity() const noexcept { return cm_buffer_capacity(handle_) / sizeof(T); }

    /** ::CM_READ on the host. */
    access<const T> host_read(range part = {}) const { return on_host<const T>(CM_READ, part); }

    /** ::CM_SNAPSHOT on the host. */
    access<const T> host_snapshot(range part = {}) const
    {
        return on_host<const T>(CM_SNAPSHOT, part);
    }

    /** ::CM_OVERWRITE on the host. */
    access<T> host_overwrite(range part = {}) { return on_host<T>(CM_OVERWRITE, part); }

    /** ::CM_READ_WRITE on the host. */
    access<T> host_read_write(range part = {}) { return on_host<T>(CM_READ_WRITE, part); }

    /** ::CM_READ for work that is queued on `stream` while the access lives. */
    access<const T> device_read(cm_stream stream, range part = {}) const
    {
        return on_device<const T>(CM_READ, part, stream);
    }

    /** The same for ::CM_OVERWRITE. */
    access<T> device_overwrite(cm_stream stream, range part = {})
    {
        return on_device<T>(CM_OVERWRITE, part, stream);
    }

    /** The same for ::CM_READ_WRITE. */
    access<T> device_read_write(cm_stream stream, range part = {})
    {
        return on_device<T>(CM_READ_WRITE, part, stream);
    }

    /** cm_buffer_fill() with one element. */
    void fill(const T &value, cm_stream stream = nullptr, range part = {})
    {
        static_assert(sizeof(T) <= CM_MAX_PATTERN, "the element is too large for a fill");
        check(cm_buffer_fill(handle_, part.region<T>(), &value, sizeof(T), stream));
    }

    /** cm_buffer_write(). */
    void write(const T *source, cm_stream stream = nullptr, range part = {})
    {
        check(cm_buffer_write(handle_, part.region<T>(), source, stream));
    }

    /** cm_buffer_read(). */
    void read(T *target, cm_stream stream = nullptr, range part = {}) const
    {
        check(cm_buffer_read(handle_, part.region<T>(), target, stream));
    }

    /** cm_buffer_copy() of all of `source` into `part`. */
    void copy_from(const buffer &source, cm_stream stream = nullptr, range part = {})
    {
        check(cm_buffer_copy(handle_, part.region<T>(), source.handle_, cm_all(), stream));
    }

    /** cm_buffer_prefetch(). */
    void prefetch(cm_side side, cm_stream stream = nullptr, range part = {}) const
    {
        check(cm_buffer_prefetch(handle_, part.region<T>(), side, stream));
    }

    /** cm_buffer_resize(). */
    void resize(std::size_t count, cm_stream stream = nullptr)
    {
        check(cm_buffer_resize(handle_, bytes<T>(count), stream));
    }

    /** cm_buffer_reserve(). */
    void reserve(std::size_t count, cm_stream stream = nullptr)
    {
        check(cm_buffer_reserve(handle_, bytes<T>(count), stream));
    }

    /** cm_buffer_swap(), which all who share either buffer see. `std::swap` exchanges only the
     * two references. */
    void swap_contents(buffer &other) { check(cm_buffer_swap(handle_, other.handle_)); }

    /** cm_buffer_view(). */
    buffer view(range part)
    {
        buffer window;
        check(cm_buffer_view(handle_, part.region<T>(), &window.handle_));
        return window;
    }

    /** cm_buffer_clone(). */
    buffer clone(cm_stream stream = nullptr) const
    {
        buffer copy;
        check(cm_buffer_clone(handle_, stream, &copy.handle_));
        return copy;
    }

private:
    template <class Element>
    access<Element> on_host(cm_intent intent, range part) const
    {
        cm_access open;
        check(cm_buffer_acquire_host(handle_, part.region<T>(), intent, &open));
        return access<Element>(open);
    }

    template <class Element>
    access<Element> on_device(cm_intent intent, range part, cm_stream stream) const
    {
        cm_access open;
        check(cm_buffer_acquire_device(handle_, part.region<T>(), intent, stream, &open));
        return access<Element>(open);
    }

    cm_buffer *handle_ = nullptr;
};

} // namespace cm

#endif
