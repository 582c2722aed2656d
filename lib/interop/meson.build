fortran_module = files('cmbuffer.f90')
