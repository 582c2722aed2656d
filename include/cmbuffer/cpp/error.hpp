/** @file
 * Failures as exceptions.
 */
#ifndef CMBUFFER_CPP_ERROR_HPP
#define CMBUFFER_CPP_ERROR_HPP

#if __cplusplus < 201703L
#error "cmbuffer.hpp needs C++17"
#endif

#include <cmbuffer/status.h>

#include <cstdio>
#include <stdexcept>
#include <string>
#include <type_traits>

/** The C++ interface. */
namespace cm
{

/** A failed call; `what()` names the cause. */
class error : public std::runtime_error
{
public:
    /** Takes the message from cm_last_error(). */
    explicit error(cm_status status) : std::runtime_error(cm_last_error()), status_(status) {}

    /** For a failure that this interface finds itself. */
    error(cm_status status, const std::string &message)
        : std::runtime_error(message), status_(status)
    {
    }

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

/** @cond */
namespace detail
{

// For destructors, which cannot throw.
inline void print_misuse(cm_status status) noexcept
{
    if (status != CM_OK)
        std::fprintf(stderr, "cmbuffer: %s\n", cm_last_error());
}

template <bool condition>
using only_if = std::enable_if_t<condition, int>;

} // namespace detail
/** @endcond */

} // namespace cm

#endif
