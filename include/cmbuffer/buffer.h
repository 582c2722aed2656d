/** @file
 * A buffer's life: creation, references, size and memory.
 *
 * CUDA takes device memory in granules of 2 MiB. Once that has wasted 256 MiB, or a 64th of the
 * budget or the device if that is less, further buffers of a common size share *slabs*, which waste
 * at most an eighth and have no IPC handle. With a custom allocator there are no slabs.
 *
 * The setting `device_budget` counts what the device loses, the cache included, or the sizes that a
 * custom allocator is asked for. A slab counts as a whole until all its buffers have left. Buffers
 * that have fallen out of use spill first; among those whose uses follow no pattern, the least
 * recently used does. If others fill the device first, buffers spill when an allocation has failed.
 * Under a budget:
 * - A new buffer that finds no room begins spilled. One larger than the budget is refused.
 * - Capacity rises in small steps. A buffer whose old and new memory do not fit together grows in
 *   its shadow.
 * - Fills, copies and plans bring a spilled target back, or write it in its shadow if the targets
 *   do not fit together. They read a spilled source in its shadow. One that is read again comes
 *   back if it fits and nothing has been spilled meanwhile, except in checking mode.
 * - Columns that do not fit together are moved in their shadows, one after another. One column must
 *   fit beside the list; with an `index_buffer`, so must all pageable columns.
 * - An acquire on a capturing stream first waits for the transfers that still use that memory.
 * - cm_buffer_pointer() brings a buffer back with all its bytes.
 * - Spilled bytes are newer on the host, and cm_buffer_has_side() still finds a device side.
 * - A call that finds no room waits for other threads' calls to end, and then runs alone. If there
 *   is still none, that is ::CM_ERROR_DEVICE_MEMORY, or ::CM_ERROR_HOST_MEMORY for a shadow.
 */
#ifndef CMBUFFER_BUFFER_H
#define CMBUFFER_BUFFER_H

#include <cmbuffer/region.h>
#include <cmbuffer/status.h>

CM_BEGIN_DECLS

/** Flags for ::cm_buffer_options. ::CM_BUFFER_PAGEABLE excludes the three after it, and
 * ::CM_BUFFER_WRITE_COMBINED excludes wrapping host memory.
 *
 * A pageable shadow saves pinned memory, but its transfers block. A write-combined one is very slow
 * to read. Kernels reach a single copy across the bus, so it suits a few bytes, such as a flag. To
 * hear from a kernel while it runs, poll such a buffer through cm_buffer_pointer(); the kernel
 * writes through a `volatile` pointer, and calls `__threadfence_system()`. */
enum {
    CM_BUFFER_ON_DEVICE = 1 << 0,      /**< Use `device`, not the thread's current device. */
    CM_BUFFER_LAZY_DEVICE = 1 << 1,    /**< Allocate the device side at first use too. */
    CM_BUFFER_PAGEABLE = 1 << 2,       /**< Do not pin the shadow. */
    CM_BUFFER_WRITE_COMBINED = 1 << 3, /**< For a shadow that the host only writes. */
    CM_BUFFER_SINGLE_COPY = 1 << 4,    /**< One pinned allocation serves both sides. */
    CM_BUFFER_PIN_WRAPPED = 1 << 5,    /**< Register wrapped host memory while the buffer lives. */
    CM_BUFFER_RESIDENT = 1 << 6,       /**< Never spill it; use a slab only as a last resort. */
};

/** The longest name, in bytes. A longer one is ::CM_ERROR_INVALID. */
#define CM_MAX_NAME 255

/** How to make a buffer. */
typedef struct cm_buffer_options {
    const char *name;     /**< Copied; shown in messages, reports and profiles. May be NULL. */
    uint32_t flags;       /**< `CM_BUFFER_*` flags. */
    int32_t device;       /**< With ::CM_BUFFER_ON_DEVICE; otherwise 0 or ::CM_CURRENT_DEVICE. */
    uint64_t reserved[6]; /**< Zero. */
} cm_buffer_options;

/** Frees wrapped memory. It runs with no lock held, on the thread that ends the buffer. After a
 * host release, that is a later call that makes or ends a buffer or runs short of memory. After a
 * failed wait, and at the latest, it is cm_trim() or cm_shutdown(). */
typedef void cm_free_fn(void *memory, void *user);

/** Makes a buffer of unwritten bytes, which read as zero, with one reference. `options` may be
 * NULL. The device side is allocated now, and the shadow when the host first needs it. Both are
 * aligned to 256 bytes. Either may lie within a larger allocation, so CUDA IPC needs an offset. */
CM_API cm_status cm_buffer_create(size_t size, const cm_buffer_options *options, cm_buffer **out);

/** Makes a buffer whose device address never changes. It reserves addresses for `max_size` bytes,
 * or for the device's whole memory if that is 0, and maps memory to them as it grows: with no copy,
 * no wait, and also under an open device access. Less than an eighth is mapped in advance, or less
 * than one granule (2 MiB on today's GPUs). Its shadow grows as any other.
 *
 * It has no legacy IPC handle, and takes nothing from a custom device allocator. A swap exchanges
 * all this with the contents; a clone is an ordinary buffer. A peer can use its memory once a
 * buffer of that device has been acquired on the peer's stream; `cudaDeviceEnablePeerAccess` does
 * not cover it. Addresses are finite, so give a real `max_size` if you make hundreds.
 *
 * ::CM_ERROR_RANGE for a size beyond `max_size`, now or later. ::CM_ERROR_INVALID with
 * ::CM_BUFFER_LAZY_DEVICE or ::CM_BUFFER_SINGLE_COPY. ::CM_ERROR_UNSUPPORTED on a device without
 * virtual memory management. */
CM_API cm_status cm_buffer_create_stable(size_t size, size_t max_size,
                                         const cm_buffer_options *options, cm_buffer **out);

/** Makes a buffer whose `side` is the caller's `memory`: current, exposed (see manual.h) and unable
 * to grow. Wrapped device memory decides the buffer's device, and is ::CM_ERROR_RANGE if it runs
 * past its allocation, or past its pool's or its reservation's adjoining ones. Host memory that is
 * neither pinned nor can be, as when two wraps overlap, is staged.
 *
 * The last decref, or the last device release after it, brings `memory` up to date, waits for the
 * work on it and unpins it. A failure is printed on stderr. Then `on_free` is called;
 * later, if the wait failed. A NULL `on_free` borrows. A graph that uses `memory` must end first.
 * Read-only memory must never be written, on either side of the buffer. To get a status for that
 * last update, acquire `side` for ::CM_READ and wait, before the decref.
 *
 * While the wrapped or exposed memory of two live buffers overlaps, a write through either, or its
 * growth, is ::CM_ERROR_INVALID; use a view. Reads, cm_buffer_mark_modified() on the exposed side
 * and mirror transfers from it are allowed. Wrapping bytes that another buffer has yet to bring up
 * to date, or has a writing access to, is ::CM_ERROR_INVALID too.
 *
 * A wrap of an open access's memory must lie within it, or is ::CM_ERROR_RANGE, and waits for the
 * work that the access follows. Drop it before the release. A write through it is
 * ::CM_ERROR_INVALID after that, or if the access only reads.
 *
 * If this call fails, the caller keeps `memory`. */
CM_API cm_status cm_buffer_wrap(cm_side side, void *memory, size_t size, cm_free_fn *on_free,
                                void *user, const cm_buffer_options *options, cm_buffer **out);

/** Makes a window on `parent` that shares its records, name and counters, and holds a reference to
 * it. The view follows the parent's resize and swap. Resizing, reserving, shrinking, evicting or
 * swapping the view itself is ::CM_ERROR_UNSUPPORTED. */
CM_API cm_status cm_buffer_view(cm_buffer *parent, cm_region range, cm_buffer **out);

/** Makes an independent buffer with the size, contents, name, flags and device of `source`. */
CM_API cm_status cm_buffer_clone(cm_buffer *source, cm_stream stream, cm_buffer **out);

/** Adds a reference and returns `buffer`. NULL is fine. */
CM_API cm_buffer *cm_buffer_incref(cm_buffer *buffer);

/** Drops a reference; NULL is fine. The last one frees, or leaves that to the last open access.
 * It brings wrapped memory up to date. It does not wait for queued work, unless memory is wrapped
 * or exposed, or the cache overflows or gives back blocks that are long unused. */
CM_API void cm_buffer_decref(cm_buffer *buffer);

/** The number of references, those of views included; 0 for NULL. */
CM_API long cm_buffer_refcount(const cm_buffer *buffer);

/** The name, which lives as long as the buffer; empty for NULL or if it has none. */
CM_API const char *cm_buffer_name(const cm_buffer *buffer);

/** The size; 0 for NULL. */
CM_API size_t cm_buffer_size(const cm_buffer *buffer);

/** The size up to which resizing moves no memory; 0 for NULL. */
CM_API size_t cm_buffer_capacity(const cm_buffer *buffer);

/** The device that the buffer lives on; -1 for NULL. */
CM_API int cm_buffer_device(const cm_buffer *buffer);

/** Whether `side` has memory now. */
CM_API bool cm_buffer_has_side(const cm_buffer *buffer, cm_side side);

/** Whether one allocation serves both sides. */
CM_API bool cm_buffer_is_single_copy(const cm_buffer *buffer);

/** Keeps the first min(old, new) bytes and their state; new bytes are unwritten. Nothing crosses
 * the bus. Shrinking never reallocates. Capacity doubles, or grows by just what is needed if memory
 * is short, and pointers move only when it changes. Giving large outgrown blocks back may wait for
 * the device. An exposed side gets its zeros before the call returns, which waits for `stream` if
 * the buffer has shrunk since it was exposed.
 *
 * ::CM_ERROR_BUSY if memory under an open access would move or be cut off, a view would no
 * longer fit, or memory that a caller's graph holds would move. That last refusal first waits for
 * the device, and about a second for CUDA to report the graph's end. ::CM_ERROR_UNSUPPORTED beyond
 * the end of wrapped memory. */
CM_API cm_status cm_buffer_resize(cm_buffer *buffer, size_t size, cm_stream stream);

/** Raises the capacity to `capacity`, with the rules of cm_buffer_resize(). */
CM_API cm_status cm_buffer_reserve(cm_buffer *buffer, size_t capacity, cm_stream stream);

/** Lowers the capacity to the size. It does nothing to a buffer that wraps memory, and has the
 * refusals of cm_buffer_resize().
 *
 * A stable buffer waits for its queued work, and unmaps its tail; ::CM_ERROR_BUSY if a device
 * access is open then. While a caller's graph holds the buffer, the tail stays for a later call. */
CM_API cm_status cm_buffer_shrink_to_fit(cm_buffer *buffer, cm_stream stream);

/** Frees `side`; the other takes the bytes that only it held. An absent side is fine.
 * ::CM_ERROR_BUSY if an access is open on it or a graph holds it, and ::CM_ERROR_UNSUPPORTED if it
 * is exposed or stable, or the buffer is single-copy. */
CM_API cm_status cm_buffer_evict(cm_buffer *buffer, cm_side side, cm_stream stream);

/** Exchanges contents, size, state, queued work, open accesses, device, flags, exposure, stability
 * and `on_free`, in constant time. References, names, views and traffic counters stay with their
 * handles. ::CM_ERROR_BUSY if either has a view and the sizes differ. */
CM_API cm_status cm_buffer_swap(cm_buffer *a, cm_buffer *b);

CM_END_DECLS

#endif
