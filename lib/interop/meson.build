interop_sources = files('dlpack.c')
fortran_module = files('cmbuffer.f90')
