steps = executable('steps', 'main.c',
  have_cuda ? cuda_objects.process('kernels.c', extra_args: example_nvcc_args) : 'kernels.c',
  dependencies: example_dep)
examples += {'steps': steps}
