# What other projects get: installed files, pkg-config, CMake, and a dependency for Meson.
fortran_dir = get_option('datadir') / 'cmbuffer'
install_subdir(meson.project_source_root() / 'include', install_dir: get_option('includedir'),
               strip_directory: true)
install_data(fortran_module, install_dir: fortran_dir)

# The static library leaves cudart to the program, which may have one of its own.
static_link_args = ['-pthread']
if have_cuda
  foreach directory : cuda_library_dirs
    if import('fs').exists(directory / 'libcudart_static.a')
      static_link_args += ['-L' + directory, '-lcudart_static', '-ldl', '-lrt']
      break
    endif
  endforeach
endif

import('pkgconfig').generate(
  name: 'cmbuffer',
  description: 'Reference-counted buffers mirrored on host and GPU',
  libraries: ['-L${libdir}', '-lcmbuffer'],
  libraries_private: static_link_args,
  variables: {'fortran_module': '${prefix}' / fortran_dir / 'cmbuffer.f90'},
)

prefix = get_option('prefix')
cmake_dir = get_option('libdir') / 'cmake' / 'cmbuffer'
foreach name : ['cmbuffer-config.cmake', 'cmbuffer-config-version.cmake']
  configure_file(input: name + '.in', output: name, format: 'cmake@', install_dir: cmake_dir,
    configuration: {
      'version': meson.project_version(),
      'major': meson.project_version().split('.')[0],
      'cmake_dir': prefix / cmake_dir,
      'include_dir': prefix / get_option('includedir'),
      'library_dir': prefix / get_option('libdir'),
      'fortran_module': prefix / fortran_dir / 'cmbuffer.f90',
      'static_link_args': ';'.join(static_link_args),
    })
endforeach
