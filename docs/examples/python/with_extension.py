"""Python and the C extension in probes.c use each other's buffers."""

import numpy as np
import probes  # before or after cmbuffer

import cmbuffer

field = cmbuffer.Array(100, name="field")  # made in Python
readings = cmbuffer.Array.share(probes.make(), "float64")  # made in C
for value in (1, 2, 3):
    field.fill(value)
    probes.sample(readings.capsule, field.capsule)  # C makes it longer
assert np.asarray(readings).tolist() == [1, 2, 3]
assert probes.live_buffers() == cmbuffer.counters()["live_buffers"] == 2  # one runtime
print("C and Python share", readings)
