add_languages('cpp', native: false)

harness_sources = files(
  'harness/data.cpp',
  'harness/host.cpp',
  'harness/measure.cpp',
  'harness/plain_host.cpp',
  'harness/report.cpp',
)
bench_sources = files(
  'main.cpp',
  'rows/allocation.cpp',
  'rows/contiguous.cpp',
  'rows/footprint.cpp',
  'rows/gather.cpp',
  'rows/halo.cpp',
  'rows/heat.cpp',
  'rows/latency.cpp',
  'rows/launch.cpp',
  'rows/pipeline.cpp',
  'rows/rects.cpp',
  'rows/scattered.cpp',
  'rows/sort.cpp',
  'rows/spill.cpp',
  'rows/stable.cpp',
  'rows/threads.cpp',
)
# These launch kernels themselves or through the library, which takes nvcc where there is CUDA.
launching_sources = files(
  'harness/shape.cpp',
  'rows/chains.cpp',
  'rows/hydro.cpp',
  'rows/loops.cpp',
  'rows/plans.cpp',
  'rows/reflect.cpp',
  'rows/scalar.cpp',
  'rows/shapes.cpp',
)
bench_dependencies = [cmbuffer_dep, threads_dep]
if have_cuda
  harness_sources += cuda_objects.process('harness/plain_cuda.cu')
  bench_sources += cuda_objects.process(launching_sources, extra_args: ['-x', 'cu', '--extended-lambda'])
  bench_dependencies += cuda_program_dep
else
  bench_sources += launching_sources
endif

bench_harness = static_library('harness', harness_sources, dependencies: bench_dependencies)
bench_dependencies += declare_dependency(link_with: bench_harness)

# `./dev test` leaves it out. `meson test --benchmark` checks that each row works.
bench = executable('bench', bench_sources, dependencies: bench_dependencies)
benchmark('bench', bench, args: 'all', env: test_variants['seeded']['env'], timeout: 120)
if have_cuda
  benchmark('bench-gpu', bench, args: ['--smoke', 'all'], env: test_variants['gpu']['env'],
            timeout: 120)
endif

# A program of its own, so that bench needs no MPI.
if mpi_dep.found() and mpirun.found()
  exchange = executable('exchange', 'exchange.cpp', 'rows/migrate.cpp',
                        dependencies: [bench_dependencies, cmbuffer_mpi_dep])
  benchmark('exchange', launch, args: [launch_args, '-n', '1', exchange],
            env: mpi_environment + {'CM_BACKEND': 'sim', 'CM_SIM_SEED': '1'})
endif
