porting = executable('porting', 'culite.c', 'kokkos.c', 'openfpm.c', 'porting.c', 'ruby_cuda.c',
  'skepu.c', dependencies: test_suite_dep)

foreach variant, how : test_variants
  test('porting-' + variant, porting, kwargs: how)
endforeach

if add_languages('cpp', required: false, native: false)
  openfpm_class = executable('openfpm_class', 'openfpm_class.cpp', dependencies: test_suite_dep)
  foreach variant, how : test_variants
    test('openfpm-class-' + variant, openfpm_class, kwargs: how, timeout: 120)
  endforeach
endif
