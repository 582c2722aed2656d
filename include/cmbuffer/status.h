/** @file
 * Statuses and messages.
 */
#ifndef CMBUFFER_STATUS_H
#define CMBUFFER_STATUS_H

#include <cmbuffer/types.h>

CM_BEGIN_DECLS

/** What a fallible call returns. cm_last_error() has the details. */
typedef enum cm_status {
    CM_OK = 0,              /**< Success. */
    CM_ERROR_INVALID,       /**< A NULL, an unknown flag, a malformed region or setting. */
    CM_ERROR_RANGE,         /**< Outside the buffer, also in an earlier call's list; overflow. */
    CM_ERROR_BUSY,          /**< Conflicts with an open access or a live view. */
    CM_ERROR_HOST_MEMORY,   /**< Out of host memory, with the cache already emptied. */
    CM_ERROR_DEVICE_MEMORY, /**< Out of device memory, with the cache already emptied. */
    CM_ERROR_NO_DEVICE,     /**< No such device, or no GPU at all. */
    CM_ERROR_DEVICE,        /**< The CUDA runtime failed; the message names its error. */
    CM_ERROR_CAPTURE,       /**< Cannot be done on a capturing stream; the capture is unharmed. */
    CM_ERROR_UNSUPPORTED,   /**< Not for this kind of buffer or back end. */
    CM_ERROR_CHECK,         /**< Misuse found by checking mode. */
} cm_status;

/** The enumerator's name, such as "CM_ERROR_BUSY". Never NULL. */
CM_API const char *cm_status_name(cm_status status);

/** This thread's last failure on one line: call, buffer name, numbers and cause. It is empty before
 * the first failure, and stays until the next. */
CM_API const char *cm_last_error(void);

/** The `cudaError_t` behind this thread's last failure, or 0. */
CM_API int cm_last_cuda_error(void);

/** For bindings that check arguments themselves: makes this thread's last failure that of `call`
 * on the buffer called `name`, because of `cause`. NULL counts as empty. */
CM_API void cm_set_last_error(const char *call, const char *name, const char *cause);

CM_END_DECLS

#endif
