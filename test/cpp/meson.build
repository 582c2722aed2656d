# The C++ interface. What version 1.0 offered is tested in ../interop/cpp_test.cpp.
if not add_languages('cpp', required: false, native: false)
  subdir_done()
endif

cpp_programs = {
  'cpp-interface': executable('cpp_tests', 'batches.cpp', 'buffers.cpp', 'cost.cpp', 'scopes.cpp', 'steps.cpp',
    link_args: '-Wl,--wrap=cm_acquire_all,--wrap=cm_release_all,--wrap=_Znwm', dependencies: test_suite_dep),
  'cpp-fields-example': executable('fields', examples_dir / 'cpp/fields.cpp', dependencies: cmbuffer_dep),
}

check_refusals = find_program('check_refusals.sh')
test('cpp-refusals', check_refusals, suite: 'package', timeout: 120,
     args: ['host', meson.get_compiler('cpp').cmd_array(), '-x', 'c++'])

if have_cuda
  test('cpp-refusals-nvcc', check_refusals, args: ['nvcc', nvcc.full_path()], suite: 'package',
       timeout: 300)
  support = meson.project_source_root() / 'test' / 'support'
  cmocka_includes = cmocka_dep.get_variable(pkgconfig: 'includedir', default_value: '/usr/include')
  launches = cuda_objects.process('launches.cu', extra_args: [
    '--extended-lambda', '--default-stream=per-thread', '-I' + support, '-I' + support / 'suite',
    '-Xcompiler=-idirafter,' + cmocka_includes])
  cpp_programs += {
    'cpp-launch': executable('launch_tests', launches, link_language: 'cpp', dependencies: test_suite_dep),
  }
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
