! What a program could do with the module of 1.0.0, and a generic or a new public name would break.
module own_names
    use, intrinsic :: iso_c_binding
    implicit none
    integer, parameter :: wide = 1, or_default = 2, range_32 = 3, step_options = 4

    ! Calls that the module leaves out, so that programs have declared them.
    interface
        integer(c_int) function cm_version() bind(C)
            import
        end function

        integer(c_size_t) function cm_report(text, capacity) bind(C)
            import
            type(c_ptr), value :: text
            integer(c_size_t), value :: capacity
        end function
    end interface
end module

program legacy_test
    use cmbuffer ! which passes on iso_c_binding
    use own_names
    implicit none

    integer, parameter :: z = c_size_t
    procedure(cm_buffer_resize), pointer :: grow
    type(c_ptr) :: x
    type(cm_request) :: requests(3)
    type(cm_access) :: accesses(3, 1)
    integer(c_size_t) :: corners(3, 3)
    integer(c_int32_t) :: a(8), square(2, 2), i

    if (cm_init() == CM_ERROR_NO_DEVICE) stop 77
    if (cm_version() < 10000) error stop "version"
    if (cm_report(c_null_ptr, 0_z) == 0) error stop "report"
    if (wide + or_default + range_32 + step_options /= 10) error stop "names"
    call cm_check(cm_buffer_create(size=4_z, out=x))

    grow => cm_buffer_reserve
    call cm_check(grow(x, 8_z, CM_DEFAULT_STREAM))
    call apply(cm_buffer_resize)
    if (cm_buffer_size(x) /= 16) error stop "a call as an argument"

    a = [(i, i=1, 8)]
    call cm_check(cm_buffer_write(x, cm_all(), a(5), CM_DEFAULT_STREAM))
    call cm_check(cm_buffer_fill(x, cm_range(8_z, 8_z), a(2), 8_z, CM_DEFAULT_STREAM))
    call cm_check(cm_buffer_read(x, cm_all(), square, CM_DEFAULT_STREAM))
    if (any(square /= reshape([5, 6, 2, 3], [2, 2]))) error stop "an element as a start"

    corners = reshape([2_z, 2_z, 1_z, 1_z, 0_z, 0_z, 1_z, 2_z, 1_z], [3, 3])
    call cm_check(cm_buffer_read(x, cm_subarray(4_z, corners, corners(1, 2), corners(1, 3)), a(7), &
                                 CM_DEFAULT_STREAM))
    if (any(a /= [1, 2, 3, 4, 5, 6, 6, 3])) error stop "elements as a subarray's corners"

    requests = cm_request(x, CM_READ)
    call cm_check(cm_acquire_all(requests(2), 2_z, CM_DEFAULT_STREAM, accesses(2, 1)))
    if (any(accesses(:, 1)%size /= [0, 16, 16])) error stop "an element as the first request"
    call cm_check(cm_release_all(accesses, 3_z))
    call cm_buffer_decref(x)
    call cm_check(cm_shutdown())

contains

    subroutine apply(change)
        interface
            integer(c_int) function change(buffer, size, stream) bind(C)
                import
                type(c_ptr), value :: buffer, stream
                integer(c_size_t), value :: size
            end function
        end interface

        call cm_check(change(x, 16_z, CM_DEFAULT_STREAM))
    end subroutine

end program
