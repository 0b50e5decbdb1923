!> Entry points of the SSA. A job is one clock and the blocks of replicates that replay it, each with every tracer.
!> It lives behind a handle from `open` to `close`, and points into the arrays of `open`, which the caller keeps alive.
module ssa_boundary_mod
   use, intrinsic :: iso_c_binding, only: c_double, c_f_pointer, c_int, c_int64_t, c_loc, c_null_ptr
   use clock_mod, only: clock_t
   use exponential_clock_mod, only: exponential_clock_t
   use fixed_clock_mod, only: fixed_clock_t
   use molecules_mod, only: labels_t
   use packed_mod, only: reader_t, take, take_scalar
   use random_mod, only: random_t
   use sliced_labels_mod, only: sliced_labels_t, BUNDLE
   use status_mod, only: FINISHED, PAUSED
   use word_labels_mod, only: word_labels_t
   implicit none(type, external)
   private
   public :: ssa_open, ssa_advance, ssa_close, ssa_random_words

   type :: any_labels_t
      class(labels_t), allocatable :: labels
   end type any_labels_t

   type :: job_t
      class(clock_t), allocatable :: clock
      type(any_labels_t), allocatable :: sets(:, :)   ! (tracer, block or bundle of blocks)
      integer :: blocks_a_set = 1
      integer :: next_sample = 1
   end type job_t

   integer, parameter :: CLOCK_ROLE = 0      ! among the random streams; each tracer's is its number
   integer, parameter :: WORK_A_CALL = 1000000, WORK_A_CHUNK = 1000   ! in events, between returns to Python

contains

   !> `blocks` holds each block's number and replicates, and `molecules` each pool's expected peak and its reserve.
   subroutine ssa_open(n_words, words, n_numbers, numbers, n_registers, registers, n_peaks, peaks, n_pools, molecules, &
                       n_blocks, blocks, is_sliced, key, omega, horizon, handle) bind(c, name="iso_ssa_open")
      integer(c_int), value :: n_words, n_numbers, n_registers, n_peaks, n_pools, n_blocks, is_sliced
      integer(c_int), target, intent(in) :: words(n_words)
      real(c_double), target, intent(in) :: numbers(n_numbers)
      real(c_double), intent(in) :: registers(n_registers), peaks(n_peaks)
      integer(c_int64_t), intent(in) :: molecules(n_pools, 2), blocks(2, n_blocks), key(3)
      real(c_double), value :: omega, horizon
      integer(c_int64_t), intent(out) :: handle
      type(job_t), pointer :: job
      type(reader_t) :: reader, network, sources
      real(c_double), allocatable :: initial_shares(:)
      integer :: is_exponential, n_tracers, set, first, tracer

      allocate (job)
      handle = transfer(c_loc(job), handle)
      reader%words => words
      call take_scalar(reader, is_exponential)
      call take_scalar(reader, n_tracers)
      call take(reader, network%words)
      call take(reader, sources%words)
      if (is_exponential /= 0) then
         allocate (exponential_clock_t :: job%clock)
      else
         allocate (fixed_clock_t :: job%clock)
      end if
      job%clock%omega = omega
      job%clock%horizon = horizon
      call job%clock%random%seed(key, is_exponential*blocks(1, 1), CLOCK_ROLE)
      select type (clock => job%clock)
      type is (exponential_clock_t)
         call clock%begin(reader, numbers, registers, peaks)
         initial_shares = clock%rates%initial_shares
      type is (fixed_clock_t)
         call clock%begin(reader, numbers, registers, molecules(:, 2))
         initial_shares = clock%ode%initial_shares
      end select
      job%blocks_a_set = merge(BUNDLE, 1, is_sliced /= 0)
      allocate (job%sets(n_tracers, (n_blocks - 1)/job%blocks_a_set + 1))
      do set = 1, size(job%sets, 2)
         sources%position = 1
         first = (set - 1)*job%blocks_a_set + 1
         do tracer = 1, n_tracers
            if (job%clock%status /= FINISHED) return
            call allocate_labels(job%sets(tracer, set), is_sliced /= 0, &
                                 blocks(2, first:min(n_blocks, first + BUNDLE - 1)))
            associate (labels => job%sets(tracer, set)%labels)
               call labels%random%seed(key, blocks(1, first), tracer)
               call labels%load_tables(network, sources, numbers)
               call labels%fill_pools(job%clock%initial_count, molecules(:, 1), initial_shares)
               job%clock%status = labels%status
            end associate
         end do
      end do
   end subroutine ssa_open

   subroutine allocate_labels(set, is_sliced, replicates)
      type(any_labels_t), intent(out) :: set
      logical, intent(in) :: is_sliced
      integer(c_int64_t), intent(in) :: replicates(:)
      type(sliced_labels_t), allocatable :: sliced

      if (is_sliced) then
         allocate (sliced)
         sliced%replicates = int(replicates)
         call move_alloc(sliced, set%labels)
      else
         allocate (word_labels_t :: set%labels)
      end if
   end subroutine allocate_labels

   !> Each sample, taken at a rising time, is added to its row of `sums`: each block's means, then its variances.
   subroutine ssa_advance(handle, n_samples, times, rows, n_columns, n_rows, n_blocks, sums, status, culprit, time, &
                          events) bind(c, name="iso_ssa_advance")
      integer(c_int64_t), value :: handle
      integer(c_int), value :: n_samples, n_columns, n_rows, n_blocks
      real(c_double), intent(in) :: times(n_samples)
      integer(c_int), intent(in) :: rows(n_samples)
      real(c_double), intent(inout) :: sums(n_columns, n_rows, 2, n_blocks)
      integer(c_int), intent(out) :: status, culprit
      real(c_double), intent(out) :: time
      integer(c_int64_t), intent(out) :: events
      type(job_t), pointer :: job
      integer(c_int64_t) :: work
      integer :: set, tracer

      call c_f_pointer(transfer(handle, c_null_ptr), job)
      work = 0
      associate (clock => job%clock)
         do while (clock%status == FINISHED .and. job%next_sample <= n_samples .and. work < WORK_A_CALL)
            call clock%run_until(times(job%next_sample))
            do set = 1, size(job%sets, 2)
               do tracer = 1, size(job%sets, 1)
                  if (clock%status /= FINISHED) exit
                  call job%sets(tracer, set)%labels%play(clock%events(:clock%n_events), clock%shares)
                  clock%status = job%sets(tracer, set)%labels%status
               end do
            end do
            work = work + n_blocks*size(job%sets, 1, c_int64_t)*clock%n_events + clock%effort + WORK_A_CHUNK
            if (clock%status /= FINISHED .or. clock%time < times(job%next_sample)) cycle
            call observe(job, sums(:, rows(job%next_sample), :, :), work)
            job%next_sample = job%next_sample + 1
         end do
         status = merge(PAUSED, clock%status, clock%status == FINISHED .and. job%next_sample <= n_samples)
         culprit = clock%culprit
         time = clock%time
         events = clock%total_events
      end associate
   end subroutine ssa_advance

   subroutine observe(job, sums, work)
      type(job_t), intent(inout) :: job
      real(c_double), intent(inout) :: sums(:, :, :)
      integer(c_int64_t), intent(inout) :: work
      integer :: block, set, tracer, probe, first, last

      do block = 1, size(sums, 3)
         sums(:size(job%clock%reported), 1, block) = sums(:size(job%clock%reported), 1, block) + job%clock%reported
      end do
      do set = 1, size(job%sets, 2)
         last = size(job%clock%reported)
         do tracer = 1, size(job%sets, 1)
            associate (labels => job%sets(tracer, set)%labels)
               do probe = 1, size(labels%probes, 2)
                  first = last + 1
                  last = last + labels%probes(2, probe)
                  call labels%observe(probe, sums(first:last, :, (set - 1)*job%blocks_a_set + 1:))
                  work = work + labels%probes(2, probe) + max(0_c_int64_t, labels%pools(labels%probes(1, probe))%count)
               end do
            end associate
         end do
      end do
   end subroutine observe

   subroutine ssa_close(handle) bind(c, name="iso_ssa_close")
      integer(c_int64_t), value :: handle
      type(job_t), pointer :: job

      call c_f_pointer(transfer(handle, c_null_ptr), job)
      deallocate (job)
   end subroutine ssa_close

   !> The start of a random stream, for checking the generator against another implementation.
   subroutine ssa_random_words(key, n, words) bind(c, name="iso_ssa_random_words")
      integer(c_int64_t), intent(in) :: key(3)
      integer(c_int), value :: n
      integer(c_int64_t), intent(out) :: words(n)
      type(random_t) :: random
      integer :: i

      call random%seed(key, 0_c_int64_t, CLOCK_ROLE)
      do i = 1, n
         words(i) = random%word()
      end do
   end subroutine ssa_random_words
end module ssa_boundary_mod
