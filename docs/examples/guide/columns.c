#include "guide.h"

void keep_particles(cm_stream stream)
{
    cm_buffer *mass, *id, *order;
    CHECK(cm_buffer_create(0, NULL, &mass));
    CHECK(cm_buffer_create(0, NULL, &id));
    CHECK(cm_buffer_create(3 * sizeof(int32_t), NULL, &order));
    int32_t ranking[] = {2, 0, 1};
    CHECK(cm_buffer_write(order, cm_all(), ranking, stream));

    cm_column particles[] = {{mass, sizeof(float)}, {id, sizeof(int64_t)}};
    CHECK(cm_columns_resize(particles, 2, 5, stream));
    int64_t numbers[] = {10, 11, 12, 13, 14};
    CHECK(cm_buffer_write(id, cm_all(), numbers, stream));

    float masses[] = {10, 11, 12, 13, 14};
    CHECK(cm_buffer_write(mass, cm_all(), masses, stream));

    int32_t leavers[] = {1, 3};
    cm_region leaving = cm_indexed(leavers, sizeof *leavers, 2, 0);
    CHECK(cm_columns_remove(particles, 2, leaving, stream)); /* 10, 14, 12 */

    cm_region sorted = cm_indexed_by(order, sizeof(int32_t), 3, 0); /* 2, 0, 1 */
    CHECK(cm_columns_select(particles, 2, sorted, stream));         /* 12, 10, 14 */

    int64_t ids[3];
    EXPECT(cm_buffer_size(id) == sizeof ids);
    CHECK(cm_buffer_read(id, cm_all(), ids, stream));
    EXPECT(ids[0] == 12 && ids[1] == 10 && ids[2] == 14 && element(mass, 2) == 14);
    cm_buffer_decref(mass);
    cm_buffer_decref(id);
    cm_buffer_decref(order);
}
