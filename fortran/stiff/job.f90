!> One integration: its plan, and its memory, which the caller owns so that it can pause and resume.
module job_mod
   use, intrinsic :: iso_c_binding, only: c_double, c_f_pointer, c_int, c_loc
   use, intrinsic :: iso_fortran_env, only: int64, real64
   use bdf_mod, only: N_SLOTS
   use labels_mod, only: emu_t, take_emu
   use packed_mod, only: reader_t
   use program_mod, only: program_t, take_program
   use sparse_mod, only: value_count, PLAIN, WITH_LANES
   use states_mod, only: newton_t, take_newton, NEWTON_WIDTH
   use vectors_mod, only: LANES, padded
   implicit none(type, external)
   private
   public :: job_t, take_job, lay_out, fastest_rate

   type, bind(c) :: clock_t
      real(c_double) :: origin, finish      ! of the stretch between two jumps
      real(c_double) :: times(N_SLOTS)      ! since the origin: the trial point, then the past, newest first
      real(c_double) :: step
      real(c_double) :: strictness          ! divides the tolerance in this stretch
      real(c_double) :: stuck_at            ! when steps last became too small
      integer(c_int) :: slots(N_SLOTS)      ! where the history keeps each of those points
      integer(c_int) :: n_past, order, steps_at_order, unchecked_steps, failures, times_stuck
      integer(c_int) :: next_output, quiet_steps
      integer(c_int) :: stale               ! 1 if constant coefficients need evaluating
      integer(c_int) :: all_began_empty
   end type clock_t

   type :: job_t
      type(program_t) :: prog
      type(newton_t) :: newton
      type(emu_t) :: emu
      type(clock_t), pointer :: clock => null()
      integer :: n_groups = 0               ! of LANES directions
      integer :: first_label = 0            ! offset in `history`, after the states
      integer :: n_coefficients = 0
      logical :: frozen = .false.           ! time stands still just before 0
      real(real64) :: tolerance = 0
      real(real64), pointer, contiguous :: registers(:) => null()
      real(real64), pointer, contiguous :: seeds(:, :) => null()        ! (lane and parameter, group)
      real(real64), pointer, contiguous :: seed_sizes(:, :) => null()   ! (lane, group): change in log parameter
      real(real64), pointer, contiguous :: history(:, :) => null()      ! (states and units of each tracer, slot)
      real(real64), pointer, contiguous :: slope_history(:, :, :) => null()   ! the same with lanes, by group
      real(real64), pointer, contiguous :: past(:) => null()            ! the past term; afterwards dx/dt
      real(real64), pointer, contiguous :: scratch(:) => null(), scales(:) => null(), peaks(:) => null()
      real(real64), pointer, contiguous :: floors(:) => null()          ! of the scales, as shares of the peaks
      real(real64), pointer, contiguous :: coefficients(:) => null(), links(:) => null()
      real(real64), pointer, contiguous :: labels(:, :) => null()       ! (units, inputs and products; tracer)
      real(real64), pointer, contiguous :: label_slopes(:) => null(), state_slopes(:) => null()
      real(real64), pointer, contiguous :: coefficient_slopes(:, :) => null(), link_slopes(:, :) => null()
      real(real64), pointer, contiguous :: moved(:, :) => null()
   end type job_t

contains

   subroutine take_job(reader, n_groups, job)
      type(reader_t), intent(inout) :: reader
      integer, intent(in) :: n_groups
      type(job_t), intent(out) :: job

      call take_program(reader, job%prog)
      call take_newton(reader, job%newton)
      call take_emu(reader, job%emu)
      job%n_groups = n_groups
      job%first_label = padded(job%prog%n_states)
      job%n_coefficients = size(job%prog%coefficients%outputs)
   end subroutine take_job

   pure real(real64) function fastest_rate(job)
      type(job_t), intent(in) :: job

      fastest_rate = max(0.0_real64, maxval(job%coefficients(:job%prog%n_rates)))
   end function fastest_rate

   !> Shares out `memory`. Without it, only counts the numbers needed.
   subroutine lay_out(job, used, memory)
      type(job_t), intent(inout) :: job
      integer(int64), intent(out) :: used
      real(real64), target, contiguous, optional, intent(inout) :: memory(:)
      real(real64), pointer, contiguous :: flat(:)
      integer :: n, length, slope_length, n_results

      n = job%prog%n_states
      length = job%first_label + job%emu%n_tracers*job%emu%ends(PLAIN, 1)
      slope_length = LANES*n + job%emu%n_tracers*job%emu%ends(WITH_LANES, 1)
      n_results = max(size(job%prog%reported%outputs), size(job%prog%initial_shares%outputs))
      used = 0
      call claim(flat, int(storage_size(job%clock)/64 + 1, int64))
      if (present(memory)) call c_f_pointer(c_loc(flat), job%clock)
      call vector(job%newton%w, value_count(job%newton%matrix))
      call vector(job%newton%inverse, n)
      call vector(job%newton%rate, n)
      call vector(job%newton%correction, NEWTON_WIDTH*n)
      call vector(job%emu%w, value_count(job%emu%matrix))
      call vector(job%emu%inverse, job%emu%matrix%n)
      call vector(job%emu%sizes, job%emu%matrix%n)
      call vector(job%emu%least_sizes, job%emu%matrix%n)
      call vector(job%past, length)
      call vector(job%scratch, max(length, LANES*n, LANES*n_results, LANES))
      call vector(job%scales, n)
      call vector(job%peaks, n)
      call vector(job%floors, n)
      call vector(job%coefficients, job%n_coefficients)
      call vector(job%links, job%emu%n_links + 1)
      call vector(job%state_slopes, LANES*n)
      call table(job%labels, job%emu%ends(PLAIN, 3), job%emu%n_tracers)
      call table(job%history, length, N_SLOTS)
      call vector(job%label_slopes, min(job%n_groups, 1)*job%emu%ends(WITH_LANES, 3))
      call table(job%coefficient_slopes, LANES*job%n_coefficients, job%n_groups)
      call table(job%link_slopes, LANES*(job%emu%n_links + 1), job%n_groups)
      call table(job%moved, job%emu%n_links + 1, job%n_groups)
      call claim(flat, int(slope_length, int64)*N_SLOTS*job%n_groups)
      if (present(memory)) job%slope_history(1:slope_length, 1:N_SLOTS, 1:job%n_groups) => flat
   contains
      subroutine claim(part, count)
         real(real64), pointer, contiguous, intent(out) :: part(:)
         integer(int64), intent(in) :: count

         part => null()
         if (present(memory)) part => memory(used + 1:used + count)
         used = used + (count + LANES - 1)/LANES*LANES   ! keeps the caller's alignment
      end subroutine claim

      subroutine vector(part, count)
         real(real64), pointer, contiguous, intent(out) :: part(:)
         integer, intent(in) :: count

         call claim(part, int(count, int64))
      end subroutine vector

      subroutine table(part, height, width)
         real(real64), pointer, contiguous, intent(out) :: part(:, :)
         integer, intent(in) :: height, width

         part => null()
         call claim(flat, int(height, int64)*width)
         if (present(memory)) part(1:height, 1:width) => flat
      end subroutine table
   end subroutine lay_out
end module job_mod
