! Pointers to accesses, and wraps, for arrays of any rank. Compile this file after cmbuffer.f90.
!
! The module also passes on all of `cmbuffer`, so a program needs to use only this one. Elements are
! real, integer or complex, of a 4- or 8-byte kind.
module cmbuffer_arrays
    use, intrinsic :: iso_c_binding
    use cmbuffer
    implicit none
    private :: MAX_RANK, refused, wrap_elements, fitted
    private :: point_floats, point_doubles, point_int32s, point_int64s, point_float_complexes
    private :: point_double_complexes
    private :: wrap_floats, wrap_doubles, wrap_int32s, wrap_int64s, wrap_float_complexes
    private :: wrap_double_complexes, point_floats_32, point_doubles_32, point_int32s_32
    private :: point_int64s_32, point_float_complexes_32, point_double_complexes_32

    integer, parameter :: MAX_RANK = 15

    ! `call cm_array(access, x, shape, stat)` points x, of any rank, at the start of an open access.
    ! A shape that does not fit nullifies x, and stops the program unless `stat` is given.
    ! The shape is not class(*), through which gfortran 12 misreads a component such as axes%n.
    ! gfortran may leave the rank of an undefined pointer undefined too.
    interface cm_array
        module procedure point_floats, point_doubles, point_int32s, point_int64s
        module procedure point_float_complexes, point_double_complexes
        module procedure point_floats_32, point_doubles_32, point_int32s_32, point_int64s_32
        module procedure point_float_complexes_32, point_double_complexes_32
    end interface

    ! `(array, out, name, flags)` borrows the array as a buffer's host side. It is declared as a
    ! pointer so that the compiler accepts only a contiguous TARGET, and never passes a copy.
    interface cm_buffer_wrap_array
        module procedure wrap_floats, wrap_doubles, wrap_int32s, wrap_int64s, wrap_float_complexes
        module procedure wrap_double_complexes
    end interface

contains

    integer(c_int) function refused(status, call, name, cause)
        integer(c_int), intent(in) :: status
        character(*), intent(in) :: call, name, cause
        interface
            subroutine set_last_error(call, name, cause) bind(C, name="cm_set_last_error")
                import
                character(kind=c_char), intent(in) :: call(*), name(*), cause(*)
            end subroutine
        end interface

        call set_last_error(call//c_null_char, trim(name)//c_null_char, trim(cause)//c_null_char)
        refused = status
    end function

    ! `array` is absent if it was not allocated.
    integer(c_int) function wrap_elements(array, element_size, out, name, flags) result(status)
        type(*), target, intent(in), optional :: array(..)
        integer(c_size_t), intent(in) :: element_size
        type(c_ptr), intent(out) :: out
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags
        character(*), parameter :: CALL = "cm_buffer_wrap_array"
        integer(c_int8_t), target, save :: nothing = 0_c_int8_t ! An empty array has no address.
        type(c_ptr) :: start

        out = c_null_ptr
        if (.not. present(array)) then
            status = refused(CM_ERROR_INVALID, CALL, "", "the array is not allocated")
        else if (size(array, kind=c_size_t) > 1 .and. .not. is_contiguous(array)) then
            status = refused(CM_ERROR_INVALID, CALL, "", "the array is not contiguous")
        else
            start = c_loc(nothing)
            if (size(array, kind=c_size_t) > 0) start = c_loc(array)
            status = cm_buffer_wrap(CM_HOST, start, size(array, kind=c_size_t)*element_size, out, &
                                    name, flags)
        end if
    end function

    ! Where a pointer of this rank starts, and its shape `n`: NULL and zeros if it does not fit.
    type(c_ptr) function fitted(access, rank, element_bits, shape, n, stat) result(start)
        type(cm_access), intent(in) :: access
        integer, intent(in) :: rank, element_bits
        integer(c_int64_t), intent(in) :: shape(:)
        integer(c_size_t), intent(out) :: n(MAX_RANK)
        integer(c_int), intent(out), optional :: stat
        integer(c_size_t) :: room
        integer(c_int) :: status
        character(128) :: cause

        room = access%size/int(element_bits/8, c_size_t)
        status = CM_ERROR_INVALID
        cause = ""
        n = 1
        if (size(shape) == rank) n(:rank) = shape

        if (size(shape) /= rank) then
            write (cause, "(2(a, i0), a)") "the pointer has rank ", rank, ", but the shape has ", &
                size(shape), " extents; if that is not its rank, nullify it first"
        else if (any(n < 0)) then
            cause = "the shape has a negative extent"
        else if (product(real(n, c_double)) > real(room, c_double)) then
            status = CM_ERROR_RANGE
            write (cause, "(2(a, i0), a)") "the shape does not fit in ", room, " elements of ", &
                element_bits/8, " bytes"
            if (.not. c_associated(access%data)) cause = "the access is not open"
        end if

        start = access%data
        if (present(stat)) stat = CM_OK
        if (cause == "") return
        start = c_null_ptr
        n = 0
        status = refused(status, "cm_array", "", cause)
        if (.not. present(stat)) call cm_check(status)
        stat = status
    end function

    ! Fortran has no templates, so the rest is the same for each type.

    integer(c_int) function wrap_floats(array, out, name, flags) result(status)
        real(c_float), pointer, contiguous, intent(in) :: array(..)
        type(c_ptr), intent(out) :: out
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags

        status = wrap_elements(array, storage_size(array, c_size_t)/8, out, name, flags)
    end function

    subroutine point_floats_32(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        real(c_float), pointer, intent(inout) :: array(..)
        integer(c_int32_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat

        call point_floats(access, array, int(shape, c_int64_t), stat)
    end subroutine

    subroutine point_floats(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        real(c_float), pointer, intent(inout) :: array(..)
        integer(c_int64_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat
        integer(c_size_t) :: n(MAX_RANK)
        type(c_ptr) :: start

        start = fitted(access, rank(array), storage_size(array), shape, n, stat)
        select rank (array)
        rank (0); call c_f_pointer(start, array)
        rank (1); call c_f_pointer(start, array, n(:1))
        rank (2); call c_f_pointer(start, array, n(:2))
        rank (3); call c_f_pointer(start, array, n(:3))
        rank (4); call c_f_pointer(start, array, n(:4))
        rank (5); call c_f_pointer(start, array, n(:5))
        rank (6); call c_f_pointer(start, array, n(:6))
        rank (7); call c_f_pointer(start, array, n(:7))
        rank (8); call c_f_pointer(start, array, n(:8))
        rank (9); call c_f_pointer(start, array, n(:9))
        rank (10); call c_f_pointer(start, array, n(:10))
        rank (11); call c_f_pointer(start, array, n(:11))
        rank (12); call c_f_pointer(start, array, n(:12))
        rank (13); call c_f_pointer(start, array, n(:13))
        rank (14); call c_f_pointer(start, array, n(:14))
        rank (15); call c_f_pointer(start, array, n(:15))
        end select
    end subroutine

    integer(c_int) function wrap_doubles(array, out, name, flags) result(status)
        real(c_double), pointer, contiguous, intent(in) :: array(..)
        type(c_ptr), intent(out) :: out
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags

        status = wrap_elements(array, storage_size(array, c_size_t)/8, out, name, flags)
    end function

    subroutine point_doubles_32(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        real(c_double), pointer, intent(inout) :: array(..)
        integer(c_int32_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat

        call point_doubles(access, array, int(shape, c_int64_t), stat)
    end subroutine

    subroutine point_doubles(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        real(c_double), pointer, intent(inout) :: array(..)
        integer(c_int64_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat
        integer(c_size_t) :: n(MAX_RANK)
        type(c_ptr) :: start

        start = fitted(access, rank(array), storage_size(array), shape, n, stat)
        select rank (array)
        rank (0); call c_f_pointer(start, array)
        rank (1); call c_f_pointer(start, array, n(:1))
        rank (2); call c_f_pointer(start, array, n(:2))
        rank (3); call c_f_pointer(start, array, n(:3))
        rank (4); call c_f_pointer(start, array, n(:4))
        rank (5); call c_f_pointer(start, array, n(:5))
        rank (6); call c_f_pointer(start, array, n(:6))
        rank (7); call c_f_pointer(start, array, n(:7))
        rank (8); call c_f_pointer(start, array, n(:8))
        rank (9); call c_f_pointer(start, array, n(:9))
        rank (10); call c_f_pointer(start, array, n(:10))
        rank (11); call c_f_pointer(start, array, n(:11))
        rank (12); call c_f_pointer(start, array, n(:12))
        rank (13); call c_f_pointer(start, array, n(:13))
        rank (14); call c_f_pointer(start, array, n(:14))
        rank (15); call c_f_pointer(start, array, n(:15))
        end select
    end subroutine

    integer(c_int) function wrap_int32s(array, out, name, flags) result(status)
        integer(c_int32_t), pointer, contiguous, intent(in) :: array(..)
        type(c_ptr), intent(out) :: out
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags

        status = wrap_elements(array, storage_size(array, c_size_t)/8, out, name, flags)
    end function

    subroutine point_int32s_32(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        integer(c_int32_t), pointer, intent(inout) :: array(..)
        integer(c_int32_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat

        call point_int32s(access, array, int(shape, c_int64_t), stat)
    end subroutine

    subroutine point_int32s(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        integer(c_int32_t), pointer, intent(inout) :: array(..)
        integer(c_int64_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat
        integer(c_size_t) :: n(MAX_RANK)
        type(c_ptr) :: start

        start = fitted(access, rank(array), storage_size(array), shape, n, stat)
        select rank (array)
        rank (0); call c_f_pointer(start, array)
        rank (1); call c_f_pointer(start, array, n(:1))
        rank (2); call c_f_pointer(start, array, n(:2))
        rank (3); call c_f_pointer(start, array, n(:3))
        rank (4); call c_f_pointer(start, array, n(:4))
        rank (5); call c_f_pointer(start, array, n(:5))
        rank (6); call c_f_pointer(start, array, n(:6))
        rank (7); call c_f_pointer(start, array, n(:7))
        rank (8); call c_f_pointer(start, array, n(:8))
        rank (9); call c_f_pointer(start, array, n(:9))
        rank (10); call c_f_pointer(start, array, n(:10))
        rank (11); call c_f_pointer(start, array, n(:11))
        rank (12); call c_f_pointer(start, array, n(:12))
        rank (13); call c_f_pointer(start, array, n(:13))
        rank (14); call c_f_pointer(start, array, n(:14))
        rank (15); call c_f_pointer(start, array, n(:15))
        end select
    end subroutine

    integer(c_int) function wrap_int64s(array, out, name, flags) result(status)
        integer(c_int64_t), pointer, contiguous, intent(in) :: array(..)
        type(c_ptr), intent(out) :: out
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags

        status = wrap_elements(array, storage_size(array, c_size_t)/8, out, name, flags)
    end function

    subroutine point_int64s_32(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        integer(c_int64_t), pointer, intent(inout) :: array(..)
        integer(c_int32_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat

        call point_int64s(access, array, int(shape, c_int64_t), stat)
    end subroutine

    subroutine point_int64s(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        integer(c_int64_t), pointer, intent(inout) :: array(..)
        integer(c_int64_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat
        integer(c_size_t) :: n(MAX_RANK)
        type(c_ptr) :: start

        start = fitted(access, rank(array), storage_size(array), shape, n, stat)
        select rank (array)
        rank (0); call c_f_pointer(start, array)
        rank (1); call c_f_pointer(start, array, n(:1))
        rank (2); call c_f_pointer(start, array, n(:2))
        rank (3); call c_f_pointer(start, array, n(:3))
        rank (4); call c_f_pointer(start, array, n(:4))
        rank (5); call c_f_pointer(start, array, n(:5))
        rank (6); call c_f_pointer(start, array, n(:6))
        rank (7); call c_f_pointer(start, array, n(:7))
        rank (8); call c_f_pointer(start, array, n(:8))
        rank (9); call c_f_pointer(start, array, n(:9))
        rank (10); call c_f_pointer(start, array, n(:10))
        rank (11); call c_f_pointer(start, array, n(:11))
        rank (12); call c_f_pointer(start, array, n(:12))
        rank (13); call c_f_pointer(start, array, n(:13))
        rank (14); call c_f_pointer(start, array, n(:14))
        rank (15); call c_f_pointer(start, array, n(:15))
        end select
    end subroutine

    integer(c_int) function wrap_float_complexes(array, out, name, flags) result(status)
        complex(c_float_complex), pointer, contiguous, intent(in) :: array(..)
        type(c_ptr), intent(out) :: out
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags

        status = wrap_elements(array, storage_size(array, c_size_t)/8, out, name, flags)
    end function

    subroutine point_float_complexes_32(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        complex(c_float_complex), pointer, intent(inout) :: array(..)
        integer(c_int32_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat

        call point_float_complexes(access, array, int(shape, c_int64_t), stat)
    end subroutine

    subroutine point_float_complexes(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        complex(c_float_complex), pointer, intent(inout) :: array(..)
        integer(c_int64_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat
        integer(c_size_t) :: n(MAX_RANK)
        type(c_ptr) :: start

        start = fitted(access, rank(array), storage_size(array), shape, n, stat)
        select rank (array)
        rank (0); call c_f_pointer(start, array)
        rank (1); call c_f_pointer(start, array, n(:1))
        rank (2); call c_f_pointer(start, array, n(:2))
        rank (3); call c_f_pointer(start, array, n(:3))
        rank (4); call c_f_pointer(start, array, n(:4))
        rank (5); call c_f_pointer(start, array, n(:5))
        rank (6); call c_f_pointer(start, array, n(:6))
        rank (7); call c_f_pointer(start, array, n(:7))
        rank (8); call c_f_pointer(start, array, n(:8))
        rank (9); call c_f_pointer(start, array, n(:9))
        rank (10); call c_f_pointer(start, array, n(:10))
        rank (11); call c_f_pointer(start, array, n(:11))
        rank (12); call c_f_pointer(start, array, n(:12))
        rank (13); call c_f_pointer(start, array, n(:13))
        rank (14); call c_f_pointer(start, array, n(:14))
        rank (15); call c_f_pointer(start, array, n(:15))
        end select
    end subroutine

    integer(c_int) function wrap_double_complexes(array, out, name, flags) result(status)
        complex(c_double_complex), pointer, contiguous, intent(in) :: array(..)
        type(c_ptr), intent(out) :: out
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags

        status = wrap_elements(array, storage_size(array, c_size_t)/8, out, name, flags)
    end function

    subroutine point_double_complexes_32(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        complex(c_double_complex), pointer, intent(inout) :: array(..)
        integer(c_int32_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat

        call point_double_complexes(access, array, int(shape, c_int64_t), stat)
    end subroutine

    subroutine point_double_complexes(access, array, shape, stat)
        type(cm_access), intent(in) :: access
        complex(c_double_complex), pointer, intent(inout) :: array(..)
        integer(c_int64_t), intent(in) :: shape(:)
        integer(c_int), intent(out), optional :: stat
        integer(c_size_t) :: n(MAX_RANK)
        type(c_ptr) :: start

        start = fitted(access, rank(array), storage_size(array), shape, n, stat)
        select rank (array)
        rank (0); call c_f_pointer(start, array)
        rank (1); call c_f_pointer(start, array, n(:1))
        rank (2); call c_f_pointer(start, array, n(:2))
        rank (3); call c_f_pointer(start, array, n(:3))
        rank (4); call c_f_pointer(start, array, n(:4))
        rank (5); call c_f_pointer(start, array, n(:5))
        rank (6); call c_f_pointer(start, array, n(:6))
        rank (7); call c_f_pointer(start, array, n(:7))
        rank (8); call c_f_pointer(start, array, n(:8))
        rank (9); call c_f_pointer(start, array, n(:9))
        rank (10); call c_f_pointer(start, array, n(:10))
        rank (11); call c_f_pointer(start, array, n(:11))
        rank (12); call c_f_pointer(start, array, n(:12))
        rank (13); call c_f_pointer(start, array, n(:13))
        rank (14); call c_f_pointer(start, array, n(:14))
        rank (15); call c_f_pointer(start, array, n(:15))
        end select
    end subroutine

end module
