#include "results.h"

#include "checkpoint.h"

static double *load_checkpoint(size_t n, int step)
{
    FILE *file = checkpoint_file(step, "rb");
    double *cube = malloc(n * n * n * sizeof(double));
    EXPECT(cube && fread(cube, sizeof(double), n * n * n, file) == n * n * n);
    fclose(file);
    return cube;
}

void verify_checkpoints(size_t n, int steps, int interval)
{
    struct block whole = {.n = n, .extent = {n + 2, n + 2, n + 2}, .owned = {{1, 1, 1}, {n, n, n}}};
    size_t corner = 1 + (n + 2) + (n + 2) * (n + 2), size = volume(whole.extent);
    double *arrays = calloc(2 * size, sizeof(double));
    EXPECT(arrays);
    block_set_initial_heat(&whole, arrays);

    for (int step = 1; step <= steps; step++) {
        const double *u = arrays + (step - 1) % 2 * size + corner;
        double *next = arrays + step % 2 * size + corner;
        double *saved = step % interval == 0 ? load_checkpoint(n, step) : NULL;
        for (size_t i = 0; i < n * n * n; i++) {
            size_t at = cell_offset(i, whole.owned.count, whole.extent);
            next[at] = diffuse(u + at, whole.extent);
            /* Every value is above zero, so equal values are equal bits. */
            if (saved && saved[i] != next[at]) {
                fprintf(stderr, "step %d, cell (%zu, %zu, %zu): %a, but plain C gives %a\n", step,
                        i % n, i / n % n, i / n / n, saved[i], next[at]);
                exit(EXIT_FAILURE);
            }
        }
        free(saved);
    }
    free(arrays);
}

static int channel(double level)
{
    return level < 0 ? 0 : level > 1 ? 255 : (int)(255 * level);
}

void draw_slice(size_t n, int step, const char *path)
{
    double *cube = load_checkpoint(n, step), hottest = 0;
    const double *slice = cube + n / 2 * n * n;
    for (size_t i = 0; i < n * n; i++)
        hottest = slice[i] > hottest ? slice[i] : hottest;

    FILE *file = fopen(path, "w");
    EXPECT(file);
    fprintf(file, "P3\n%zu %zu\n255\n", n, n);
    for (size_t i = 0; i < n * n; i++) {
        double glow = 3 * slice[i] / hottest; /* Black, red, yellow, white. */
        fprintf(file, "%d %d %d\n", channel(glow), channel(glow - 1), channel(glow - 2));
    }
    EXPECT(fclose(file) == 0);
    free(cube);
}
