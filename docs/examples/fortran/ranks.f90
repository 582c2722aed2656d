! Particles hop along a periodic line of cells, of which each rank has a piece. They migrate, and
! their charge is summed and filled through a halo. Each rank compares with a serial run.
program ranks
    use mpi_f08
    use cmbuffer
    use cmbuffer_mpi
    implicit none

    integer, parameter :: n = 16, hops = 25 ! n cells on each rank, and at first a particle in each
    type(MPI_Comm) :: line
    type(c_ptr) :: cells, charges, destinations, density, halo
    type(cm_column) :: particles(2)
    type(cm_halo_grid) :: grid
    integer :: provided, rank, pieces, left, right, first, i

    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
    call MPI_Comm_size(MPI_COMM_WORLD, pieces)
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [pieces], [.true.], .false., line)
    call MPI_Comm_rank(line, rank)
    call MPI_Cart_shift(line, 0, 1, left, right)
    call cm_check(cm_mpi_pick_device(line))
    first = rank*n ! Cells count from 0 along the whole line.

    call cm_check(cm_buffer_create(4*n, cells, name="cells", mold=0))
    call cm_check(cm_buffer_create(8*n, charges, name="charges", mold=0d0))
    call cm_check(cm_buffer_create(0, destinations, name="destinations", mold=0))
    call cm_check(cm_buffer_create(8*(n + 2), density, name="density", mold=0d0))
    call cm_check(cm_buffer_write_array(cells, cm_all(), [(first + i, i=0, n - 1)]))
    call cm_check(cm_buffer_write_array(charges, cm_all(), [(1d0*(first + i), i=0, n - 1)]))
    particles = [cm_column(cells, 4), cm_column(charges, 8)]
    grid = cm_halo_grid(cells=[n, 0, 0], ghosts=[1, 0, 0], boundary=CM_BOUNDARY_PERIODIC)
    call cm_check(cm_halo_create_mpi(line, grid, [cm_halo_field(density)], halo))

    do i = 1, hops
        call hop()
        call cm_check(cm_columns_migrate_among(line, [left, right], particles, destinations))
    end do
    call deposit()
    call cm_check(cm_halo_sum(halo))
    call cm_check(cm_halo_fill(halo))
    call compare()

    call cm_halo_destroy(halo)
    call cm_buffer_decref(density)
    call cm_buffer_decref(destinations)
    call cm_buffer_decref(charges)
    call cm_buffer_decref(cells)
    call MPI_Comm_free(line)
    call MPI_Finalize()

contains

    ! A particle's charge decides its speed, of -2 to 2 cells.
    elemental integer function moved(cell, charge, times)
        integer, intent(in) :: cell, times
        real(c_double), intent(in) :: charge

        moved = modulo(cell + times*(mod(nint(charge), 5) - 2), pieces*n)
    end function

    subroutine hop()
        type(cm_access) :: open(3)
        integer, pointer :: cell(:), destination(:)
        real(c_double), pointer :: charge(:)

        call cm_check(cm_buffer_resize(destinations, cm_buffer_size(cells)))
        call cm_check(cm_buffer_acquire_host(cells, cm_all(), CM_READ_WRITE, open(1)))
        call cm_check(cm_buffer_acquire_host(charges, cm_all(), CM_READ, open(2)))
        call cm_check(cm_buffer_acquire_host(destinations, cm_all(), CM_OVERWRITE, open(3)))
        call cm_array(open(1), cell)
        call cm_array(open(2), charge)
        call cm_array(open(3), destination)
        cell = moved(cell, charge, 1)
        destination = cell/n
        call cm_check(cm_release(open))
    end subroutine

    ! Each particle charges its cell and the two beside it, which may be ghosts.
    subroutine deposit()
        type(cm_access) :: open(3)
        integer, pointer :: cell(:)
        real(c_double), pointer :: charge(:), rho(:)
        integer :: p

        call cm_check(cm_buffer_acquire_host(cells, cm_all(), CM_READ, open(1)))
        call cm_check(cm_buffer_acquire_host(charges, cm_all(), CM_READ, open(2)))
        call cm_check(cm_buffer_acquire_host(density, cm_all(), CM_OVERWRITE, open(3)))
        call cm_array(open(1), cell)
        call cm_array(open(2), charge)
        call cm_array(open(3), rho, lower=[first - 1])
        if (any(cell/n /= rank)) error stop "a particle is on the wrong rank"
        rho = 0
        do p = 1, size(cell)
            rho(cell(p) - 1:cell(p) + 1) = rho(cell(p) - 1:cell(p) + 1) + charge(p)*[1, 2, 1]
        end do
        call cm_check(cm_release(open))
    end subroutine

    subroutine compare()
        real(c_double) :: serial(0:pieces*n - 1), found(first - 1:first + n)
        integer :: p, near(3)

        serial = 0
        do p = 0, pieces*n - 1
            near = modulo(moved(p, 1d0*p, hops) + [-1, 0, 1], pieces*n)
            serial(near) = serial(near) + p*[1, 2, 1]
        end do
        call cm_check(cm_buffer_read_array(density, cm_all(), found))
        if (any(abs(found - serial(modulo([(p, p=first - 1, first + n)], pieces*n))) > 0)) &
            error stop "the density differs from the serial run's"
        print "(a, i0, a, i0, a)", "rank ", rank, " has ", cm_buffer_size(cells)/4, &
            " particles, and the serial run's density"
    end subroutine

end program
