! What the MPI example leaves out: meshes, migration among all ranks, and refusals on one rank.
program across_ranks
    use mpi_f08
    use cmbuffer
    use cmbuffer_mpi
    use checks
    implicit none

    type(c_ptr) :: x
    integer :: provided, rank, ranks, next, device

    call expect_refusal(cm_mpi_pick_device(MPI_COMM_WORLD), CM_ERROR_INVALID, "MPI_Init")
    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
    call cm_check(cm_init())
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    next = mod(rank + 1, ranks)
    call expect_refusal(cm_mpi_pick_device(MPI_COMM_NULL), CM_ERROR_INVALID, "MPI_COMM_NULL")
    call cm_check(cm_mpi_pick_device(MPI_COMM_WORLD, device))
    call expect(device == mod(rank, cm_device_count()), "the device")
    call cm_check(cm_buffer_create(12, x, "x", mold=0))
    call test_mesh(base=0)
    call test_mesh(base=1)
    call test_refused_halos()
    call test_migration()
    call cm_buffer_decref(x)
    call MPI_Finalize()

contains

    subroutine test_mesh(base)
        integer, intent(in) :: base
        type(c_ptr) :: halo

        call cm_check(cm_buffer_write_array(x, cm_all(), 10*rank + [1, 2, 3]))
        call cm_check(cm_halo_create_indexed(MPI_COMM_WORLD, [2 + base], [next], [base], base, &
                                             [cm_halo_field(x)], halo))
        call cm_check(cm_halo_fill(halo))
        call expect_words(x, [10*rank + 1, 10*rank + 2, 10*next + 1], "a mesh")
        call cm_halo_destroy(halo)
    end subroutine

    ! Only the last rank is wrong, and no other may be left waiting.
    subroutine test_refused_halos()
        type(cm_halo_field) :: fields(1)
        type(MPI_Comm) :: line
        type(c_ptr) :: halo
        integer :: wrong, i

        wrong = merge(1, 0, next == 0)
        fields = cm_halo_field(x)
        call expect_refusal(cm_halo_create_indexed(MPI_COMM_WORLD, [3], [next], [1 - wrong], 1, &
                                                   fields, halo), CM_ERROR_RANGE, "below the base")
        call expect_refusal(cm_halo_create_indexed(MPI_COMM_WORLD, [2], [next], [1], 1 + wrong, &
                                                   fields, halo), CM_ERROR_INVALID, "neither 0")
        call expect_refusal(cm_halo_create_indexed(MPI_COMM_WORLD, [3], [next], [(1, i=0, wrong)], &
                                                   1, fields, halo), CM_ERROR_INVALID, "in size")
        if (wrong == 1) fields%type = CM_TYPE_FLOAT
        call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.false.], .false., line)
        call expect_refusal(cm_halo_create_mpi(line, cm_halo_grid([1, 0, 0], [1, 0, 0]), fields, &
                                               halo), CM_ERROR_INVALID, "the field is real(4)")
        call expect(.not. c_associated(halo), "a refused halo")
        call MPI_Comm_free(line)
    end subroutine

    subroutine test_migration()
        type(cm_column) :: columns(1)
        type(c_ptr) :: destinations
        integer :: none(0), status

        columns = cm_column(x, 4)
        call cm_check(cm_buffer_write_array(x, cm_all(), 10*rank + [1, 2, 3]))
        call cm_check(cm_buffer_create(12, destinations))
        call cm_check(cm_buffer_write_array(destinations, cm_all(), [rank, -1, next]))
        if (rank == 0) call cm_check(cm_buffer_set_type(destinations, 0.0))
        status = cm_columns_migrate(MPI_COMM_WORLD, columns, destinations)
        call expect(status == CM_ERROR_INVALID, "destinations of another type on one rank")
        if (rank == 0) call expect_refusal(status, status, "but a destination is integer(4)")
        call cm_check(cm_buffer_set_type(destinations, 0))
        call expect_refusal(cm_columns_migrate_among(MPI_COMM_WORLD, none, columns, destinations), &
                            CM_ERROR_RANGE, "which is no neighbour")
        call cm_check(cm_columns_migrate(MPI_COMM_WORLD, columns, destinations))
        call expect_words(x, [10*rank + 1, 10*modulo(rank - 1, ranks) + 3], "a migration")
        call cm_buffer_decref(destinations)
    end subroutine

end program
