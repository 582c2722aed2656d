! Shares one buffer with the C module in probe.c. Each language sees what the other wrote.
program plate
    use, intrinsic :: iso_c_binding
    use cmbuffer
    implicit none

    interface
        subroutine probe_attach(shared) bind(C)
            import
            type(c_ptr), value :: shared
        end subroutine

        integer(c_int) function probe_heat(count, temperature) bind(C)
            import
            integer(c_size_t), value :: count
            real(c_double), value :: temperature
        end function

        integer(c_int) function probe_sample(index, temperature) bind(C)
            import
            integer(c_size_t), value :: index
            real(c_double), intent(out) :: temperature
        end function

        subroutine probe_detach() bind(C)
        end subroutine
    end interface

    integer(c_size_t), parameter :: nx = 64, ny = 32
    type(c_ptr) :: field
    type(cm_access) :: access
    real(c_double), pointer :: values(:), t(:, :)
    real(c_double) :: sample

    call cm_check(cm_buffer_create(nx*ny*c_sizeof(sample), field, name="temperature"))
    call cm_check(cm_buffer_fill_value(field, cm_all(), 20d0))
    call probe_attach(field)
    call cm_check(probe_heat(nx, 100d0)) ! C writes the first column, on the device

    call cm_check(cm_buffer_acquire_host(field, cm_all(), CM_READ_WRITE, access))
    call cm_array(access, values)
    t(1:nx, 1:ny) => values
    t(:, 2) = (t(:, 1) + t(:, 3))/2
    call cm_check(cm_release(access))
    call cm_buffer_decref(field) ! C's reference keeps the buffer alive

    call cm_check(probe_sample(nx, sample))
    call probe_detach()
    print "(3a, f0.1)", "second column on the ", cm_backend_name(), " back end: ", sample
    if (abs(sample - 60) > 0) error stop "expected 60"
end program
