fortran = {'dependencies': cmbuffer_dep, 'override_options': ['fortran_std=f2018']}

# Meson does not follow Fortran's includes. So the tests compile a copy, which any change renews.
parts = []
foreach name : ['access', 'batches', 'buffers', 'constants', 'contents', 'elements', 'halos',
                'launch', 'point', 'regions', 'runtime', 'section', 'steps', 'support', 'untyped',
                'wrap']
  parts += fortran_parts / name + '.inc'
endforeach
module_copy = custom_target(input: fortran_module, output: '@PLAINNAME@', depend_files: parts,
                            command: ['cp', '@INPUT@', '@OUTPUT@'])

# In `select rank`, gfortran multiplies the old bounds of a pointer that is about to get new ones.
unchecked = get_option('b_sanitize').contains('undefined') ? '-fno-sanitize=signed-integer-overflow' : []
fortran += {
  'link_with': static_library('cmbuffer_fortran', module_copy, fortran_arrays, 'checks.f90',
                              include_directories: '../../../lib/bindings',
                              fortran_args: unchecked, kwargs: fortran),
  'link_language': 'fortran',
}

# One test passes an array of assumed size on purpose.
on_purpose = meson.get_compiler('fortran').get_supported_arguments('-Wno-surprising')
foreach name : ['calls', 'forms', 'arrays', 'sizes', 'types', 'halos', 'results', 'threads']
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
diffusion_sim = executable('diffusion_sim', fortran_examples / 'diffusion.f90',
                           fortran_examples / 'smooth_sim.c', kwargs: fortran)
test('fortran-launch-example', diffusion_sim, kwargs: test_variants['seeded'])

# With an argument, it also times calls against the same ones from C.
launch_sim = executable('launch_sim', 'launch_test.f90', 'launch_kernels.c', kwargs: fortran)
test('fortran-launch', launch_sim, kwargs: test_variants['seeded'])

# mpi_f08 suits only the compiler that built it.
mpifort = find_program('mpifort', required: false)
mpifort_shown = mpifort.found() ? run_command(mpifort, '-show', check: false).stdout().split() : []
f08_args = {'compile_args': [], 'link_args': []}
foreach flag : mpifort_shown
  if flag.startswith('-I')
    f08_args += {'compile_args': f08_args['compile_args'] + flag}
  elif flag.startswith('-L') or flag.startswith('-l') or flag.startswith('-Wl,')
    f08_args += {'link_args': f08_args['link_args'] + flag}
  endif
endforeach
f08_dep = declare_dependency(kwargs: f08_args)
if mpi_dep.found() and mpirun.found() and meson.get_compiler('fortran').links(
    'use mpi_f08\ncall MPI_Init()\nend', dependencies: f08_dep, name: 'mpi_f08')
  with_mpi = fortran + {
    'dependencies': [cmbuffer_mpi_dep.partial_dependency(links: true), f08_dep],
  }
  with_mpi += {
    'link_with': [fortran['link_with'], static_library('cmbuffer_fortran_mpi', fortran_mpi, kwargs: with_mpi)],
  }
  foreach name, program : {
    'fortran-mpi': executable('mpi_test', 'mpi_test.f90', kwargs: with_mpi),
    'fortran-mpi-example': executable('ranks', fortran_examples / 'ranks.f90', kwargs: with_mpi),
  }
    foreach variant, settings : {'seeded': {'CM_BACKEND': 'sim', 'CM_SIM_SEED': '1'}, 'gpu': {'CM_BACKEND': 'cuda'}}
      test(name + '-' + variant, launch, args: [launch_args, '-n', '3', program],
           env: mpi_environment + settings, suite: [variant == 'gpu' ? 'gpu' : 'sim', 'mpi'],
           is_parallel: false, timeout: 120)
    endforeach
  endforeach
endif

if have_cuda
  cuda_link_dep = cuda_program_dep.partial_dependency(link_args: true, links: true)
  fortran += {'dependencies': [cmbuffer_dep, cuda_link_dep]}
  gpu_programs += {
    'fortran-cuda-c-example': executable('cuda_c', cuda_objects.process(fortran_examples / 'axpy.cu'),
                                         objects: cuda_c_sim.extract_objects(fortran_examples / 'cuda_c.f90'),
                                         kwargs: fortran),
    'fortran-launch-example-gpu': executable('diffusion', cuda_objects.process(fortran_examples / 'smooth.cu'),
                                             objects: diffusion_sim.extract_objects(fortran_examples / 'diffusion.f90'),
                                             kwargs: fortran),
    'fortran-launch-gpu': executable('launch_test', cuda_objects.process('launch_kernels.c', extra_args: ['-x', 'cu']),
                                     objects: launch_sim.extract_objects('launch_test.f90'), kwargs: fortran),
  }
  # Offloading needs a second compiler, so this only tries the region on the host.
  on_host = ['-fopenmp', '-foffload=disable']
  if meson.get_compiler('fortran').get_id() == 'gcc'
    openmp = executable('openmp', fortran_examples / 'openmp.f90', fortran_args: on_host,
                        link_args: on_host, kwargs: fortran)
    test('fortran-openmp-example', openmp, kwargs: test_variants['seeded'])
  endif
endif
