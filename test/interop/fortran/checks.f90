! What the Fortran tests assert with.
module checks
    use, intrinsic :: iso_c_binding
    use cmbuffer
    implicit none
    private
    public :: expect, expect_refusal, expect_words, counting

contains

    subroutine expect(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what

        if (.not. condition) error stop what
    end subroutine

    subroutine expect_refusal(status, expected, words)
        integer(c_int), intent(in) :: status, expected
        character(*), intent(in) :: words

        if (all([status == expected, index(cm_last_error(), words) > 0])) return
        print "(4a)", "got ", cm_status_name(status), ": ", cm_last_error()
        error stop words
    end subroutine

    subroutine expect_words(buffer, expected, what, region)
        type(c_ptr), intent(in) :: buffer
        integer, intent(in) :: expected(:)
        character(*), intent(in) :: what
        type(cm_region), intent(in), optional :: region
        integer :: found(size(expected))

        found = -1
        if (present(region)) then
            call cm_check(cm_buffer_read(buffer, region, found, CM_DEFAULT_STREAM))
        else
            call expect(cm_buffer_size(buffer) == 4*size(expected), what//": size")
            call cm_check(cm_buffer_read(buffer, cm_all(), found, CM_DEFAULT_STREAM))
        end if
        call expect(all(found == expected), what)
    end subroutine

    ! A buffer that holds 1, 2, ..., n.
    type(c_ptr) function counting(n) result(buffer)
        integer, intent(in) :: n
        integer :: i

        call cm_check(cm_buffer_create(4*n, buffer, name="counting"))
        call cm_check(cm_buffer_write(buffer, cm_all(), [(i, i=1, n)], CM_DEFAULT_STREAM))
    end function

end module
