#include "guide.h"

/* Each float holds its own index. */
static cm_buffer *ramp(cm_stream stream)
{
    float values[N];
    for (int i = 0; i < N; i++)
        values[i] = (float)i;
    cm_buffer *buffer = floats(0);
    CHECK(cm_buffer_write(buffer, cm_all(), values, stream));
    return buffer;
}

void move_a_halo(cm_stream stream)
{
    cm_buffer *field = ramp(stream);

    size_t extent[3] = {16, 8, 8}, layer[3] = {1, 8, 8};
    size_t edge_start[3] = {14, 0, 0}, ghost_start[3] = {0, 0, 0};
    cm_region edge = cm_subarray(sizeof(float), extent, edge_start, layer);
    cm_region ghost = cm_subarray(sizeof(float), extent, ghost_start, layer);
    float face[8 * 8];
    CHECK(cm_buffer_read(field, edge, face, stream));   /* Packs 64 floats, */
    CHECK(cm_buffer_write(field, ghost, face, stream)); /* and unpacks them. */

    EXPECT(face[1] == 30 && element(field, 16) == 30 && element(field, 17) == 17);
    cm_buffer_decref(field);
}

void pick_by_index(cm_stream stream)
{
    cm_buffer *x = ramp(stream), *picked = floats(0), *list = floats(0);

    int32_t wanted[] = {900, 4, 31};
    float values[3];
    CHECK(cm_buffer_read(x, cm_indexed(wanted, sizeof *wanted, 3, sizeof(float)), values, stream));

    EXPECT(values[0] == 900 && values[1] == 4 && values[2] == 31);
    CHECK(cm_buffer_write(list, cm_range(0, sizeof wanted), wanted, stream));

    cm_region listed = cm_indexed_by(list, sizeof(int32_t), 3, sizeof(float));
    CHECK(cm_buffer_copy(picked, cm_range(0, 3 * sizeof(float)), x, listed, stream));

    EXPECT(element(picked, 0) == 900 && element(picked, 2) == 31);
    cm_buffer_decref(x);
    cm_buffer_decref(picked);
    cm_buffer_decref(list);
}

void share_a_view(cm_stream stream)
{
    cm_buffer *x = floats(1);
    float zero = 0;

    cm_buffer *second_half;
    size_t half = cm_buffer_size(x) / 2;
    CHECK(cm_buffer_view(x, cm_range(half, half), &second_half));
    CHECK(cm_buffer_fill(second_half, cm_all(), &zero, sizeof zero, stream));
    cm_buffer_decref(second_half);

    EXPECT(element(x, N / 2 - 1) == 1 && element(x, N / 2) == 0);
    cm_buffer_decref(x);
}
