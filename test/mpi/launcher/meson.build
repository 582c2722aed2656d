# How the tests and the examples start their ranks.
mpirun = find_program('mpirun', required: false)

# Open MPI in a container: as root, with more ranks than cores, and with no network or ssh.
# MPICH must only yield its core.
mpi_environment = {
  'MPIR_CVAR_ENABLE_HEAVY_YIELD': '1',
  'MPIR_CVAR_POLLS_BEFORE_YIELD': '10',
  'OMPI_ALLOW_RUN_AS_ROOT': '1',
  'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': '1',
  'OMPI_MCA_btl': 'self,vader',
  'OMPI_MCA_btl_vader_single_copy_mechanism': 'none',
  'OMPI_MCA_mpi_yield_when_idle': '1',
  'OMPI_MCA_oob_tcp_if_include': 'lo',
  'OMPI_MCA_pml': 'ob1',
}
mpirun_args = ['--bind-to', 'none']

if mpirun.found()
  mpirun_version = run_command(mpirun, '--version', check: false).stdout()
  if mpirun_version.contains('Open MPI') or mpirun_version.contains('OpenRTE')
    mpirun_args += '--oversubscribe'
  endif
  if mpirun_version.contains(') 4.')
    mpi_environment += {'OMPI_MCA_plm': 'isolated'}
  endif
endif

launch = find_program('launch.sh')
has_device = executable('has_device', 'has_device.c', dependencies: cmbuffer_dep,
                        build_by_default: false)
launch_args = [has_device, mpirun.found() ? mpirun.full_path() : [], mpirun_args]
