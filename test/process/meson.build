# What shows only in a whole process: its environment, its start and its exit.
process_programs = [
  executable('starter', 'starter.c', dependencies: cmbuffer_dep),
]
linkages = {
  'shared': cmbuffer_dep,
  'static': declare_dependency(link_with: cmbuffer_static_lib, include_directories: public_includes),
}
foreach linkage, library : linkages
  process_programs += executable('late_user_' + linkage, 'late_user.c', dependencies: library)
endforeach

process_tests = executable('process_tests', 'exit.c', 'messages.c',
  c_args: '-DPROGRAMS="@0@"'.format(meson.current_build_dir()),
  dependencies: test_suite_dep,
)
foreach variant : ['sim', 'gpu']
  test('process-' + variant, process_tests, depends: process_programs,
       kwargs: test_variants[variant], timeout: 300)
endforeach
