/** @file
 * The types that all topics share.
 */
#ifndef CMBUFFER_TYPES_H
#define CMBUFFER_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** @cond */
#define CM_API __attribute__((visibility("default")))
#ifdef __cplusplus
#define CM_BEGIN_DECLS extern "C" {
#define CM_END_DECLS }
#else
#define CM_BEGIN_DECLS
#define CM_END_DECLS
#endif
/** @endcond */

/** One logical content, with up to two copies: a device allocation and a host shadow. */
typedef struct cm_buffer cm_buffer;

/** One of a buffer's two copies. */
typedef enum cm_side {
    CM_HOST = 1,   /**< The shadow. */
    CM_DEVICE = 2, /**< The device allocation. */
} cm_side;

/** A `cudaStream_t`, as it is. NULL, `cudaStreamLegacy` and `cudaStreamPerThread` mean that stream
 * of the buffer's device (of the target's, in a copy). NULL is always the legacy stream, even in
 * code compiled with `--default-stream per-thread`. */
typedef struct CUstream_st *cm_stream;

/** The calling thread's current device. */
#define CM_CURRENT_DEVICE (-1)

/** The largest size, capacity or region end: 256 TiB. More is ::CM_ERROR_RANGE. */
#define CM_MAX_SIZE ((size_t)1 << 48)

#endif
