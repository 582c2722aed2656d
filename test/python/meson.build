# Python cannot load a library that was built with a sanitizer.
sanitized = get_option('b_sanitize').contains('address') or get_option('b_sanitize').contains('thread')
if not have_python or sanitized
  subdir_done()
endif

probes = python.extension_module('probes', examples_dir / 'python/probes.c',
                                 dependencies: [cmbuffer_dep, python.dependency()])

python_variants = test_variants + {
  'checked': {'env': ['CM_BACKEND=sim', 'CM_SIM_SEED=2', 'CM_CHECK=1'], 'suite': 'sim'},
}
foreach name, variant : python_variants
  test('python-' + name, python, suite: variant['suite'], depends: [python_package, probes],
       args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', meson.current_source_dir()],
       env: variant['env'] + ['PYTHONPATH=' + python_path + ':' + meson.current_build_dir()],
       timeout: 400)
endforeach

if mpi_dep.found() and mpirun.found() and run_command(python, '-c', 'import mpi4py', check: false).returncode() == 0
  foreach name, run : {
    'seeded': ['sim', '6', {'CM_BACKEND': 'sim', 'CM_SIM_SEED': '3'}],
    'gpu': ['gpu', '4', {'CM_BACKEND': 'cuda'}],
  }
    test('python-mpi-' + name, launch, depends: python_package,
         args: [launch_args, '-n', run[1], python.full_path(), '-B', '-m', 'mpi4py', files('ranks.py')],
         env: mpi_environment + run[2] + {'PYTHONPATH': python_path},
         suite: [run[0], 'mpi'], is_parallel: false, timeout: 120)
  endforeach
endif
