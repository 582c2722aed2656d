# The C++ interface. Its basics are tested in ../interop/cpp_test.cpp.
if not add_languages('cpp', required: false, native: false)
  subdir_done()
endif

cpp_programs = {
  'cpp-interface': executable('cpp_tests', 'batches.cpp', 'buffers.cpp', 'cost.cpp', 'halos.cpp',
    'loops.cpp', 'parameters.cpp', 'scopes.cpp', 'steps.cpp',
    link_args: '-Wl,--wrap=cm_acquire_all,--wrap=cm_release_all,--wrap=_Znwm', dependencies: test_suite_dep),
  'cpp-fields-example': executable('fields', examples_dir / 'cpp/fields.cpp', dependencies: cmbuffer_dep),
}

solver = examples_dir / 'cpp/conjugate_gradient.cpp'
if have_cuda
  solver = cuda_objects.process(solver, extra_args: ['-x', 'cu', '--extended-lambda'])
endif
cpp_programs += {
  'cpp-solver-example': executable('conjugate_gradient', solver, link_language: 'cpp',
    dependencies: have_cuda ? [cmbuffer_dep, cuda_program_dep] : cmbuffer_dep),
}

check_refusals = find_program('check_refusals.sh')
test('cpp-refusals', check_refusals, suite: 'package', timeout: 120,
     args: ['host', meson.get_compiler('cpp').cmd_array(), '-x', 'c++'])

if have_cuda
  test('cpp-refusals-nvcc', check_refusals, args: ['nvcc', nvcc.full_path()], suite: 'package',
       timeout: 300)
  support = meson.project_source_root() / 'test' / 'support'
  # A generator takes no dependencies, and cmocka's .pc file may define no variables.
  cmocka_includes = []
  if cmocka_dep.type_name() == 'pkgconfig'
    flags = run_command(find_program('pkg-config', 'pkgconf'), '--cflags-only-I', 'cmocka', check: true,
                        env: {'PKG_CONFIG_PATH': get_option('pkg_config_path')}).stdout()
    foreach folder : (' ' + flags.strip()).split(' -I')
      cmocka_includes += folder.strip() == '' ? [] : '-I' + folder.replace('\\', '')
    endforeach
  endif
  suite_args = ['--extended-lambda', '-I' + support, '-I' + support / 'suite'] + cmocka_includes
  launches = cuda_objects.process('launches.cu', extra_args: suite_args + '--default-stream=per-thread')
  loops = cuda_objects.process('loops.cpp', extra_args: suite_args + ['-x', 'cu'])
  cpp_programs += {
    'cpp-launch': executable('launch_tests', launches, loops, link_language: 'cpp', dependencies: test_suite_dep),
  }

  curand_dep = meson.get_compiler('cpp').find_library('curand', dirs: cuda_library_dirs, required: false)
  cublas_dep = meson.get_compiler('cpp').find_library('cublas', dirs: cuda_library_dirs, required: false)
  found = [curand_dep.found() ? '-DHAVE_CURAND' : [], cublas_dep.found() ? '-DHAVE_CUBLAS' : []]
  cuda_in_steps = executable('cuda_in_steps',
    cuda_objects.process('cuda_in_steps.cu', extra_args: suite_args + found),
    link_language: 'cpp', dependencies: [test_suite_dep, curand_dep, cublas_dep])
  test('cuda-in-steps-gpu', cuda_in_steps, kwargs: test_variants['gpu'], timeout: 120)

  foreach name : ['diffusion', 'libraries']
    objects = cuda_objects.process(examples_dir / f'cpp/@name@.cu', extra_args: '--extended-lambda')
    program = executable(name, objects, link_language: 'cpp', dependencies: [cmbuffer_dep, cuda_program_dep])
    test(f'cpp-@name@-example', program, kwargs: test_variants['gpu'], timeout: 120)
  endforeach
endif

foreach name, program : cpp_programs
  foreach variant, settings : test_variants
    test(name + '-' + variant, program, kwargs: settings, timeout: 120)
  endforeach
endforeach

if mpi_dep.found() and mpirun.found()
  cpp_ranks = executable('ranks', examples_dir / 'cpp/ranks.cpp', dependencies: cmbuffer_mpi_dep)
  foreach variant : ['seeded', 'gpu']
    env = environment(test_variants[variant]['env'])
    foreach name, value : mpi_environment
      env.set(name, value)
    endforeach
    test('cpp-ranks-example-' + variant, launch, args: [launch_args, '-n', '3', cpp_ranks], env: env,
         suite: [variant == 'gpu' ? 'gpu' : 'sim', 'mpi'], is_parallel: false, timeout: 120)
  endforeach
endif
