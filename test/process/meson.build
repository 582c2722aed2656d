# What shows only in a whole process: its environment, its start and its exit.
process_programs = [
  executable('starter', 'starter.c', dependencies: cmbuffer_dep),
]

process_tests = executable('process_tests', 'messages.c',
  c_args: '-DPROGRAMS="@0@"'.format(meson.current_build_dir()),
  dependencies: test_suite_dep,
)
foreach variant : ['sim', 'gpu']
  test('process-' + variant, process_tests, depends: process_programs,
       kwargs: test_variants[variant], timeout: 300)
endforeach
