// Solves A x = b by conjugate gradients, with cuBLAS on acquired pointers. The host sets up the
// problem and checks the answer; nothing else crosses the bus but cuBLAS's scalars.
#include <cmbuffer.hpp>

#include <cublas_v2.h>

#include <cmath>
#include <cstdio>

namespace
{

using vector = cm::buffer<double>;
constexpr int n = 1024;
constexpr int max_iterations = 200;

void check(cublasStatus_t status)
{
    if (status != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error(cublasGetStatusName(status));
}

// Each access is a temporary, which ends once the cuBLAS call that uses it is queued.
class blas
{
public:
    blas()
    {
        cm::check(cm_stream_create(CM_CURRENT_DEVICE, &stream));
        check(cublasCreate(&handle));
        check(cublasSetStream(handle, stream));
    }
    blas(const blas &) = delete;
    blas &operator=(const blas &) = delete;
    ~blas()
    {
        cublasDestroy(handle);
        cm_stream_destroy(stream);
    }

    // y += factor * x
    void add(vector &y, double factor, const vector &x) const
    {
        check(cublasDaxpy(handle, n, &factor, x.device_read(stream).data(), 1,
                          y.device_read_write(stream).data(), 1));
    }

    void scale(vector &x, double factor) const
    {
        check(cublasDscal(handle, n, &factor, x.device_read_write(stream).data(), 1));
    }

    double dot(const vector &x, const vector &y) const
    {
        double product = 0;
        check(cublasDdot(handle, n, x.device_read(stream).data(), 1, y.device_read(stream).data(),
                         1, &product));
        return product;
    }

    // y = matrix * x
    void multiply(vector &y, const vector &matrix, const vector &x) const
    {
        const double one = 1, zero = 0;
        check(cublasDgemv(handle, CUBLAS_OP_N, n, n, &one, matrix.device_read(stream).data(), n,
                          x.device_read(stream).data(), 1, &zero, y.device_overwrite(stream).data(),
                          1));
    }

    cm_stream stream = nullptr;
    cublasHandle_t handle = nullptr;
};

// Symmetric, with eigenvalues between 1/3 and 3.
double matrix_entry(int row, int column)
{
    return std::pow(0.5, std::abs(row - column));
}

double solution(int row)
{
    return std::sin(row);
}

void set_up(vector &matrix, vector &b)
{
    auto entries = matrix.host_overwrite();
    auto right_side = b.host_overwrite();
    for (int row = 0; row < n; row++) {
        right_side[row] = 0;
        for (int column = 0; column < n; column++) {
            entries[column * n + row] = matrix_entry(row, column);
            right_side[row] += matrix_entry(row, column) * solution(column);
        }
    }
}

// Returns the number of iterations.
int solve(const blas &gpu, const vector &matrix, const vector &b, vector &x)
{
    b.prefetch(CM_DEVICE, gpu.stream);
    vector residual = b.clone(gpu.stream), direction = b.clone(gpu.stream), image(n, "image");
    x.fill(0, gpu.stream);

    int iterations = 0;
    for (double norm = gpu.dot(b, b); norm > 1e-22 && iterations < max_iterations; iterations++) {
        gpu.multiply(image, matrix, direction);
        double step = norm / gpu.dot(direction, image);
        gpu.add(x, step, direction);
        gpu.add(residual, -step, image);

        double previous_norm = std::exchange(norm, gpu.dot(residual, residual));
        gpu.scale(direction, norm / previous_norm);
        gpu.add(direction, 1, residual);
    }
    return iterations;
}

bool solves_correctly()
{
    blas gpu;
    vector matrix(n * n, "matrix"), b(n, "b"), x(n, "x");
    set_up(matrix, b);
    int iterations = solve(gpu, matrix, b, x);

    auto answer = x.host_read();
    double squared_error = 0;
    for (int row = 0; row < n; row++)
        squared_error += std::pow(answer[row] - solution(row), 2);
    size_t uploaded = cm_count(nullptr, CM_COUNT_UPLOAD_BYTES);
    size_t downloaded = cm_count(nullptr, CM_COUNT_DOWNLOAD_BYTES);
    std::printf("%d iterations, error %.1e, %zu bytes uploaded, %zu downloaded\n", iterations,
                std::sqrt(squared_error), uploaded, downloaded);
    return squared_error < 1e-18 && uploaded == cm::bytes<double>(n * n + n) &&
           downloaded == cm::bytes<double>(n);
}

} // namespace

int main()
{
    try {
        cm::check(cm_configure("backend", "cuda"));
        cm::check(cm_init());
        return solves_correctly() ? 0 : 1;
    } catch (const cm::error &error) {
        std::puts(error.what());
        return error.status() == CM_ERROR_NO_DEVICE ? 77 : 1;
    } catch (const std::runtime_error &error) {
        std::printf("cuBLAS: %s\n", error.what());
        return 1;
    }
}
