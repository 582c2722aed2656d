mpi_dep = dependency('mpi', language: 'c', required: false, include_type: 'system')
mpirun = find_program('mpirun', required: false)
if not mpi_dep.found() or not mpirun.found()
  subdir_done()
endif

heat = executable('heat', 'block.c', 'checkpoint.c', 'halo.c', 'main.c', 'results.c', 'solver.c',
  have_cuda ? cuda_objects.process('kernels.c', extra_args: example_nvcc_args) : 'kernels.c',
  dependencies: [example_dep, mpi_dep, threads_dep])

# Open MPI in a container: as root, with more ranks than cores, and with no network or ssh.
mpi_environment = {
  'OMPI_ALLOW_RUN_AS_ROOT': '1',
  'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': '1',
  'OMPI_MCA_btl': 'self,vader',
  'OMPI_MCA_btl_vader_single_copy_mechanism': 'none',
  'OMPI_MCA_mpi_yield_when_idle': '1',
  'OMPI_MCA_oob_tcp_if_include': 'lo',
  'OMPI_MCA_plm': 'isolated',
  'OMPI_MCA_pml': 'ob1',
}

foreach variant, environment : example_variants
  heat_runs = {'1': ['1', []], '2': ['2', []], '4': ['4', []]}
  if variant == 'seeded'
    # Eight ranks cut all three axes. Any MPI can read the simulated device's memory.
    heat_runs += {'8': ['8', []], 'gpu-aware': ['4', ['--gpu-aware']]}
  endif
  foreach label, run : heat_runs
    name = 'heat-@0@-@1@'.format(label, variant)
    test(name, mpirun,
      args: ['--oversubscribe', '--bind-to', 'none', '-n', run[0], heat, '45',
             meson.current_build_dir() / name, run[1]],
      env: mpi_environment + environment,
      suite: [variant == 'gpu' ? 'gpu' : 'sim', 'mpi'], is_parallel: false, timeout: 120)
  endforeach
endforeach
