guide = executable('guide', 'access.c', 'main.c', 'pointers.c', 'regions.c', 'runtime.c',
  'batches.c', 'columns.c', 'polling.c',
  have_cuda ? cuda_objects.process('graph.cu', 'kernels.c', extra_args: example_nvcc_args) : 'kernels.c',
  dependencies: example_dep)
examples += {'guide': guide}

# ThreadSanitizer does not know OpenMP's barriers.
openmp_dep = dependency('openmp', language: 'c', required: false)
if openmp_dep.found() and not get_option('b_sanitize').contains('thread')
  examples += {'guide-openmp': executable('openmp', 'openmp.c', dependencies: [example_dep, openmp_dep])}
endif
