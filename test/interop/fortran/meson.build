fortran = {'dependencies': cmbuffer_dep, 'override_options': ['fortran_std=f2018']}

# In `select rank`, gfortran multiplies the old bounds of a pointer that is about to get new ones.
unchecked = get_option('b_sanitize').contains('undefined') ? '-fno-sanitize=signed-integer-overflow' : []
fortran += {
  'link_with': static_library('cmbuffer_fortran', fortran_module, fortran_arrays, 'checks.f90',
                              fortran_args: unchecked, kwargs: fortran),
  'link_language': 'fortran',
}

# One test passes an array of assumed size on purpose.
on_purpose = meson.get_compiler('fortran').get_supported_arguments('-Wno-surprising')
foreach name : ['calls', 'forms', 'arrays', 'sizes', 'results', 'threads']
  interop_programs += {
    'fortran-' + name: executable(name + '_test', name + '_test.f90', link_args: '-pthread',
                                  fortran_args: on_purpose, kwargs: fortran),
  }
endforeach
test('fortran-mistakes', find_program('check_mistakes.sh'), kwargs: test_variants['sim'],
     args: [interop_programs['fortran-arrays'], meson.get_compiler('fortran').cmd_array()])

fortran_examples = examples_dir / 'fortran'
plate = executable('plate', fortran_examples / 'plate.f90', fortran_examples / 'probe.c',
                   kwargs: fortran)
test('fortran-example', plate, kwargs: test_variants['seeded'])
cuda_c_sim = executable('cuda_c_sim', fortran_examples / 'cuda_c.f90',
                        fortran_examples / 'axpy_sim.c', kwargs: fortran)
test('fortran-kernel-example', cuda_c_sim, kwargs: test_variants['seeded'])

if have_cuda
  cuda_link_dep = cuda_program_dep.partial_dependency(link_args: true, links: true)
  fortran += {'dependencies': [cmbuffer_dep, cuda_link_dep]}
  gpu_programs += {
    'fortran-cuda-c-example': executable('cuda_c', cuda_objects.process(fortran_examples / 'axpy.cu'),
                                         objects: cuda_c_sim.extract_objects(fortran_examples / 'cuda_c.f90'),
                                         kwargs: fortran),
  }
  # Offloading needs a second compiler, so this only tries the region on the host.
  on_host = ['-fopenmp', '-foffload=disable']
  if meson.get_compiler('fortran').get_id() == 'gcc'
    openmp = executable('openmp', fortran_examples / 'openmp.f90', fortran_args: on_host,
                        link_args: on_host, kwargs: fortran)
    test('fortran-openmp-example', openmp, kwargs: test_variants['seeded'])
  endif
endif
