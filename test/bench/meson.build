add_languages('cpp', native: false)

bench_sources = files(
  'main.cpp',
  'harness/data.cpp',
  'harness/host.cpp',
  'harness/measure.cpp',
  'harness/plain_host.cpp',
  'harness/report.cpp',
  'rows/allocation.cpp',
  'rows/chains.cpp',
  'rows/contiguous.cpp',
  'rows/footprint.cpp',
  'rows/gather.cpp',
  'rows/halo.cpp',
  'rows/heat.cpp',
  'rows/latency.cpp',
  'rows/launch.cpp',
  'rows/migrate.cpp',
  'rows/pipeline.cpp',
  'rows/rects.cpp',
  'rows/scattered.cpp',
  'rows/sort.cpp',
  'rows/spill.cpp',
  'rows/stable.cpp',
  'rows/threads.cpp',
)
bench_dependencies = [cmbuffer_dep, threads_dep]
if have_cuda
  bench_sources += cuda_objects.process('harness/plain_cuda.cu')
  bench_sources += cuda_objects.process('rows/hydro.cpp', extra_args: ['-x', 'cu']) # for cm::launch
  bench_dependencies += cuda_program_dep
else
  bench_sources += files('rows/hydro.cpp')
endif
bench = executable('bench', bench_sources, dependencies: bench_dependencies)

test('bench', bench, args: 'all', suite: 'sim', env: {'CM_BACKEND': 'sim', 'CM_SIM_SEED': '1'},
     timeout: 120)
if have_cuda
  test('bench-gpu', bench, args: ['--smoke', 'all'], suite: 'gpu', env: {'CM_BACKEND': 'cuda'},
       timeout: 120)
endif
