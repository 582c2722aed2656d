/* A program of its own, since it alone needs OpenMP. */
#include "../common/example.h"

static void fill_with_squares(cm_buffer *x)
{
    cm_access open;
    CHECK(cm_buffer_acquire_host(x, cm_all(), CM_OVERWRITE, &open));
    double *values = (double *)open.data;
    size_t count = open.size / sizeof *values;
#pragma omp parallel for
    for (size_t i = 0; i < count; i++)
        values[i] = (double)i * (double)i;
    CHECK(cm_release(&open));
}

static double add_up(cm_buffer *x, size_t rows, size_t width)
{
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (size_t row = 0; row < rows; row++) {
        cm_region own = cm_range(row * width * sizeof(double), width * sizeof(double));
        cm_access open;
        CHECK(cm_buffer_acquire_host(x, own, CM_READ, &open));
        for (size_t i = 0; i < width; i++)
            sum += ((const double *)open.data)[i];
        CHECK(cm_release(&open));
    }
    return sum;
}

int main(void)
{
    start_or_skip();
    size_t rows = 8, width = 512, n = rows * width, squares = (n - 1) * n * (2 * n - 1) / 6;
    cm_buffer *x;
    CHECK(cm_buffer_create(n * sizeof(double), NULL, &x));
    fill_with_squares(x);
    CHECK(cm_buffer_evict(x, CM_HOST, NULL)); /* So each row must come back from the device. */
    EXPECT(add_up(x, rows, width) == (double)squares);
    EXPECT(cm_count(x, CM_COUNT_DOWNLOAD_BYTES) == n * sizeof(double));
    cm_buffer_decref(x);
    puts("both loops gave the right result");
    return 0;
}
