heat = executable('heat', 'block.c', 'checkpoint.c', 'halo.c', 'main.c', 'results.c', 'solver.c',
  have_cuda ? cuda_objects.process('kernels.c', extra_args: example_nvcc_args) : 'kernels.c',
  dependencies: [example_dep, mpi_dep, threads_dep])

foreach variant, environment : example_variants
  heat_runs = {}
  foreach ranks : mpi_ranks[variant]
    heat_runs += {ranks: [ranks, []]}
  endforeach
  if variant == 'seeded'
    # Eight ranks cut all three axes. Any MPI can read the simulated device's memory.
    heat_runs += {'8': ['8', []], 'gpu-aware': ['4', ['--gpu-aware']]}
  endif
  foreach label, run : heat_runs
    name = 'heat-@0@-@1@'.format(label, variant)
    test(name, mpirun,
      args: [mpirun_args, '-n', run[0], heat, '45', meson.current_build_dir() / name, run[1]],
      env: mpi_environment + environment,
      suite: [variant == 'gpu' ? 'gpu' : 'sim', 'mpi'], is_parallel: false, timeout: 120)
  endforeach
endforeach
