examples_dir = meson.project_source_root() / 'docs' / 'examples'

# Programs that run in every test variant, and those that need a GPU.
gpu_programs = {}
interop_programs = {}

if cc.has_header_symbol('dlpack/dlpack.h', 'DLPACK_FLAG_BITMASK_READ_ONLY')
  interop_programs += {
    'dlpack': executable('dlpack_test', 'dlpack_test.c', 'dlpack_layout_test.c',
                         include_directories: '../../lib', dependencies: test_suite_dep),
  }
endif

check_headers = find_program('check_headers.sh')
strict = ['-Wall', '-Wextra', '-Wpedantic', '-Wconversion', '-Werror']
test('headers-c', check_headers, args: ['*.h', cc.cmd_array(), '-std=c11', strict], suite: 'package')
test('exports', find_program('check_exports.sh'), args: [cmbuffer_lib, meson.project_version()],
     suite: 'package')
test('fortran-module', find_program('fortran/check_module.sh'), args: cc.cmd_array(),
     suite: 'package')

if add_languages('cpp', required: false, native: false)
  cxx = meson.get_compiler('cpp')
  test('headers-cpp', check_headers, suite: 'package', timeout: 120,
       args: ['*.h*', cxx.cmd_array(), '-x', 'c++', '-std=c++17', strict])
  interop_programs += {'cpp': executable('cpp_test', 'cpp_test.cpp', dependencies: test_suite_dep)}
  samples = executable('samples', examples_dir / 'cpp/samples.cpp', dependencies: cmbuffer_dep)
  test('cpp-example', samples, kwargs: test_variants['seeded'])
  test('cpp-consumer', executable('consumer', 'consumers/main.cpp', dependencies: cmbuffer_dep),
       kwargs: test_variants['seeded'])

  if have_cuda
    test('headers-nvcc', check_headers, suite: 'package', timeout: 300,
         args: ['*.h*', nvcc.full_path(), '-x', 'cu', '-std=c++17', '-Werror=all-warnings'])
    gpu_programs += {
      'cpp-kernel-example': executable('scale', cuda_objects.process(examples_dir / 'cpp/scale.cu'),
                                       link_language: 'cpp', dependencies: [cmbuffer_dep, cuda_program_dep]),
    }
    cublas_dep = cxx.find_library('cublas', dirs: cuda_library_dirs, required: false)
    if cublas_dep.found()
      conjugate_gradient = executable('conjugate_gradient',
        examples_dir / 'cublas/conjugate_gradient.cpp',
        cuda_objects.process(examples_dir / 'cublas/scalars.cu'),
        dependencies: [cmbuffer_dep, cuda_program_dep, cublas_dep])
      gpu_programs += {'cublas': conjugate_gradient}
      test('cublas-checked-gpu', conjugate_gradient,
           env: test_variants['gpu']['env'] + ['CM_CHECK=1'], suite: 'gpu', timeout: 120)
    endif
  endif
endif

if add_languages('fortran', required: false, native: false)
  subdir('fortran')
endif

foreach name, program : interop_programs
  foreach variant, settings : test_variants
    test(name + '-' + variant, program, kwargs: settings)
  endforeach
endforeach
foreach name, program : gpu_programs
  test(name, program, kwargs: test_variants['gpu'], timeout: 120)
endforeach

# Python cannot load a library that was built with a sanitizer.
sanitized = get_option('b_sanitize').contains('address') or get_option('b_sanitize').contains('thread')
python = find_program('python3')
numpy = run_command(python, '-c', 'import numpy; print(numpy.__version__)', check: false)
if not sanitized and numpy.returncode() == 0 and numpy.stdout().strip().version_compare('>=2.3')
  python_env = ['CMBUFFER_LIBRARY=' + cmbuffer_lib.full_path(), 'PYTHONPATH=' + examples_dir / 'python']
  scripts = [['python', files('python_test.py'), 'seeded'],
             ['numpy', examples_dir / 'python/with_numpy.py', 'seeded']]
  foreach package : ['torch', 'cupy']
    if run_command(python, '-c', f'import importlib.util as u; exit(not u.find_spec("@package@"))',
                   check: false).returncode() == 0
      scripts += [[package, examples_dir / f'python/with_@package@.py', 'gpu']]
    endif
  endforeach
  foreach script : scripts
    variant = test_variants[script[2]]
    test(script[0], python, args: script[1], env: variant['env'] + python_env,
         suite: variant['suite'], depends: cmbuffer_lib, timeout: 120)
  endforeach
endif
