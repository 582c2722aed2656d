"""Who owns what, and what is refused, in the ctypes example."""

import unittest
import weakref

import numpy as np

from cmbuffer import Buffer, Intent, on_gpu


class Exchange(unittest.TestCase):
    def test_an_array_keeps_its_access_open(self):
        buffer = Buffer.create((4,), "int32")
        array = np.from_dlpack(buffer.host(Intent.OVERWRITE))
        with self.assertRaisesRegex(BufferError, "cm_buffer_acquire_host"):
            np.from_dlpack(buffer.host(Intent.READ))
        del buffer
        array[:] = 3
        self.assertEqual(array.sum(), 12)

    def test_a_capsule_that_nobody_takes_ends_its_access(self):
        buffer = Buffer.create((4,), "int32")
        buffer.host(Intent.OVERWRITE).__dlpack__(max_version=(1, 0))
        self.assertEqual(np.from_dlpack(buffer.host(Intent.OVERWRITE)).shape, (4,))

    def test_a_buffer_keeps_a_wrapped_array_alive(self):
        array = np.arange(4.0)
        watch = weakref.ref(array)
        buffer = Buffer.wrap(array)
        del array
        self.assertIsNotNone(watch())
        del buffer
        self.assertIsNone(watch())

    def test_strided_and_read_only_arrays_are_refused(self):
        with self.assertRaisesRegex(BufferError, "not contiguous"):
            Buffer.wrap(np.arange(4.0)[::2])
        with self.assertRaisesRegex(BufferError, "read-only"):
            Buffer.wrap(np.frombuffer(bytes(8)))

    def test_a_copy_is_refused(self):
        with self.assertRaisesRegex(BufferError, "not a copy"):
            np.from_dlpack(Buffer.create((4,), "int32").host(Intent.READ), copy=True)

    @unittest.skipIf(on_gpu(), "NumPy cannot use GPU memory")
    def test_numpy_stands_in_for_a_kernel_on_the_simulated_device(self):
        array = np.arange(4.0)
        buffer = Buffer.wrap(array)
        np.from_dlpack(buffer.device(Intent.READ_WRITE))[:] += 1
        self.assertEqual(array.tolist(), [0, 1, 2, 3])
        self.assertEqual(np.from_dlpack(buffer.host(Intent.READ)).tolist(), [1, 2, 3, 4])


unittest.main()
