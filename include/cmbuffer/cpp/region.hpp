/** @file
 * Ranges, boxes and lists, counted in elements. The call that gets a bad one refuses it.
 */
#ifndef CMBUFFER_CPP_REGION_HPP
#define CMBUFFER_CPP_REGION_HPP

#include <cmbuffer/cpp/error.hpp>
#include <cmbuffer/region.h>

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

namespace cm
{

template <class T>
class buffer;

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
        return all_ ? cm_region{} : cm_range(bytes<T>(first_), bytes<T>(count_));
    }

private:
    std::size_t first_ = 0;
    std::size_t count_ = 0;
    bool all_ = true;
};

/** A number for each dimension, fastest first, of any integer types. */
template <std::size_t rank>
struct point {
    /** From `{i, j}` or `{i, j, k}`. */
    template <class... Numbers,
              detail::only_if<sizeof...(Numbers) == rank &&
                              (std::is_convertible_v<Numbers, std::size_t> && ...) &&
                              !(std::is_floating_point_v<Numbers> || ...)> = 0>
    point(Numbers... numbers) noexcept : at{static_cast<std::size_t>(numbers)...}
    {
    }

    std::size_t at[rank]; /**< The numbers. */
};

/** `count` elements from `start` in each dimension of an array of `extent` elements. The fastest
 * dimension comes first. */
class box
{
public:
    /** In two dimensions. */
    box(point<2> extent, point<2> start, point<2> count) noexcept
        : box({extent.at[0], extent.at[1], 1}, {start.at[0], start.at[1], 0},
              {count.at[0], count.at[1], 1})
    {
    }

    /** In three. */
    box(point<3> extent, point<3> start, point<3> count) noexcept
        : extent_(extent), start_(start), count_(count)
    {
    }

    /** The array's length along `axis`, which is 0, 1 or 2. */
    std::size_t extent(std::size_t axis) const noexcept { return extent_.at[axis]; }

    /** The box's length along `axis`. */
    std::size_t count(std::size_t axis) const noexcept { return count_.at[axis]; }

    /** The number of elements in the box. */
    std::size_t size() const noexcept { return count(0) * count(1) * count(2); }

    /** The same in bytes, for elements of type `T`. */
    template <class T>
    cm_region region() const noexcept
    {
        return cm_subarray(sizeof(T), extent_.at, start_.at, count_.at);
    }

private:
    point<3> extent_, start_, count_;
};

/** Elements picked by index. It borrows the indices, which are integers of 4 or 8 bytes and are
 * read as signed. */
class list
{
public:
    /** `count` indices in host memory. */
    template <class Index>
    list(const Index *indices, std::size_t count) noexcept
        : indexed_(cm_indexed(indices, size_of<Index>(), count, 0))
    {
    }

    /** All of a vector's. */
    template <class Index, class Allocator>
    explicit list(const std::vector<Index, Allocator> &indices) noexcept
        : list(indices.data(), indices.size())
    {
    }

    /** The first `count` in a buffer, which are read on the device. */
    template <class Index>
    list(const buffer<Index> &indices, std::size_t count) noexcept
        : indexed_(cm_indexed_by(indices.get(), size_of<Index>(), count, 0))
    {
    }

    /** As many as a buffer has now. */
    template <class Index>
    explicit list(const buffer<Index> &indices) noexcept : list(indices, indices.size())
    {
    }

    /** The number of indices. */
    std::size_t size() const noexcept { return indexed_.rows; }

    /** The same in bytes, for elements of type `T`. */
    template <class T>
    cm_region region() const noexcept
    {
        cm_region records = indexed_;
        records.width = records.row_pitch = sizeof(T);
        return records;
    }

private:
    template <class Index>
    static constexpr std::size_t size_of() noexcept
    {
        static_assert(std::is_integral_v<Index> && (sizeof(Index) == 4 || sizeof(Index) == 8),
                      "indices are integers of 4 or 8 bytes");
        return sizeof(Index);
    }

    cm_region indexed_;
};

/** A parameter that takes a range, a box or a list. */
class selection
{
public:
    /** All elements. */
    selection() = default;

    /** `count` elements from `first`. */
    selection(std::size_t first, std::size_t count) : part_(range(first, count)) {}

    /** A range, or what converts to one. */
    template <class Range, detail::only_if<std::is_convertible_v<Range, range>> = 0>
    selection(Range part) : part_(std::in_place_type<range>, part)
    {
    }

    /** A box. */
    selection(const box &part) : part_(part) {}

    /** A list. */
    selection(const list &part) : part_(part) {}

    /** The same in bytes, for elements of type `T`. */
    template <class T>
    cm_region region() const
    {
        return std::visit([](const auto &part) noexcept { return part.template region<T>(); },
                          part_);
    }

private:
    std::variant<range, box, list> part_{};
};

} // namespace cm

#endif
