/** @file
 * An access to one buffer. For the arguments of a kernel, see scope.hpp and launch.hpp.
 */
#ifndef CMBUFFER_CPP_ACCESS_HPP
#define CMBUFFER_CPP_ACCESS_HPP

#include <cmbuffer/access.h>
#include <cmbuffer/cpp/error.hpp>

#include <cstddef>
#include <string>
#include <utility>

namespace cm
{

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

    /** Ends the access. It cannot throw as release() does, so it prints a failure. */
    ~access() { detail::print_misuse(cm_release(&open_)); }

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

    /** An element, counted from the first of this access. One past its end throws
     * ::CM_ERROR_RANGE. */
    T &operator[](std::size_t index) const
    {
        if (index >= size())
            refuse(index, size());
        return data()[index];
    }

private:
    [[noreturn]] static void refuse(std::size_t index, std::size_t count)
    {
        throw error(CM_ERROR_RANGE, "cm::access: index " + std::to_string(index) + " is past its " +
                                        std::to_string(count) + " elements");
    }

    cm_access open_{};
};

} // namespace cm

#endif
