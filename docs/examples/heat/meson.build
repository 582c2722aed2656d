heat = executable('heat', 'block.c', 'checkpoint.c', 'main.c', 'results.c', 'solver.c',
  have_cuda ? cuda_objects.process('kernels.c', extra_args: example_nvcc_args) : 'kernels.c',
  dependencies: [example_dep, cmbuffer_mpi_dep, threads_dep])

foreach variant, environment : example_variants
  heat_runs = {}
  foreach ranks : mpi_ranks[variant]
    foreach way : ranks == '1' ? ['auto'] : example_ways[variant]
      heat_runs += {f'@ranks@-@way@': [ranks, way]}
    endforeach
  endforeach
  if variant == 'seeded'
    heat_runs += {'8-auto': ['8', 'auto']} # Eight ranks cut all three axes.
  endif
  foreach label, run : heat_runs
    name = 'heat-@0@-@1@'.format(label, variant)
    test(name, launch,
      args: [launch_args, '-n', run[0], heat, '45', meson.current_build_dir() / name],
      env: mpi_environment + environment + {'CM_MPI_WAY': run[1]},
      suite: [variant == 'gpu' ? 'gpu' : 'sim', 'mpi'], is_parallel: false, timeout: 120)
  endforeach
endforeach
