! Threads ask for strings of different lengths at once, from the same lines.
module askers
    use, intrinsic :: iso_c_binding
    use cmbuffer, only: cm_backend_name, cm_buffer_create, cm_buffer_decref, cm_buffer_name, &
                        cm_buffer_wait, cm_check, cm_last_error, cm_range, cm_status_name, CM_OK
    implicit none

    interface
        integer(c_int) function pthread_create(thread, attributes, start, argument) bind(C)
            import
            integer(c_long), intent(out) :: thread
            type(c_ptr), value :: attributes, argument
            type(c_funptr), value :: start
        end function

        integer(c_int) function pthread_join(thread, result) bind(C)
            import
            integer(c_long), value :: thread
            type(c_ptr), value :: result
        end function
    end interface

contains

    recursive subroutine expect_same(found, expected)
        character(*), intent(in) :: found, expected

        if (len(found) /= len(expected) .or. found /= expected) error stop found//" for "//expected
    end subroutine

    recursive type(c_ptr) function ask(argument) bind(C)
        type(c_ptr), value :: argument
        integer, pointer :: length
        type(c_ptr) :: buffer
        character(:), allocatable :: name, backend, status_name, message
        integer(c_int) :: status
        integer :: round

        call c_f_pointer(argument, length)
        name = repeat("n", length)
        backend = cm_backend_name()
        call cm_check(cm_buffer_create(1_c_size_t, buffer, name=name))
        call expect_same(cm_last_error(), "")
        status = cm_buffer_wait(buffer, cm_range(0_c_size_t, int(length, c_size_t)))
        status_name = trim(merge("CM_OK         ", "CM_ERROR_RANGE", status == CM_OK))
        message = cm_last_error()
        if (status /= CM_OK .and. index(message, name) == 0) error stop message

        do round = 1, 200000
            call expect_same(cm_buffer_name(buffer), name)
            call expect_same(cm_backend_name(), backend)
            call expect_same(cm_status_name(status), status_name)
            call expect_same(cm_last_error(), message)
        end do
        call cm_buffer_decref(buffer)
        ask = c_null_ptr
    end function
end module

program fortran_threads_test
    use askers
    use cmbuffer, only: cm_init, CM_ERROR_NO_DEVICE
    implicit none

    integer, target :: lengths(4) = [0, 1, 20, 60]
    integer(c_long) :: threads(4)
    integer :: i

    if (cm_init() == CM_ERROR_NO_DEVICE) stop 77
    do i = 1, size(threads)
        if (pthread_create(threads(i), c_null_ptr, c_funloc(ask), c_loc(lengths(i))) /= 0) error stop
    end do
    do i = 1, size(threads)
        if (pthread_join(threads(i), c_null_ptr) /= 0) error stop
    end do
end program
