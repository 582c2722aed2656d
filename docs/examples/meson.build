# The examples compare with plain C bit for bit, so neither compiler may fuse a multiply and an add.
example_dep = declare_dependency(compile_args: '-ffp-contract=off',
  dependencies: have_cuda ? [cmbuffer_dep, cuda_program_dep] : cmbuffer_dep)
example_nvcc_args = ['-x', 'cu', '--fmad=false', '-Xcompiler=-ffp-contract=off']

example_variants = {
  'sim': {'CM_BACKEND': 'sim'},
  'seeded': {'CM_BACKEND': 'sim', 'CM_SIM_SEED': '7'},
  'checked': {'CM_BACKEND': 'sim', 'CM_SIM_SEED': '8', 'CM_CHECK': '1'},
  'gpu': {'CM_BACKEND': 'cuda'},
}

examples = {}
subdir('particles')
subdir('migration')
subdir('guide')
subdir('heat')

foreach name, program : examples
  foreach variant, environment : example_variants
    test(name + '-' + variant, program, env: environment,
      suite: variant == 'gpu' ? 'gpu' : 'sim', timeout: 120)
  endforeach
endforeach

test('doc-snippets', find_program('check_snippets.py'), suite: 'sim')
