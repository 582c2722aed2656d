/* Regions of every kind with one byte count, and what they mean on a plain array. */
#ifndef TEST_SHAPES_H
#define TEST_SHAPES_H

#include <cmbuffer.h>

/* The shapes before HOST_SHAPES have no index buffer. All fit an array of ARRAY_BYTES. */
enum {
    ARRAY_BYTES = 12000,
    SHAPE_BYTES = 960,
    HOST_SHAPES = 11,
    SHAPES = 13
};

/* For the library, and for gather() and scatter(), which need their list on the host. */
cm_region shape(size_t which);
cm_region host_shape(size_t which);

/* The same records, picked by a new index buffer. */
cm_region with_index_buffer(cm_region region);

size_t bytes_in(cm_region region);
uint8_t *gather(const uint8_t *array, cm_region region);
void scatter(uint8_t *array, cm_region region, const uint8_t *dense);

#endif
