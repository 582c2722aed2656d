"""Python hands a buffer to the Fortran routine in halve.f90."""

import ctypes

import numpy as np

import cmbuffer

field = cmbuffer.Array((3, 2), order="F")
field.fill(8)
ctypes.CDLL("./libhalve.so").halve(ctypes.c_void_p(field.handle))
assert (np.asarray(field) == 4).all()
print("Fortran and Python share", field)
