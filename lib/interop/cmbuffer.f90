! The Fortran interface of cmbuffer. Compile this file with your code, and link with -lcmbuffer.
!
! Names, arguments and meaning are those of the C headers. Buffers and streams are type(c_ptr), so
! they pass between the languages as they are. Sizes and offsets are bytes, and offsets start at 0.
module cmbuffer
    use, intrinsic :: iso_c_binding
    implicit none
    private :: buffer_options, options_from, length_of, copy_text
    private :: c_buffer_name, c_backend_name, c_status_name, c_last_error
    private :: floats, doubles, int32s, int64s, float_complexes, double_complexes

    integer(c_int), parameter :: CM_CURRENT_DEVICE = -1
    type(c_ptr), parameter :: CM_DEFAULT_STREAM = c_null_ptr

    enum, bind(C)
        enumerator :: CM_OK = 0
        enumerator :: CM_ERROR_INVALID = 1
        enumerator :: CM_ERROR_RANGE = 2
        enumerator :: CM_ERROR_BUSY = 3
        enumerator :: CM_ERROR_HOST_MEMORY = 4
        enumerator :: CM_ERROR_DEVICE_MEMORY = 5
        enumerator :: CM_ERROR_NO_DEVICE = 6
        enumerator :: CM_ERROR_DEVICE = 7
        enumerator :: CM_ERROR_CAPTURE = 8
        enumerator :: CM_ERROR_UNSUPPORTED = 9
        enumerator :: CM_ERROR_CHECK = 10
    end enum

    enum, bind(C)
        enumerator :: CM_HOST = 1
        enumerator :: CM_DEVICE = 2
    end enum

    enum, bind(C)
        enumerator :: CM_READ = 1
        enumerator :: CM_OVERWRITE = 2
        enumerator :: CM_READ_WRITE = 3
        enumerator :: CM_SNAPSHOT = 5
    end enum

    enum, bind(C)
        enumerator :: CM_STATE_UNWRITTEN = 0
        enumerator :: CM_STATE_SYNCED = 1
        enumerator :: CM_STATE_HOST_NEWER = 2
        enumerator :: CM_STATE_DEVICE_NEWER = 3
        enumerator :: CM_STATE_MIXED = 4
    end enum

    enum, bind(C)
        enumerator :: CM_BUFFER_ON_DEVICE = 1
        enumerator :: CM_BUFFER_LAZY_DEVICE = 2
        enumerator :: CM_BUFFER_PAGEABLE = 4
        enumerator :: CM_BUFFER_WRITE_COMBINED = 8
        enumerator :: CM_BUFFER_SINGLE_COPY = 16
        enumerator :: CM_BUFFER_PIN_WRAPPED = 32
    end enum

    enum, bind(C)
        enumerator :: CM_COUNT_UPLOADS = 0
        enumerator :: CM_COUNT_UPLOAD_BYTES = 1
        enumerator :: CM_COUNT_DOWNLOADS = 2
        enumerator :: CM_COUNT_DOWNLOAD_BYTES = 3
        enumerator :: CM_COUNT_DEVICE_COPY_BYTES = 4
        enumerator :: CM_COUNT_LIVE_BUFFERS = 5
        enumerator :: CM_COUNT_DEVICE_BYTES = 6
        enumerator :: CM_COUNT_HOST_BYTES = 7
        enumerator :: CM_COUNT_CACHED_DEVICE_BYTES = 8
        enumerator :: CM_COUNT_CACHED_HOST_BYTES = 9
        enumerator :: CM_COUNT_BACKEND_ALLOCATIONS = 10
        enumerator :: CM_COUNT_PIN_FAILURES = 11
        enumerator :: CM_COUNT_SKIPPED_INDICES = 12
        enumerator :: CM_COUNT_EVENTS = 13
        enumerator :: CM_COUNT_STAGING_BYTES = 14
        enumerator :: CM_COUNT_LAUNCHES = 15
        enumerator :: CM_COUNT_STEP_RECORDINGS = 16
        enumerator :: CM_COUNT_STEP_REPLAYS = 17
    end enum

    type, bind(C) :: cm_region
        integer(c_int32_t) :: kind = 0
        integer(c_int16_t) :: index_size = 0, index_base = 0
        integer(c_size_t) :: offset = 0, width = 0, rows = 0, row_pitch = 0
        integer(c_size_t) :: slices = 0, slice_pitch = 0
        type(c_ptr) :: indices = c_null_ptr, index_buffer = c_null_ptr
        integer(c_int64_t) :: reserved = 0
    end type

    type, bind(C) :: cm_access
        type(c_ptr) :: data = c_null_ptr
        integer(c_size_t) :: size = 0
        integer(c_int64_t) :: private_(2) = 0
    end type

    type, bind(C) :: cm_request
        type(c_ptr) :: buffer
        integer(c_int) :: intent
        type(cm_region) :: region = cm_region()
    end type

    type, bind(C) :: buffer_options
        type(c_ptr) :: name = c_null_ptr
        integer(c_int32_t) :: flags = 0, device = 0
        integer(c_int64_t) :: reserved(6) = 0
    end type

    ! `call cm_array(access, x)` points x(:) at the bytes of an open access.
    interface cm_array
        module procedure floats, doubles, int32s, int64s, float_complexes, double_complexes
    end interface

    ! Regions
    interface
        type(cm_region) function cm_all() bind(C)
            import
        end function

        type(cm_region) function cm_range(offset, size) bind(C)
            import
            integer(c_size_t), value :: offset, size
        end function

        type(cm_region) function cm_rect(offset, width, rows, row_pitch) bind(C)
            import
            integer(c_size_t), value :: offset, width, rows, row_pitch
        end function

        type(cm_region) function cm_box(offset, width, rows, row_pitch, slices, slice_pitch) bind(C)
            import
            integer(c_size_t), value :: offset, width, rows, row_pitch, slices, slice_pitch
        end function

        type(cm_region) function cm_subarray(element_size, extent, start, count) bind(C)
            import
            integer(c_size_t), value :: element_size
            integer(c_size_t), intent(in) :: extent(3), start(3), count(3)
        end function

        type(cm_region) function cm_indexed(indices, index_size, count, record_size) bind(C)
            import
            type(c_ptr), value :: indices
            integer(c_size_t), value :: index_size, count, record_size
        end function

        type(cm_region) function cm_indexed_by(indices, index_size, count, record_size) bind(C)
            import
            type(c_ptr), value :: indices
            integer(c_size_t), value :: index_size, count, record_size
        end function

        integer(c_size_t) function cm_pitch(width) bind(C)
            import
            integer(c_size_t), value :: width
        end function
    end interface

    ! A buffer's life
    interface
        integer(c_int) function cm_buffer_view(parent, range, out) bind(C)
            import
            type(c_ptr), value :: parent
            type(cm_region), value :: range
            type(c_ptr), intent(out) :: out
        end function

        integer(c_int) function cm_buffer_clone(source, stream, out) bind(C)
            import
            type(c_ptr), value :: source, stream
            type(c_ptr), intent(out) :: out
        end function

        type(c_ptr) function cm_buffer_incref(buffer) bind(C)
            import
            type(c_ptr), value :: buffer
        end function

        subroutine cm_buffer_decref(buffer) bind(C)
            import
            type(c_ptr), value :: buffer
        end subroutine

        integer(c_long) function cm_buffer_refcount(buffer) bind(C)
            import
            type(c_ptr), value :: buffer
        end function

        integer(c_size_t) function cm_buffer_size(buffer) bind(C)
            import
            type(c_ptr), value :: buffer
        end function

        integer(c_size_t) function cm_buffer_capacity(buffer) bind(C)
            import
            type(c_ptr), value :: buffer
        end function

        integer(c_int) function cm_buffer_device(buffer) bind(C)
            import
            type(c_ptr), value :: buffer
        end function

        logical(c_bool) function cm_buffer_has_side(buffer, side) bind(C)
            import
            type(c_ptr), value :: buffer
            integer(c_int), value :: side
        end function

        logical(c_bool) function cm_buffer_is_single_copy(buffer) bind(C)
            import
            type(c_ptr), value :: buffer
        end function

        integer(c_int) function cm_buffer_resize(buffer, size, stream) bind(C)
            import
            type(c_ptr), value :: buffer, stream
            integer(c_size_t), value :: size
        end function

        integer(c_int) function cm_buffer_reserve(buffer, capacity, stream) bind(C)
            import
            type(c_ptr), value :: buffer, stream
            integer(c_size_t), value :: capacity
        end function

        integer(c_int) function cm_buffer_shrink_to_fit(buffer, stream) bind(C)
            import
            type(c_ptr), value :: buffer, stream
        end function

        integer(c_int) function cm_buffer_evict(buffer, side, stream) bind(C)
            import
            type(c_ptr), value :: buffer, stream
            integer(c_int), value :: side
        end function

        integer(c_int) function cm_buffer_swap(a, b) bind(C)
            import
            type(c_ptr), value :: a, b
        end function
    end interface

    ! Access
    interface
        integer(c_int) function cm_buffer_acquire_host(buffer, range, intent, out) bind(C)
            import
            type(c_ptr), value :: buffer
            type(cm_region), value :: range
            integer(c_int), value :: intent
            type(cm_access), intent(out) :: out
        end function

        integer(c_int) function cm_buffer_acquire_device(buffer, region, intent, stream, out) &
                bind(C)
            import
            type(c_ptr), value :: buffer, stream
            type(cm_region), value :: region
            integer(c_int), value :: intent
            type(cm_access), intent(out) :: out
        end function

        integer(c_int) function cm_release(access) bind(C)
            import
            type(cm_access), intent(inout) :: access
        end function

        integer(c_int) function cm_acquire_all(requests, count, stream, out) bind(C)
            import
            type(cm_request), intent(in) :: requests(*)
            integer(c_size_t), value :: count
            type(c_ptr), value :: stream
            type(cm_access), intent(inout) :: out(*)
        end function

        integer(c_int) function cm_release_all(accesses, count) bind(C)
            import
            type(cm_access), intent(inout) :: accesses(*)
            integer(c_size_t), value :: count
        end function

        integer(c_int) function cm_buffer_prefetch(buffer, range, side, stream) bind(C)
            import
            type(c_ptr), value :: buffer, stream
            type(cm_region), value :: range
            integer(c_int), value :: side
        end function

        integer(c_int) function cm_buffer_wait(buffer, region) bind(C)
            import
            type(c_ptr), value :: buffer
            type(cm_region), value :: region
        end function

        integer(c_int) function cm_buffer_test(buffer, region, done) bind(C)
            import
            type(c_ptr), value :: buffer
            type(cm_region), value :: region
            logical(c_bool), intent(out) :: done
        end function

        integer(c_int) function cm_buffer_state(buffer, range, out) bind(C)
            import
            type(c_ptr), value :: buffer
            type(cm_region), value :: range
            integer(c_int), intent(out) :: out
        end function
    end interface

    ! Contents. The caller's memory is an array of any type.
    interface
        integer(c_int) function cm_buffer_fill(buffer, region, pattern, pattern_size, stream) &
                bind(C)
            import
            type(c_ptr), value :: buffer, stream
            type(cm_region), value :: region
            type(*), intent(in) :: pattern(*)
            integer(c_size_t), value :: pattern_size
        end function

        integer(c_int) function cm_buffer_write(buffer, region, source, stream) bind(C)
            import
            type(c_ptr), value :: buffer, stream
            type(cm_region), value :: region
            type(*), intent(in) :: source(*)
        end function

        integer(c_int) function cm_buffer_read(buffer, region, target, stream) bind(C)
            import
            type(c_ptr), value :: buffer, stream
            type(cm_region), value :: region
            type(*), intent(inout) :: target(*)
        end function

        integer(c_int) function cm_buffer_copy(target, target_region, source, source_region, &
                stream) bind(C)
            import
            type(c_ptr), value :: target, source, stream
            type(cm_region), value :: target_region, source_region
        end function
    end interface

    ! Manual control
    interface
        integer(c_int) function cm_buffer_pointer(buffer, side, out) bind(C)
            import
            type(c_ptr), value :: buffer
            integer(c_int), value :: side
            type(c_ptr), intent(out) :: out
        end function

        integer(c_int) function cm_buffer_mark_modified(buffer, range, side, stream) bind(C)
            import
            type(c_ptr), value :: buffer, stream
            type(cm_region), value :: range
            integer(c_int), value :: side
        end function

        integer(c_int) function cm_buffer_host_to_device(buffer, region, stream) bind(C)
            import
            type(c_ptr), value :: buffer, stream
            type(cm_region), value :: region
        end function

        integer(c_int) function cm_buffer_device_to_host(buffer, region, stream) bind(C)
            import
            type(c_ptr), value :: buffer, stream
            type(cm_region), value :: region
        end function

        integer(c_int) function cm_buffer_transfer(target, target_side, target_region, source, &
                source_side, source_region, stream) bind(C)
            import
            type(c_ptr), value :: target, source, stream
            integer(c_int), value :: target_side, source_side
            type(cm_region), value :: target_region, source_region
        end function
    end interface

    ! The runtime
    interface
        integer(c_int) function cm_init() bind(C)
            import
        end function

        integer(c_int) function cm_shutdown() bind(C)
            import
        end function

        integer(c_int) function cm_trim() bind(C)
            import
        end function

        integer(c_int) function cm_device_count() bind(C)
            import
        end function

        integer(c_int) function cm_stream_create(device, out) bind(C)
            import
            integer(c_int), value :: device
            type(c_ptr), intent(out) :: out
        end function

        integer(c_int) function cm_stream_synchronize(stream) bind(C)
            import
            type(c_ptr), value :: stream
        end function

        integer(c_int) function cm_stream_destroy(stream) bind(C)
            import
            type(c_ptr), value :: stream
        end function

        integer(c_int64_t) function cm_count(buffer, counter) bind(C)
            import
            type(c_ptr), value :: buffer
            integer(c_int), value :: counter
        end function
    end interface

contains

    ! Naming a device implies CM_BUFFER_ON_DEVICE.
    integer(c_int) function cm_buffer_create(size, out, name, flags, device)
        integer(c_size_t), intent(in) :: size
        type(c_ptr), intent(out) :: out
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags, device
        character(:, c_char), allocatable, target :: c_name
        interface
            integer(c_int) function create_buffer(size, options, out) &
                    bind(C, name="cm_buffer_create")
                import
                integer(c_size_t), value :: size
                type(buffer_options), intent(in) :: options
                type(c_ptr), intent(out) :: out
            end function
        end interface

        cm_buffer_create = create_buffer(size, options_from(c_name, name, flags, device), out)
    end function

    ! Without max_size, it may grow to the device's whole memory.
    integer(c_int) function cm_buffer_create_stable(size, out, max_size, name, flags, device)
        integer(c_size_t), intent(in) :: size
        type(c_ptr), intent(out) :: out
        integer(c_size_t), intent(in), optional :: max_size
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags, device
        character(:, c_char), allocatable, target :: c_name
        integer(c_size_t) :: most
        interface
            integer(c_int) function create_stable(size, max_size, options, out) &
                    bind(C, name="cm_buffer_create_stable")
                import
                integer(c_size_t), value :: size, max_size
                type(buffer_options), intent(in) :: options
                type(c_ptr), intent(out) :: out
            end function
        end interface

        most = 0
        if (present(max_size)) most = max_size
        cm_buffer_create_stable = &
            create_stable(size, most, options_from(c_name, name, flags, device), out)
    end function

    ! Borrows the memory, unless on_free is given.
    integer(c_int) function cm_buffer_wrap(side, memory, size, out, name, flags, on_free, user)
        integer(c_int), intent(in) :: side
        type(c_ptr), intent(in) :: memory
        integer(c_size_t), intent(in) :: size
        type(c_ptr), intent(out) :: out
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags
        type(c_funptr), intent(in), optional :: on_free
        type(c_ptr), intent(in), optional :: user
        character(:, c_char), allocatable, target :: c_name
        type(c_funptr) :: c_on_free
        type(c_ptr) :: c_user
        interface
            integer(c_int) function wrap_memory(side, memory, size, on_free, user, options, out) &
                    bind(C, name="cm_buffer_wrap")
                import
                integer(c_int), value :: side
                type(c_ptr), value :: memory, user
                integer(c_size_t), value :: size
                type(c_funptr), value :: on_free
                type(buffer_options), intent(in) :: options
                type(c_ptr), intent(out) :: out
            end function
        end interface

        c_on_free = c_null_funptr
        c_user = c_null_ptr
        if (present(on_free)) c_on_free = on_free
        if (present(user)) c_user = user
        cm_buffer_wrap = wrap_memory(side, memory, size, c_on_free, c_user, &
                                     options_from(c_name, name, flags), out)
    end function

    integer(c_int) function cm_configure(key, value)
        character(*), intent(in) :: key, value
        interface
            integer(c_int) function configure(key, value) bind(C, name="cm_configure")
                import
                character(kind=c_char), intent(in) :: key(*), value(*)
            end function
        end interface

        cm_configure = configure(key//c_null_char, value//c_null_char)
    end function

    pure type(c_ptr) function c_buffer_name(buffer)
        type(c_ptr), intent(in) :: buffer
        interface
            pure type(c_ptr) function buffer_name(buffer) bind(C, name="cm_buffer_name")
                import
                type(c_ptr), value :: buffer
            end function
        end interface

        c_buffer_name = buffer_name(buffer)
    end function

    pure type(c_ptr) function c_backend_name()
        interface
            pure type(c_ptr) function backend_name() bind(C, name="cm_backend_name")
                import
            end function
        end interface

        c_backend_name = backend_name()
    end function

    pure type(c_ptr) function c_status_name(status)
        integer(c_int), intent(in) :: status
        interface
            pure type(c_ptr) function status_name(status) bind(C, name="cm_status_name")
                import
                integer(c_int), value :: status
            end function
        end interface

        c_status_name = status_name(status)
    end function

    pure type(c_ptr) function c_last_error()
        interface
            pure type(c_ptr) function last_error() bind(C, name="cm_last_error")
                import
            end function
        end interface

        c_last_error = last_error()
    end function

    pure integer function length_of(c_text)
        type(c_ptr), intent(in) :: c_text
        interface
            pure integer(c_size_t) function strlen(text) bind(C)
                import
                type(c_ptr), value :: text
            end function
        end interface

        length_of = 0
        if (c_associated(c_text)) length_of = int(strlen(c_text))
    end function

    ! These results state their lengths. gfortran keeps a deferred length in a static variable of
    ! the caller, which threads would share.
    function cm_buffer_name(buffer) result(text)
        type(c_ptr), intent(in) :: buffer
        character(length_of(c_buffer_name(buffer))) :: text

        call copy_text(c_buffer_name(buffer), text)
    end function

    function cm_backend_name() result(text)
        character(length_of(c_backend_name())) :: text

        call copy_text(c_backend_name(), text)
    end function

    function cm_status_name(status) result(text)
        integer(c_int), intent(in) :: status
        character(length_of(c_status_name(status))) :: text

        call copy_text(c_status_name(status), text)
    end function

    function cm_last_error() result(text)
        character(length_of(c_last_error())) :: text

        call copy_text(c_last_error(), text)
    end function

    ! Stops the program with the library's message, unless the status is CM_OK.
    subroutine cm_check(status)
        use, intrinsic :: iso_fortran_env, only: error_unit
        integer(c_int), intent(in) :: status

        if (status == CM_OK) return
        write (error_unit, "(a)") cm_last_error()
        error stop 1
    end subroutine

    ! The options point into c_name, which the caller keeps alive.
    type(buffer_options) function options_from(c_name, name, flags, device) result(options)
        character(:, c_char), allocatable, target, intent(out) :: c_name
        character(*), intent(in), optional :: name
        integer(c_int), intent(in), optional :: flags, device

        options = buffer_options()
        if (present(name)) then
            c_name = trim(name)//c_null_char
            options%name = c_loc(c_name)
        end if
        if (present(flags)) options%flags = flags
        if (present(device)) then
            options%flags = ior(options%flags, CM_BUFFER_ON_DEVICE)
            options%device = device
        end if
    end function

    subroutine copy_text(c_text, text)
        type(c_ptr), intent(in) :: c_text
        character(*), intent(out) :: text
        character(kind=c_char), pointer :: letters(:)
        integer :: i

        text = ""
        if (.not. c_associated(c_text)) return
        call c_f_pointer(c_text, letters, [min(len(text), length_of(c_text))])
        do i = 1, size(letters)
            text(i:i) = letters(i)
        end do
    end subroutine

    subroutine floats(access, array)
        type(cm_access), intent(in) :: access
        real(c_float), pointer, intent(out) :: array(:)

        call c_f_pointer(access%data, array, [access%size/(storage_size(array)/8)])
    end subroutine

    subroutine doubles(access, array)
        type(cm_access), intent(in) :: access
        real(c_double), pointer, intent(out) :: array(:)

        call c_f_pointer(access%data, array, [access%size/(storage_size(array)/8)])
    end subroutine

    subroutine int32s(access, array)
        type(cm_access), intent(in) :: access
        integer(c_int32_t), pointer, intent(out) :: array(:)

        call c_f_pointer(access%data, array, [access%size/(storage_size(array)/8)])
    end subroutine

    subroutine int64s(access, array)
        type(cm_access), intent(in) :: access
        integer(c_int64_t), pointer, intent(out) :: array(:)

        call c_f_pointer(access%data, array, [access%size/(storage_size(array)/8)])
    end subroutine

    subroutine float_complexes(access, array)
        type(cm_access), intent(in) :: access
        complex(c_float_complex), pointer, intent(out) :: array(:)

        call c_f_pointer(access%data, array, [access%size/(storage_size(array)/8)])
    end subroutine

    subroutine double_complexes(access, array)
        type(cm_access), intent(in) :: access
        complex(c_double_complex), pointer, intent(out) :: array(:)

        call c_f_pointer(access%data, array, [access%size/(storage_size(array)/8)])
    end subroutine

end module
