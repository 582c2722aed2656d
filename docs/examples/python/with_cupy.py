"""CuPy and a buffer share GPU memory in both directions, on a non-blocking stream of CuPy's."""

import sys

import cupy
import numpy as np

from cmbuffer import Buffer, Intent, Side, on_gpu

SHAPE = (1024, 1024)

# Slow, so that a missing wait would show.
add_slowly = cupy.ElementwiseKernel(
    "float64 term",
    "float64 x",
    "for (long long end = clock64() + 10000000; clock64() < end;) {} x += term",
    "add_slowly",
)


def export(stream: cupy.cuda.Stream) -> None:
    grid = Buffer.create(SHAPE, "float64")
    np.from_dlpack(grid.host(Intent.OVERWRITE))[:] = 1
    with stream:
        array = cupy.from_dlpack(grid.device(Intent.READ_WRITE))
        add_slowly(2.0, array)
        address = array.data.ptr
        del array
    np.testing.assert_array_equal(np.from_dlpack(grid.host(Intent.READ)), 3)
    assert address == grid.address(Side.DEVICE)


def wrap(stream: cupy.cuda.Stream) -> None:
    with stream:
        array = cupy.zeros(SHAPE)
        add_slowly(5.0, array)
        grid = Buffer.wrap(array, stream.ptr)
    np.testing.assert_array_equal(np.from_dlpack(grid.host(Intent.READ)), 5)
    assert grid.address(Side.DEVICE) == array.data.ptr


if __name__ == "__main__":
    if not on_gpu():
        print("this example needs a GPU")
        sys.exit(77)
    print(f"CuPy {cupy.__version__}, NumPy {np.__version__}")
    side_stream = cupy.cuda.Stream(non_blocking=True)
    export(side_stream)
    wrap(side_stream)
    print("CuPy shares memory both ways")
