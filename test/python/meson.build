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
