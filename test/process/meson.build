# What shows only in a whole process: its environment, its start and its exit.
process_programs = [
  executable('first_call', 'first_call.c', dependencies: cmbuffer_dep),
  executable('late_exit', 'late_exit.c', dependencies: cmbuffer_dep),
  executable('starter', 'starter.c', dependencies: cmbuffer_dep),
]
# Whose initialiser runs first depends on how both the library and OpenMP are linked.
openmp_runtimes = {}
openmp_dep = dependency('openmp', language: 'c', required: false)
if openmp_dep.found()
  openmp_runtimes += {'openmp': openmp_dep}
  static_gomp = cc.find_library('gomp', static: true, required: false)
  if cc.get_id() == 'gcc' and static_gomp.found()
    openmp_runtimes += {
      'static_gomp': declare_dependency(compile_args: '-fopenmp', dependencies: static_gomp),
    }
  endif
endif

bound_users = []
foreach linkage, library : linkages
  process_programs += executable('late_reader_' + linkage, 'late_reader.c', dependencies: library)
  process_programs += executable('late_user_' + linkage, 'late_user.c', dependencies: library)
  foreach runtime, openmp : openmp_runtimes
    name = f'bound_user_@linkage@_@runtime@'
    bound_users += f'"@name@"'
    process_programs += executable(name, 'bound_user.c', dependencies: [library, openmp])
  endforeach
endforeach

process_tests = executable('process_tests', 'exit.c', 'faults.c', 'fork.c', 'messages.c',
  openmp_dep.found() ? 'cpus.c' : [],
  c_args: ['-DPROGRAMS="@0@"'.format(meson.current_build_dir()),
           '-DBOUND_USERS=' + ','.join(bound_users)],
  dependencies: test_suite_dep,
)
foreach variant, settings : test_variants
  test('process-' + variant, process_tests, depends: process_programs,
       kwargs: settings, timeout: 300)
endforeach
