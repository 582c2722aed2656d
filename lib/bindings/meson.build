fortran_module = files('cmbuffer.f90')
fortran_arrays = files('cmbuffer_arrays.f90')
