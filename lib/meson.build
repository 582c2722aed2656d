sources = files(
  'backend/backend.c',
  'backend/sim/memory.c', 'backend/sim/sim.c', 'backend/sim/streams.c',
  'base/error.c', 'base/fault.c', 'base/grid.c', 'base/mutex.c', 'base/operand.c', 'base/region.c',
  'base/settings.c', 'base/totals.c', 'base/workers.c',
  'buffer/acquire.c', 'buffer/call.c', 'buffer/check.c', 'buffer/coherence.c', 'buffer/contents.c',
  'buffer/flow.c', 'buffer/lifetime.c', 'buffer/locks.c', 'buffer/manual.c', 'buffer/opens.c',
  'buffer/plain.c', 'buffer/poison.c', 'buffer/pool.c', 'buffer/progress.c', 'buffer/queries.c', 'buffer/release.c',
  'buffer/report.c', 'buffer/resize.c', 'buffer/sides.c', 'buffer/skipped.c', 'buffer/storage.c',
  'buffer/store.c', 'buffer/traffic.c',
  'memory/block.c', 'memory/cache.c', 'memory/foreign.c', 'memory/pages.c', 'memory/slab.c',
  'runtime/runtime.c', 'runtime/streams.c',
  'track/fence.c', 'track/ranges.c', 'track/uses.c',
  'transfer/batch.c', 'transfer/devices.c', 'transfer/filter.c', 'transfer/lists.c',
  'transfer/move.c', 'transfer/scratch.c', 'transfer/staging.c',
)

subdir('interop')

version_script = meson.current_source_dir() / 'cmbuffer.map'
libraries = both_libraries('cmbuffer', sources, cuda_sources, interop_sources,
  include_directories: public_includes,
  c_args: ['-ftree-vectorize', have_cuda ? '-DCM_HAVE_CUDA' : []],
  dependencies: [threads_dep, cudart_dep, interop_deps],
  gnu_symbol_visibility: 'hidden',
  # A hidden cudart leaves the caller's last CUDA error alone. The library stays loaded, since its
  # threads outlive a dlclose().
  link_args: ['-Wl,--version-script=' + version_script, '-Wl,--exclude-libs,ALL', '-Wl,-z,nodelete'],
  link_depends: version_script,
  version: meson.project_version(),
  install: true,
)
cmbuffer_lib = libraries.get_shared_lib()
cmbuffer_static_lib = libraries.get_static_lib()
cmbuffer_dep = declare_dependency(link_with: cmbuffer_lib, include_directories: public_includes)
meson.override_dependency('cmbuffer', cmbuffer_dep)

subdir('package')
