/** @file
 * DLPack: exchange with array libraries, without a copy.
 *
 * Neither this header nor the library needs DLPack's.
 */
#ifndef CMBUFFER_DLPACK_H
#define CMBUFFER_DLPACK_H

#include <cmbuffer/access.h>
#include <cmbuffer/buffer.h>

CM_BEGIN_DECLS

struct DLManagedTensorVersioned;

/** The most dimensions that a tensor may have. More is ::CM_ERROR_INVALID. */
#define CM_MAX_DIMENSIONS 64

/** How to see a buffer's bytes as a dense, row-major tensor. */
typedef struct cm_tensor_layout {
    uint8_t code;         /**< A `DLDataTypeCode`, such as `kDLFloat`. */
    uint8_t bits;         /**< In one lane. An element must be whole bytes. */
    uint16_t lanes;       /**< In one element; 0 means 1. */
    int32_t ndim;         /**< The number of dimensions; 0 is a scalar. */
    const int64_t *shape; /**< Their extents, slowest first; copied. */
    size_t offset;        /**< Where the first element lies in the buffer. */
    uint64_t reserved[3]; /**< Zero. */
} cm_tensor_layout;

/** Acquires the bytes of `layout` on `side`, and describes the access as a tensor whose deleter
 * releases it. An intent that only reads marks the tensor read-only. On the device, the consumer
 * works on `stream`, which must outlive the tensor. An empty tensor's `data` is NULL. If the
 * buffer wraps memory and is dropped first, the deleter brings that memory up to date.
 *
 * The simulated device's side is given as `kDLCPU`, once `stream` has caught up. */
CM_API cm_status cm_buffer_to_dlpack(cm_buffer *buffer, const cm_tensor_layout *layout,
                                     cm_side side, cm_intent intent, cm_stream stream,
                                     struct DLManagedTensorVersioned **out);

/** Wraps the memory of `tensor`, as cm_buffer_wrap() does, and calls its deleter when the buffer
 * ends. For device memory, later uses wait for what is now queued on `stream`. Pinned host
 * memory that is given as the GPU's, as a single copy's device side is, becomes a single copy; if
 * this library registered it for another buffer, it becomes a host side and the call waits.
 *
 * The axes may lie in any order, such as Fortran's: the buffer has the bytes as they are in memory.
 * ::CM_ERROR_UNSUPPORTED unless the tensor is writable, dense, of DLPack 1.x, and in host or CUDA
 * memory. If this call fails, the caller keeps `tensor`. */
CM_API cm_status cm_buffer_from_dlpack(struct DLManagedTensorVersioned *tensor,
                                       const cm_buffer_options *options, cm_stream stream,
                                       cm_buffer **out);

CM_END_DECLS

#endif
