"""NumPy and a buffer share memory, in both directions."""

import numpy as np

from cmbuffer import Buffer, Intent, Side


def export() -> None:
    field = Buffer.create((4, 3), "float64")
    array = np.from_dlpack(field.host(Intent.OVERWRITE))  # the shadow itself
    array[:] = np.arange(3)
    address = array.ctypes.data
    del array  # ends the access

    array = np.from_dlpack(field.host(Intent.READ))
    assert array.tolist() == [[0, 1, 2]] * 4
    assert not array.flags.writeable
    assert address == array.ctypes.data == field.address(Side.HOST)


def wrap() -> None:
    array = np.arange(10, dtype=np.int32)
    counts = Buffer.wrap(array)  # the array is the buffer's host side
    np.from_dlpack(counts.host(Intent.READ_WRITE))[0] = 7
    assert array[0] == 7
    assert counts.address(Side.HOST) == array.ctypes.data


if __name__ == "__main__":
    export()
    wrap()
    print(f"NumPy {np.__version__} shares memory both ways")
