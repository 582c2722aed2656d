porting = executable('porting', 'culite.c', 'kokkos.c', 'openfpm.c', 'porting.c', 'ruby_cuda.c',
  'skepu.c', dependencies: test_suite_dep)

foreach variant, how : test_variants
  test('porting-' + variant, porting, kwargs: how)
endforeach
