!> Entry points of the stiff integrator, which solves the states and the elementary metabolite units.
module stiff_boundary_mod
   use, intrinsic :: iso_c_binding, only: c_double, c_int, c_int64_t, c_intptr_t, c_loc
   use job_mod, only: job_t, lay_out, take_job
   use packed_mod, only: reader_t
   use status_mod, only: FINISHED, PAUSED
   use stepper_mod, only: begin, current_time, integrate
   use vectors_mod, only: LANES
   implicit none(type, external)
   private
   public :: stiff_memory, stiff_advance

contains

   !> The length of the `memory` that `stiff_advance` needs.
   subroutine stiff_memory(n_words, words, n_groups, length) bind(c, name="iso_stiff_memory")
      integer(c_int), value :: n_words, n_groups
      integer(c_int), target, intent(in) :: words(n_words)
      integer(c_int64_t), intent(out) :: length
      type(reader_t) :: reader
      type(job_t) :: job

      reader%words => words
      call take_job(reader, n_groups, job)
      call lay_out(job, length)
      length = length + LANES
   end subroutine stiff_memory

   !> `states` holds the states at t = 0, then their slopes; on finishing it holds those at the end.
   !> `seeds` holds, for each group of directions, the slope of each parameter; then the size of each direction.
   !> While the status is PAUSED, call again with `resume` set and the same arrays.
   subroutine stiff_advance(n_words, words, n_numbers, numbers, n_registers, registers, n_times, times, n_seeds, &
                            seeds, n_start, states, n_memory, memory, n_values, values, n_slopes, slopes, n_groups, &
                            tolerance, frozen, budget, resume, status, time, culprit, steps) &
      bind(c, name="iso_stiff_advance")
      integer(c_int), value :: n_words, n_numbers, n_registers, n_times, n_seeds, n_start
      integer(c_int64_t), value :: n_memory, n_values, n_slopes
      integer(c_int), value :: n_groups, frozen, budget, resume
      integer(c_int), target, intent(in) :: words(n_words)
      real(c_double), target, intent(in) :: numbers(n_numbers), times(n_times), seeds(n_seeds)
      real(c_double), target, intent(inout) :: registers(n_registers), states(n_start), memory(n_memory)
      real(c_double), target, intent(inout) :: values(n_values), slopes(n_slopes)
      real(c_double), value :: tolerance
      integer(c_int), intent(out) :: status, culprit, steps
      real(c_double), intent(out) :: time
      real(c_double), pointer, contiguous :: value_table(:, :), slope_table(:, :, :, :)
      type(reader_t) :: reader
      type(job_t) :: job
      integer(c_int64_t) :: used
      integer :: n, n_columns, group, misaligned

      reader%words => words
      call take_job(reader, n_groups, job)
      misaligned = int(mod(transfer(c_loc(memory), 0_c_intptr_t)/8, int(LANES, c_intptr_t)))
      call lay_out(job, used, memory(LANES - misaligned + 1:))
      n = job%prog%n_states
      n_columns = int(n_values/n_times)
      job%emu%numbers => numbers
      job%registers => registers
      job%seeds(1:LANES*job%prog%n_parameters, 1:n_groups) => seeds
      job%seed_sizes(1:LANES, 1:n_groups) => seeds(size(job%seeds) + 1:)
      job%tolerance = tolerance
      job%frozen = frozen /= 0
      value_table(1:n_columns, 1:n_times) => values
      slope_table(1:LANES, 1:n_groups, 1:n_columns, 1:n_times) => slopes
      status = PAUSED
      steps = 0
      if (resume == 0) call begin(job, states(:n), states(n + 1:), status, culprit)
      if (status == PAUSED) call integrate(job, times, budget, value_table, slope_table, steps, status, culprit)
      time = current_time(job)
      if (status /= FINISHED) return
      states(:n) = job%history(:n, job%clock%slots(2))
      do group = 1, n_groups
         states(n + LANES*n*(group - 1) + 1:n + LANES*n*group) = job%slope_history(:LANES*n, job%clock%slots(2), group)
      end do
   end subroutine stiff_advance
end module stiff_boundary_mod
