/** @file
 * Regions: which bytes, in which order.
 *
 * A rect or a box that is not contiguous is *strided*, and a list is always *indexed*. A
 * region's *bounding range* runs from its first byte to its last. A parameter named `region` takes
 * any region, and one named `range` a contiguous one. The constructors never fail: the call that
 * gets a bad region refuses it. An empty region succeeds and does nothing. A region that is written
 * and whose rows overlap is ::CM_ERROR_INVALID.
 *
 * No call waits for an `index_buffer` just to check it. An index there that is below the base is
 * padding, and is skipped. One past the end is skipped too, but is a mistake: once that kernel has
 * run, the next host acquire, read, wait or blocking transfer of each buffer that the call wrote
 * fails, once, with ::CM_ERROR_RANGE. That failure follows the contents through a swap. If the
 * buffer ends first, and no such failure has been reported since the call, it passes to the next
 * such use of any buffer.
 */
#ifndef CMBUFFER_REGION_H
#define CMBUFFER_REGION_H

#include <cmbuffer/types.h>

CM_BEGIN_DECLS

/** How a ::cm_region's fields are read. */
typedef enum cm_region_kind {
    CM_REGION_ALL,     /**< The whole buffer; the other fields are zero. */
    CM_REGION_BOX,     /**< `slices` times `rows` rows of `width` bytes. */
    CM_REGION_INDEXED, /**< `rows` records of `width` bytes, picked by index. */
} cm_region_kind;

/** A region. Change `offset`, `row_pitch` or `index_base` after cm_indexed() to pick one member of
 * each record, or to count from 1. */
typedef struct cm_region {
    uint32_t kind;       /**< A ::cm_region_kind. */
    uint16_t index_size; /**< 4 or 8: signed integers. */
    uint16_t index_base; /**< 0, or 1 for Fortran. */
    size_t offset;       /**< Where the first row, or the record with the lowest index, starts. */
    size_t width;        /**< Bytes in a row or record. */
    size_t rows;         /**< Rows in a slice, or the number of indices. */
    size_t row_pitch;    /**< From one row or record to the next. */
    size_t slices;       /**< Slices in a box. */
    size_t slice_pitch;  /**< From one slice to the next. */
    /** Host memory, checked and read before the call returns. A record lies at
     * `offset + (index - index_base) * row_pitch`. Of repeated target indices the last wins; if
     * the source has an `index_buffer`, they are ::CM_ERROR_INVALID unless the copy combines. */
    const void *indices;
    /** Instead of `indices`: a buffer on the same device, read there in stream order. Skipped
     * indices count in ::CM_COUNT_SKIPPED_INDICES. A repeated target index leaves its record
     * undefined, except in a fill or a copy that combines; checking mode reports it. */
    cm_buffer *index_buffer;
    uint64_t reserved; /**< Zero. */
} cm_region;

/** The whole buffer. */
CM_API cm_region cm_all(void);

/** `size` bytes from `offset`. */
CM_API cm_region cm_range(size_t offset, size_t size);

/** `rows` rows of `width` bytes. */
CM_API cm_region cm_rect(size_t offset, size_t width, size_t rows, size_t row_pitch);

/** `slices` rects. */
CM_API cm_region cm_box(size_t offset, size_t width, size_t rows, size_t row_pitch, size_t slices,
                        size_t slice_pitch);

/** A box of a 3D array, counted in elements, fastest dimension first. One that leaves `extent` is
 * ::CM_ERROR_RANGE where it is used. */
CM_API cm_region cm_subarray(size_t element_size, const size_t extent[3], const size_t start[3],
                             const size_t count[3]);

/** `count` records, picked by a list in host memory. */
CM_API cm_region cm_indexed(const void *indices, size_t index_size, size_t count,
                            size_t record_size);

/** `count` records, picked by the list at the start of `indices`. Its bounding range runs from
 * `offset` to the end of the buffer. */
CM_API cm_region cm_indexed_by(cm_buffer *indices, size_t index_size, size_t count,
                               size_t record_size);

/** `width` padded to a multiple of 256, which keeps rows aligned; `SIZE_MAX` on overflow. */
CM_API size_t cm_pitch(size_t width);

CM_END_DECLS

#endif
