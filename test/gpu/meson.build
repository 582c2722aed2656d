# These call CUDA themselves.
if not have_cuda
  subdir_done()
endif

ipc_reader = executable('ipc_reader', 'ipc_reader.c', dependencies: cuda_program_dep)
nvtx_recorder = shared_library('nvtx_recorder', 'nvtx_recorder.c', dependencies: cuda_headers_dep)
bare_release = static_library('bare_release', 'bare_release.c',
  c_args: ['-fno-asynchronous-unwind-tables', '-fno-unwind-tables'],
  dependencies: cmbuffer_dep,
)

gpu_tests = executable('gpu_tests', 'contexts.c', 'host_functions.c',
  'nvtx.c', 'streams.c', 'memory.c', 'granules.c', 'ipc.c', 'launches.c', 'steps.c',
  cuda_objects.process('constant.cu', 'shape.cu'),
  c_args: '-DIPC_READER_PATH="@0@"'.format(ipc_reader.full_path()),
  link_depends: ipc_reader,
  link_with: [nvtx_recorder, bare_release],
  dependencies: [test_suite_dep, cc.find_library('dl')],
)
test('cuda-gpu', gpu_tests, args: ['*', 'bare/*'], env: test_variants['gpu']['env'],
     suite: ['gpu', 'memcheck'], timeout: 120)

# Alone, because it fills the device.
test('cuda-bare-gpu', gpu_tests, args: 'bare/*',
     env: bare_gpu_env + ['NVTX_INJECTION64_PATH=' + nvtx_recorder.full_path()],
     suite: 'gpu', is_parallel: false, timeout: 120)

fault_test = executable('fault_test', 'fault.c', dependencies: test_suite_dep)
foreach name, pattern : {'fault-gpu': 'host_bytes_*', 'scalar-fault-gpu': '*_a_scalar'}
  test(name, fault_test, args: pattern, env: bare_gpu_env, suite: 'gpu', is_parallel: false)
endforeach

test('reset-gpu', executable('reset_test', 'reset.c', dependencies: test_suite_dep),
     env: bare_gpu_env, suite: 'gpu', is_parallel: false, timeout: 120)

test('pending-error-gpu',
     executable('pending_error', 'pending_error.c', dependencies: [cmbuffer_static_dep, cudart_dep]),
     kwargs: test_variants['gpu'])
changed_driver_dep = declare_dependency(link_args: '-Wl,--wrap=cm_driver_start',
  include_directories: '../../lib', dependencies: [cmbuffer_static_dep, cudart_dep])
device_wait = executable('device_wait', 'device_wait.c', dependencies: changed_driver_dep)
test('device-wait-gpu', device_wait, kwargs: test_variants['gpu'])
test('hasty-device-wait-gpu', device_wait, args: 'hasty', kwargs: test_variants['gpu'])
test('stream-device-gpu', executable('stream_device', 'stream_device.c', dependencies: changed_driver_dep),
     kwargs: test_variants['gpu'])

unloadable = executable('unloadable', 'unloadable.c', dependencies: changed_driver_dep)
other_gpus_code = custom_target(input: 'constant.cu', output: 'other_gpu.fatbin', build_by_default: true,
  command: [nvcc, '-fatbin', '-gencode=arch=compute_75,code=sm_75',
            '-I' + meson.project_source_root() / 'include', '-o', '@OUTPUT@', '@INPUT@'])
test('other-architecture-gpu', unloadable, args: other_gpus_code, kwargs: test_variants['gpu'])
test('newer-toolkit-gpu', unloadable, args: files('future.ptx'), kwargs: test_variants['gpu'])
subdir('older_driver')

test('runtime-calls', find_program('runtime_calls.sh'), args: cmbuffer_static_lib, suite: 'sim')

foreach linkage, library : linkages
  test(f'exit-order-@linkage@-gpu',
       executable('exit_order_' + linkage, 'exit_order.c', dependencies: [library, cudart_dep]),
       kwargs: test_variants['gpu'])
endforeach
