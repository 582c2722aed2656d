# The README's first program and the tutorial's stages. follow.sh runs the pages' own commands.
if not add_languages('cpp', required: false, native: false)
  subdir_done()
endif

tutorial_dir = examples_dir / 'tutorial'
tutorial_serial = executable('serial', tutorial_dir / 'serial.cpp', cpp_args: '-ffp-contract=off',
                             override_options: ['optimization=3'])
if have_cuda
  tutorial_programs = []
  foreach name : ['first', 'plain', 'buffers', 'halos', 'step']
    tutorial_programs += executable(name,
      cuda_objects.process(tutorial_dir / f'@name@.cu', extra_args: '--fmad=false'),
      link_language: 'cpp', dependencies: [cmbuffer_dep, cuda_program_dep])
  endforeach
  test('tutorial', find_program('compare.sh'), args: meson.current_build_dir(),
       depends: [tutorial_serial, tutorial_programs], kwargs: test_variants['gpu'], timeout: 120)
endif
