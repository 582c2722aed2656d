# Tests across ranks. Each start of mpirun runs many cases.
if not mpi_dep.found() or not mpirun.found()
  subdir_done()
endif

migrate_test = executable('migrate_test', 'migrate.c', dependencies: cmbuffer_mpi_dep)
foreach name, run : {
  'migrate-seeded': ['sim', ['8', migrate_test], {'CM_BACKEND': 'sim', 'CM_SIM_SEED': '7'}],
  'migrate-gpu': ['gpu', ['4', migrate_test], {'CM_BACKEND': 'cuda'}],
  'migrate-huge-gpu': ['gpu', ['1', migrate_test, 'huge'], {'CM_BACKEND': 'cuda'}],
}
  test(name, launch, args: [launch_args, '-n', run[1]], env: mpi_environment + run[2],
    suite: [run[0], 'mpi'], is_parallel: false, timeout: 120)
endforeach

mpi_halos = executable('halos', 'main.c', 'random.c', 'rows.c', '../support/serial_halo.c',
  include_directories: '../support', dependencies: cmbuffer_mpi_dep)
mpi_ways = ['window', 'pinned', 'device']

# The ranks, the cases for each number of them, and the settings.
foreach name, run : {
  'sim': ['4', '3', {'CM_BACKEND': 'sim', 'CM_SIM_DEVICES': '3'}],
  'seeded': ['8', '5', {'CM_BACKEND': 'sim', 'CM_SIM_SEED': '1'}],
  'checked': ['2', '3', {'CM_BACKEND': 'sim', 'CM_SIM_SEED': '2', 'CM_CHECK': '1'}],
  'gpu': ['4', '3', {'CM_BACKEND': 'cuda'}],
}
  test('mpi-halos-' + name, launch, args: [launch_args, '-n', run[0], mpi_halos, run[1], mpi_ways],
    env: mpi_environment + run[2], suite: [name == 'gpu' ? 'gpu' : 'sim', 'mpi'],
    is_parallel: false, timeout: 180)
endforeach

# It takes up to 13 GiB of memory.
test('mpi-halos-long', launch, args: [launch_args, '-n', '1', mpi_halos, 'long', mpi_ways],
  env: mpi_environment + {'CM_BACKEND': 'auto'}, suite: 'long', is_parallel: false, timeout: 600)

# The consumers' program is a target, so that clang-tidy finds its flags.
executable('consumer', '../interop/consumers/main.mpi.c', dependencies: cmbuffer_mpi_dep,
  build_by_default: false)
