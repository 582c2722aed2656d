subdir('model')

stress_variants = {
  'model': ['sim', 'seeded', 'gpu'],
  'corners': ['seeded', 'gpu'],
  'threads': ['sim', 'seeded', 'gpu'],
  'batch_threads': ['sim', 'seeded', 'gpu'],
  'check': ['sim', 'seeded', 'gpu'],
  'strays': ['sim', 'seeded', 'gpu'],
  'report': ['sim', 'gpu'],
  'faults': ['seeded'],
  'scaling': ['sim', 'seeded'],
}
foreach topic, variants : stress_variants
  program = executable('test_' + topic, 'test_' + topic + '.c', link_with: model_lib,
                       dependencies: test_suite_dep)
  foreach variant : variants
    test('stress-@0@-@1@'.format(topic, variant), program, kwargs: test_variants[variant],
         timeout: 300)
  endforeach
endforeach

# Counting basic blocks takes a second build of the library, and gains nothing from a sanitizer.
if get_option('b_sanitize') == 'none'
  counted_lib = static_library('counted', sources, c_args: '-fsanitize-coverage=trace-pc',
    include_directories: [public_includes, include_directories('../../lib')],
    dependencies: threads_dep, override_options: ['optimization=1', 'debug=false'])
  costs = executable('test_costs', 'test_costs.c', link_whole: counted_lib, dependencies: test_suite_dep,
                     link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc')
  foreach variant : ['sim', 'seeded']
    test('stress-costs-' + variant, costs, kwargs: test_variants[variant], timeout: 300)
  endforeach
endif

endurance = executable('test_endurance', 'test_endurance.c', dependencies: test_suite_dep)
foreach variant, settings : test_variants
  test('stress-endurance-' + variant, endurance, args: '100000', kwargs: settings, timeout: 300)
endforeach
test('stress-endurance-long', endurance, env: test_variants['seeded']['env'], suite: 'long',
     timeout: 900)

# The library's sources are built in, so that libFuzzer sees which of their branches it reaches.
fuzz_flags = ['-fsanitize=fuzzer']
fuzz_stub = 'int LLVMFuzzerTestOneInput(const char *data, unsigned long size) { return 0; }'
if cc.get_id() == 'clang' and cc.links(fuzz_stub, args: fuzz_flags, name: 'libFuzzer')
  fuzz = executable('fuzz', 'fuzz.c', sources, c_args: fuzz_flags, link_args: fuzz_flags,
                    include_directories: [public_includes, include_directories('../../lib')],
                    dependencies: threads_dep)
  test('stress-fuzz', fuzz, args: ['-seed=1', '-runs=30000', '-len_control=0', '-max_len=64',
                                   '-entropic=0', '-error_exitcode=1'], suite: 'fuzz',
       env: test_variants['sim']['env'], timeout: 300)
endif
