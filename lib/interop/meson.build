have_dlpack = cc.has_header_symbol('dlpack/dlpack.h', 'DLPACK_FLAG_BITMASK_READ_ONLY',
                                   required: get_option('dlpack'))
interop_sources = files(have_dlpack ? 'dlpack.c' : 'dlpack_absent.c')
interop_deps = []
fortran_module = files('cmbuffer.f90')

summary('DLPack', have_dlpack, bool_yn: true)
