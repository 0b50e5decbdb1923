!> The work at one point in time: states, coefficients, labels, their sensitivities, and the error of it all.
module stage_mod
   use, intrinsic :: iso_fortran_env, only: real64
   use bdf_mod, only: N_SLOTS, error_weights, interpolation_weights
   use job_mod, only: job_t
   use labels_mod, only: INITIAL, INPUTS, SMALLEST_SIZE, factorise_labels, mix, mix_slopes, solve_label_slopes, &
                         solve_labels, sum_link_slopes, sum_links
   use program_mod, only: function_t, clamp_coefficients, evaluate, load_point, run_code
   use sparse_mod, only: PLAIN, WITH_LANES
   use states_mod, only: solve_state_slopes, solve_states
   use vectors_mod, only: LANES, add_partials, combine, largest_combination
   implicit none(type, external)
   private
   public :: set_initial_point, advance_states, advance_labels, advance_slopes, estimate_error, estimate_slope_error
   public :: prepare_slopes, function_slopes, set_scales

   !> No pool is resolved below this share of its peak, which is about where rounding takes over.
   real(real64), parameter :: RESOLUTION = 1.0e-13_real64
   !> A state that may be near zero by right is held to an absolute error below this share of a typical size.
   real(real64), parameter :: SCALE_FLOOR = 1.0e-3_real64
   real(real64), parameter :: NEWTON_SHARE = 0.05_real64   ! of the tolerance
   !> Sensitivities follow the steps of the values, and shorten them only when this much less accurate.
   real(real64), parameter :: SLOPE_SLACK = 20

contains

   !> Fills the newest slot of the history. `culprit` is an initial share that makes no sense, or 0.
   subroutine set_initial_point(job, states, state_slopes, culprit)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: states(job%prog%n_states), state_slopes(LANES*job%prog%n_states, job%n_groups)
      integer, intent(out) :: culprit
      integer :: n, n_shares, slot, tracer, group, at

      n = job%prog%n_states
      n_shares = size(job%prog%initial_shares%outputs)
      slot = job%clock%slots(2)
      job%history(:job%first_label, :) = 0
      job%history(:n, slot) = states
      job%emu%least_sizes = SMALLEST_SIZE
      job%peaks = abs(states)
      job%clock%all_began_empty = merge(0, 1, any(job%peaks > 0))
      if (any(job%peaks > 0)) job%peaks = merge(abs(states), minval(abs(states), abs(states) > 0), abs(states) > 0)
      job%floors = SCALE_FLOOR
      associate (pools => job%prog%n_pool_states)
         where (states(:pools) > 0) job%floors(:pools) = min(SCALE_FLOOR, RESOLUTION/job%tolerance)
      end associate
      call load_point(job%prog, 0.0_real64, states, job%registers)
      call evaluate(job%prog%initial_shares, job%registers, job%scratch)
      call clamp_coefficients(job%scratch(:n_shares), culprit)
      do tracer = 1, job%emu%n_tracers
         job%labels(:, tracer) = 0
         at = job%first_label + (tracer - 1)*job%emu%ends(PLAIN, 1)
         call mix(job%emu, INITIAL, tracer, job%scratch, job%history(at + 1:, slot))
      end do
      if (job%n_groups > 0) call prepare_slopes(job%prog%initial_shares, job%registers)
      do group = 1, job%n_groups
         job%slope_history(:LANES*n, slot, group) = state_slopes(:, group)
         call function_slopes(job, job%prog%initial_shares, group, state_slopes(:, group), job%scratch)
         do tracer = 1, job%emu%n_tracers
            at = LANES*n + (tracer - 1)*job%emu%ends(WITH_LANES, 1)
            call mix_slopes(job%emu, INITIAL, tracer, n_shares, job%scratch, job%slope_history(at + 1:, slot, group))
         end do
      end do
   end subroutine set_initial_point

   pure subroutine prepare_slopes(f, registers)
      type(function_t), intent(in) :: f
      real(real64), contiguous, intent(inout) :: registers(:)

      call run_code(f%by_state%code, registers)
      call run_code(f%by_parameter%code, registers)
   end subroutine prepare_slopes

   pure subroutine function_slopes(job, f, group, state_slopes, slopes)
      type(job_t), intent(in) :: job
      type(function_t), intent(in) :: f
      integer, intent(in) :: group
      real(real64), intent(in) :: state_slopes(LANES*job%prog%n_states)
      real(real64), intent(out) :: slopes(LANES*size(f%outputs))

      slopes = 0
      if (size(f%by_state%input) > 0) then
         call add_partials(f%by_state, job%registers, job%prog%n_states, state_slopes, size(f%outputs), slopes)
      end if
      call add_partials(f%by_parameter, job%registers, job%prog%n_parameters, job%seeds(:, group), size(f%outputs), &
                        slopes)
   end subroutine function_slopes

   !> What each state's error is measured against, given its values at two points.
   subroutine set_scales(job, a, b)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: a(job%prog%n_states), b(job%prog%n_states)
      integer :: i

      do i = 1, job%prog%n_states
         job%scales(i) = max(abs(a(i)), abs(b(i))) + job%floors(i)*job%peaks(i) + 1.0e-200_real64
      end do
   end subroutine set_scales

   !> Solves for the states of the trial point. `culprit` is 0, or a state that would not converge.
   subroutine advance_states(job, time, leading, weights, culprit)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: time, leading, weights(:)
      integer, intent(out) :: culprit
      real(real64) :: prediction(N_SLOTS)
      integer :: n_points

      culprit = 0
      associate (slots => job%clock%slots, times => job%clock%times, n => job%prog%n_states)
         call combine(size(job%past), 0, job%history, size(weights), slots(2:), weights, job%past)
         if (n == 0) return
         n_points = min(job%clock%n_past, size(weights) + 1)
         call interpolation_weights(times(2:n_points + 1), times(1), prediction)
         call combine(job%first_label, 0, job%history, n_points, slots(2:), prediction, job%scratch)
         call copy(n, job%scratch, job%history(:, slots(1)))
         call set_scales(job, job%history(:, slots(1)), job%history(:, slots(2)))
         job%scales = NEWTON_SHARE*job%tolerance*job%scales
         call solve_states(job%newton, job%prog, job%registers, time, leading, job%past, job%scales, &
                           job%n_groups > 0, job%history(:, slots(1)), culprit)
         call set_scales(job, job%history(:, slots(1)), job%history(:, slots(2)))
      end associate
   end subroutine advance_states

   pure subroutine copy(n, from, to)
      integer, intent(in) :: n
      real(real64), intent(in) :: from(n)
      real(real64), intent(out) :: to(n)

      to = from
   end subroutine copy

   pure logical function coefficients_move(job)
      type(job_t), intent(in) :: job

      coefficients_move = job%prog%n_states > 0 .or. job%prog%uses_time /= 0 .or. job%clock%stale /= 0
   end function coefficients_move

   !> The point whose states give the coefficients. The first step after a jump takes the old one: that conserves
   !> the label exactly, so a pool that starts empty holds nothing but its inflow.
   pure integer function coefficient_slot(job)
      type(job_t), intent(in) :: job

      coefficient_slot = job%clock%slots(merge(2, 1, job%clock%unchecked_steps == 2))
   end function coefficient_slot

   !> Solves for the labels of the trial point. `culprit` is 0, or a coefficient that makes no sense.
   subroutine advance_labels(job, time, leading, culprit)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: time, leading
      integer, intent(out) :: culprit
      integer :: tracer, at, length, slot

      culprit = 0
      slot = job%clock%slots(1)
      length = job%emu%ends(PLAIN, 1)
      if (coefficients_move(job)) then
         call load_point(job%prog, time, job%history(:, coefficient_slot(job)), job%registers)
         call evaluate(job%prog%coefficients, job%registers, job%coefficients)
         call clamp_coefficients(job%coefficients(:job%prog%n_rates), culprit)
         if (culprit /= 0) return
         call clamp_coefficients(job%coefficients(job%prog%n_rates + 1:), culprit)
         if (culprit /= 0) then
            culprit = culprit + job%prog%n_rates
            return
         end if
         call sum_links(job%emu, job%coefficients, job%links)
         do tracer = 1, job%emu%n_tracers
            call mix(job%emu, INPUTS, tracer, job%coefficients, job%labels(:, tracer))
         end do
      end if
      if (length == 0) return
      call factorise_labels(job%emu, job%coefficients, job%links, leading, 100*RESOLUTION)
      do tracer = 1, job%emu%n_tracers
         at = job%first_label + (tracer - 1)*length
         call solve_labels(job%emu, job%past(at + 1:), job%labels(:, tracer))
         call copy(length, job%labels(:, tracer), job%history(at + 1:, slot))
      end do
   end subroutine advance_labels

   !> Differentiates the step just taken. With `states_rest` it was a limiting step, in which only labels move.
   subroutine advance_slopes(job, leading, weights, states_rest)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: leading, weights(:)
      logical, intent(in) :: states_rest
      integer :: group, tracer, at, length, n, i
      logical :: refresh

      n = LANES*job%prog%n_states
      length = job%emu%ends(WITH_LANES, 1)
      refresh = coefficients_move(job) .and. length > 0
      if (.not. states_rest) call run_code(job%prog%derivative%by_parameter%code, job%registers)
      if (refresh) call prepare_slopes(job%prog%coefficients, job%registers)
      associate (slots => job%clock%slots, emu => job%emu)
         do i = job%first_label + 1, size(job%past)
            job%past(i) = merge(0.0_real64, leading*job%history(i, slots(1)) - job%past(i), states_rest)
         end do
         do group = 1, job%n_groups
            if (states_rest) then
               call copy(n, job%slope_history(:, slots(2), group), job%state_slopes)
            else
               call combine(n, 0, job%slope_history(:, :, group), size(weights), slots(2:), weights, job%state_slopes)
               call solve_state_slopes(job%newton, job%prog, job%registers, job%seeds(:, group), job%state_slopes)
            end if
            call copy(n, job%state_slopes, job%slope_history(:, slots(1), group))
            if (length == 0) cycle
            if (refresh) then
               call function_slopes(job, job%prog%coefficients, group, &
                                    job%slope_history(:, coefficient_slot(job), group), &
                                    job%coefficient_slopes(:, group))
               call sum_link_slopes(emu, job%n_coefficients, job%coefficient_slopes(:, group), &
                                    job%link_slopes(:, group), job%moved(:, group))
            end if
            do tracer = 1, emu%n_tracers
               at = n + (tracer - 1)*length
               call combine(length, at, job%slope_history(:, :, group), size(weights), slots(2:), weights, &
                            job%label_slopes)
               call mix_slopes(emu, INPUTS, tracer, job%n_coefficients, job%coefficient_slopes(:, group), &
                               job%label_slopes)
               call solve_label_slopes(emu, job%labels(:, tracer), &
                                       job%past(job%first_label + (tracer - 1)*emu%ends(PLAIN, 1) + 1:), &
                                       job%n_coefficients, job%coefficient_slopes(:, group), &
                                       job%link_slopes(:, group), job%moved(:, group), job%scratch, job%label_slopes)
               call copy(length, job%label_slopes, job%slope_history(at + 1:, slots(1), group))
            end do
         end do
      end associate
   end subroutine advance_slopes

   !> The trial point's local error at this order, in units of the tolerance. `worst` is the state most at fault.
   subroutine estimate_error(job, order, error, worst)
      type(job_t), intent(inout) :: job
      integer, intent(in) :: order
      real(real64), intent(out) :: error
      integer, intent(out) :: worst
      real(real64) :: weights(N_SLOTS), state_error
      integer :: i

      call error_weights(job%clock%times(:order + 2), weights)
      call largest_combination(size(job%past) - job%first_label, job%first_label, job%history, order + 2, &
                               job%clock%slots, weights, job%scratch, error)
      call combine(job%first_label, 0, job%history, order + 2, job%clock%slots, weights, job%scratch)
      worst = 0
      do i = 1, job%prog%n_states
         state_error = abs(job%scratch(i))/job%scales(i)
         if (state_error > error) worst = i
         error = max(error, state_error)
      end do
      error = error*job%clock%strictness/job%tolerance
   end subroutine estimate_error

   !> The same for the sensitivities of the states and the probed outcomes. It matters where the values
   !> rest but would move if a parameter did.
   real(real64) function estimate_slope_error(job, order) result(error)
      type(job_t), intent(in) :: job
      integer, intent(in) :: order
      real(real64) :: weights(N_SLOTS), top(LANES)
      integer :: group, tracer, i, at

      call error_weights(job%clock%times(:order + 2), weights)
      top = 0
      do group = 1, job%n_groups
         do i = 1, job%prog%n_states
            call check(job%slope_history(:, :, group), LANES*(i - 1), job%scales(i), job%seed_sizes(:, group))
         end do
         do tracer = 1, job%emu%n_tracers
            at = LANES*job%prog%n_states + (tracer - 1)*job%emu%ends(WITH_LANES, 1)
            do i = 1, size(job%emu%probed, 2)
               call check(job%slope_history(:, :, group), at + job%emu%probed(WITH_LANES, i), 1.0_real64, &
                          job%seed_sizes(:, group))
            end do
         end do
      end do
      error = maxval(top)/(SLOPE_SLACK*job%tolerance)
   contains
      subroutine check(history, offset, scale, seed_sizes)
         real(real64), contiguous, intent(in) :: history(:, :)
         integer, intent(in) :: offset
         real(real64), intent(in) :: scale, seed_sizes(LANES)
         real(real64) :: gap(LANES)
         integer :: j, lane

         gap = 0
         do j = 1, order + 2
            gap = gap + weights(j)*history(offset + 1:offset + LANES, job%clock%slots(j))
         end do
         !GCC$ unroll 1
         do lane = 1, LANES
            top(lane) = max(top(lane), abs(gap(lane)) &
                            /(scale*seed_sizes(lane) + abs(history(offset + lane, job%clock%slots(1)))))
         end do
      end subroutine check
   end function estimate_slope_error
end module stage_mod
