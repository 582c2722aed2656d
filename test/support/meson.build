support_sources = files('harness.c', 'kernels.c')
support_deps = [cmbuffer_dep, cmocka_dep, threads_dep]
if have_cuda
  support_sources += cuda_objects.process('job.cu')
  support_deps += cuda_program_dep
endif

test_support_dep = declare_dependency(
  link_with: static_library('test_support', support_sources, dependencies: support_deps),
  include_directories: '.',
  dependencies: support_deps,
)

# For test/api/ and test/gpu/: main(), and helpers that clean up after themselves.
test_suite_dep = declare_dependency(
  link_whole: static_library('test_suite',
    files('suite/bytes.c', 'suite/owned.c', 'suite/streams.c', 'suite/suite.c', 'suite/words.c'),
    dependencies: test_support_dep),
  include_directories: 'suite',
  dependencies: test_support_dep,
)

# More hardware queues than streams, so that a blocked stream holds up no other.
bare_gpu_env = test_variants['gpu']['env'] + ['CUDA_DEVICE_MAX_CONNECTIONS=32']
