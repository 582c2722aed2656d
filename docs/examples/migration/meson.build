migration = executable('migration', 'charge.c', 'domain.c', 'main.c', 'serial.c',
  have_cuda ? cuda_objects.process('kernels.c', extra_args: example_nvcc_args) : 'kernels.c',
  dependencies: [example_dep, cmbuffer_mpi_dep])

foreach variant, environment : example_variants
  foreach ranks : mpi_ranks[variant]
    foreach way : ranks == '1' ? ['auto'] : example_ways[variant]
      test(f'migration-@ranks@-@way@-@variant@', launch,
        args: [launch_args, '-n', ranks, migration],
        env: mpi_environment + environment + {'CM_MPI_WAY': way},
        suite: [variant == 'gpu' ? 'gpu' : 'sim', 'mpi'], is_parallel: false, timeout: 120)
    endforeach
  endforeach
endforeach

# Two thirds of each rank's data.
foreach variant, budgets : {'seeded': {'2': '5.11MB'}, 'gpu': {'1': '10.25MB', '4': '2.55MB'}}
  foreach ranks, budget : budgets
    test('migration-@0@-budget-@1@'.format(ranks, variant), launch,
      args: [launch_args, '-n', ranks, migration],
      env: mpi_environment + example_variants[variant] + {'CM_DEVICE_BUDGET': budget},
      suite: [variant == 'gpu' ? 'gpu' : 'sim', 'mpi'], is_parallel: false, timeout: 120)
  endforeach
endforeach
