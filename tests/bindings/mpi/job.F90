! An ordinary Fortran program, for each of MPI's three bindings.
#ifdef OPEN_MPI_4
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif
program job
#if defined(USE_MPI_F08)
  use mpi_f08
#ifdef OPEN_MPI_4
  use mpi_f08_ext
#endif
#define HANDLE(kind) type(kind)
#define SOURCE_OF(status) status%MPI_SOURCE
#else
#ifdef USE_MPI
  use mpi
#endif
#define HANDLE(kind) integer
#define SOURCE_OF(status) status(MPI_SOURCE)
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
#ifdef USE_MPI_F08
  type(MPI_Status) :: status
#else
  integer :: status(MPI_STATUS_SIZE)
#endif
  HANDLE(MPI_Comm) :: comm
  HANDLE(MPI_Request) :: requests(3)
  HANDLE(MPI_Datatype) :: types(16)
  integer :: code, me, n, i, which, ranks(16), received(16), ones(16), places(16)
  integer, volatile :: total, neighbour
  double precision :: x(1000), y(1000)
  real :: largest
  complex :: z
  logical :: done

  call MPI_Init(code)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, code)
  call MPI_Comm_rank(comm, me, code)
  call MPI_Comm_size(comm, n, code)

  total = 1
  call MPI_Iallreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, comm, requests(1), code)
  call MPI_Irecv(neighbour, 1, MPI_INTEGER, mod(me + n - 1, n), 0, comm, requests(2), code)
  call MPI_Ibarrier(comm, requests(3), code)
  call MPI_Send(me, 1, MPI_INTEGER, mod(me + 1, n), 0, comm, code)
  do i = 1, 3
    call MPI_Waitany(3, requests, which, status, code)
    if (requests(which) /= MPI_REQUEST_NULL) error stop 'Waitany'
    if (which == 2 .and. SOURCE_OF(status) /= mod(me + n - 1, n)) error stop 'the status'
  end do
  if (total /= n) error stop 'Iallreduce'

  call persistent_sum(requests(1))
  do i = 1, 2
    total = i
    call MPI_Start(requests(1), code)
    done = .false.
    do while (.not. done)
      call MPI_Testall(3, requests, done, MPI_STATUSES_IGNORE, code)
    end do
    if (total /= i * n) error stop 'Allreduce_init'
  end do
  call MPI_Request_free(requests(1), code)

  x = [(i * (me + 1), i = 1, 1000)]
  code = -1
  call MPI_Allreduce(x, y, 1000, MPI_DOUBLE_PRECISION, MPI_SUM, comm, code)
  if (code /= MPI_SUCCESS .or. any(y /= [(i * n * (n + 1) / 2, i = 1, 1000)])) error stop 'sum'
  largest = me
  call MPI_Allreduce(MPI_IN_PLACE, largest, 1, MPI_REAL, MPI_MAX, comm, code)
  z = cmplx(1, 2)
  call MPI_Allreduce(MPI_IN_PLACE, z, 1, MPI_COMPLEX, MPI_SUM, comm, code)
  if (largest /= n - 1 .or. z /= cmplx(n, 2 * n)) error stop 'in place'

  ranks(me + 1) = me
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, ranks, 1, MPI_INTEGER, comm, code)
  types = MPI_INTEGER
  ones = 1
  places = [(4 * i, i = 0, 15)]
  call MPI_Alltoallw(ranks, ones, places, types, received, ones, places, types, comm, code)
  call MPI_Bcast(ranks, 1, MPI_INTEGER, n - 1, comm, code)
  if (any(received(1:n) /= me)) error stop 'Allgather or Alltoallw'
#ifdef USE_MPI_F08
  call MPI_Barrier(comm)
#else
  call MPI_Barrier(comm, code)
#endif
  call MPI_Comm_free(comm, code)
  call MPI_Finalize(code)

contains

  subroutine persistent_sum(request)
    HANDLE(MPI_Request) :: request
    call MPI_Allreduce_init(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, comm, MPI_INFO_NULL, request, code)
  end subroutine
end program
