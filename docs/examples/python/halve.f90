! A Fortran routine that works on a buffer of Python's.
subroutine halve(buffer) bind(C)
    use cmbuffer
    implicit none
    type(c_ptr), value :: buffer
    type(cm_access) :: access
    real(c_double), pointer :: values(:)

    call cm_check(cm_buffer_acquire_host(buffer, cm_all(), CM_READ_WRITE, access))
    call cm_array(access, values)
    values = values/2
    call cm_check(cm_release(access))
end subroutine
