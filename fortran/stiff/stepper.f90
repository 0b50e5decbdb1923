!> Control of step size and order for the stiff integrator, from t = 0 through jumps to the last output.
module stepper_mod
   use, intrinsic :: iso_fortran_env, only: real64
   use bdf_mod, only: MAX_GROWTH, MAX_ORDER, N_SLOTS, derivative_weights, interpolation_weights
   use job_mod, only: job_t, fastest_rate
   use output_mod, only: write_output
   use program_mod, only: SAME_TIME, SIDE_REGISTER, evaluate, load_point, next_breakpoint, run_code
   use settling_mod, only: has_settled
   use stage_mod, only: advance_labels, advance_slopes, advance_states, estimate_error, estimate_slope_error, &
                        set_initial_point, set_scales
   use status_mod, only: BAD_COEFFICIENT, BAD_INITIAL_SHARE, FINISHED, NEGATIVE_POOL, NO_STEADY_STATE, PAUSED, &
                         STEP_TOO_SMALL
   use vectors_mod, only: LANES
   implicit none(type, external)
   private
   public :: begin, integrate, current_time

   real(real64), parameter :: FOREVER = 1.0e30_real64
   !> Inverse lengths of two limiting steps: one reaches the stationary state, and the other is so short
   !> that it changes only empty pools, which take the labelling of their inflow.
   real(real64), parameter :: STATIONARY = 1.0e-60_real64, INSTANT = 1.0e30_real64
   real(real64), parameter :: SAFETY = 0.85_real64, MAX_STRICTNESS = 100
   !> Rates that vary with time are sampled at least this often in a run, so that no broad pulse is missed.
   integer, parameter :: FEWEST_STEPS = 100
   integer, parameter :: MAX_FAILURES = 60, MAX_TIMES_STUCK = 20
   integer, parameter :: INACCURATE = -1   ! a trial's outcome, beside the status codes

contains

   pure real(real64) function current_time(job)
      type(job_t), intent(in) :: job

      current_time = job%clock%origin + job%clock%times(2)
   end function current_time

   !> The time that rate laws see.
   pure real(real64) function model_time(job, time)
      type(job_t), intent(in) :: job
      real(real64), intent(in) :: time

      model_time = merge(0.0_real64, time, job%frozen)
   end function model_time

   subroutine begin(job, states, state_slopes, status, culprit)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: states(job%prog%n_states), state_slopes(LANES*job%prog%n_states, job%n_groups)
      integer, intent(out) :: status, culprit
      integer :: slot

      job%clock%slots = [(slot, slot=1, N_SLOTS)]
      job%clock%origin = 0
      job%clock%finish = 0
      job%clock%times = 0
      job%clock%order = 1
      job%clock%n_past = 1
      job%clock%unchecked_steps = 0
      job%clock%next_output = 1
      job%clock%stuck_at = -1
      job%clock%times_stuck = 0
      job%clock%quiet_steps = 0
      job%registers(SIDE_REGISTER) = 0
      call run_code(job%prog%static_code, job%registers)
      call set_initial_point(job, states, state_slopes, culprit)
      status = merge(PAUSED, BAD_INITIAL_SHARE, culprit == 0)
   end subroutine begin

   !> Takes up to `budget` steps. Only the last of the rising `times` may be infinite.
   subroutine integrate(job, times, budget, values, slopes, steps, status, culprit)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: times(:)
      integer, intent(in) :: budget
      real(real64), contiguous, intent(inout) :: values(:, :), slopes(:, :, :, :)
      integer, intent(out) :: steps, status, culprit
      real(real64) :: weights(N_SLOTS), elapsed
      logical :: at_finish
      integer :: n_points

      status = PAUSED
      culprit = 0
      associate (clock => job%clock, next => job%clock%next_output)
         do steps = 0, budget - 1
            at_finish = clock%times(2) >= clock%finish - clock%origin
            do while (times(next)*(1 - SAME_TIME) - clock%origin <= clock%times(2))
               n_points = min(clock%n_past, clock%order + 1)
               elapsed = times(next) - clock%origin
               call interpolation_weights(clock%times(2:n_points + 1), elapsed, weights)
               if (times(next) <= 0) call step_labels_alone(job, INSTANT, status, culprit)
               if (status /= PAUSED) return
               call write_output(job, times(next), weights(:n_points), values(:, next), slopes(:, :, :, next))
               if (times(next) <= 0) clock%slots(1:2) = clock%slots([2, 1])   ! that step was only for show
               next = next + 1
               if (next > size(times)) then
                  status = FINISHED
                  return
               end if
            end do
            if (at_finish) call begin_stretch(job, times)
            if (times(next) >= FOREVER .and. clock%finish >= FOREVER) then
               if (has_settled(job, culprit)) then
                  call step_labels_alone(job, STATIONARY, status, culprit)
                  if (status /= PAUSED) return
                  status = FINISHED
                  call write_output(job, job%registers(SIDE_REGISTER), [1.0_real64], values(:, next), &
                                    slopes(:, :, :, next))
                  return
               end if
               if (clock%times(2) > FOREVER/1000) status = NO_STEADY_STATE
               if (status /= PAUSED) return
            end if
            call try_step(job, times(size(times))/FEWEST_STEPS, status, culprit)
            if (status /= PAUSED) return
         end do
      end associate
   end subroutine integrate

   !> Starts afresh at a jump. The first two steps go unchecked, so that a pool of size zero can jump too.
   !> They are short enough for any process that still matters at the next output.
   subroutine begin_stretch(job, times)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: times(:)
      real(real64) :: span, step, horizon
      integer :: i

      associate (clock => job%clock, newest => job%history(:, job%clock%slots(2)))
         clock%origin = clock%finish
         horizon = min(times(size(times)), FOREVER)
         clock%finish = horizon
         if (.not. job%frozen) clock%finish = next_breakpoint(job%prog, job%registers, clock%origin, horizon)
         job%registers(SIDE_REGISTER) = merge(-tiny(span), (clock%origin + clock%finish)/2, job%frozen)
         ! Each fresh start adds its own error, so a run of many short stretches needs tighter steps.
         clock%strictness = 1
         if (horizon < FOREVER) clock%strictness = max(1.0_real64, min(horizon/(clock%finish - clock%origin)/10, &
                                                                       MAX_STRICTNESS, job%tolerance/1.0e-13_real64))
         span = min(times(clock%next_output), clock%finish) - clock%origin
         if (span >= FOREVER/2) span = 1
         step = 0.3_real64*sqrt(job%tolerance)*span
         if (job%prog%uses_time /= 0) step = step/1.0e6_real64   ! a bolus may be over long before the output
         call load_point(job%prog, model_time(job, clock%origin), newest, job%registers)
         call evaluate(job%prog%derivative, job%registers, job%newton%rate)
         call set_scales(job, newest, newest)
         do i = 1, job%prog%n_states
            if (job%peaks(i) > 0 .and. abs(job%newton%rate(i)) > 0 .and. abs(job%newton%rate(i)) < huge(step)) then
               step = min(step, 0.1_real64*sqrt(job%tolerance)*(job%scales(i) + job%peaks(i))/abs(job%newton%rate(i)))
            end if
         end do
         if (clock%all_began_empty /= 0 .and. job%prog%n_states > 0) step = step/1000
         call restart(job, max(step, 1.0e-40_real64*span))
      end associate
   end subroutine begin_stretch

   subroutine restart(job, step)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: step

      job%clock%times = 0
      job%clock%step = step
      job%clock%n_past = 1
      job%clock%order = 1
      job%clock%steps_at_order = 0
      job%clock%unchecked_steps = 2
      job%clock%failures = 0
      job%clock%stale = 1
   end subroutine restart

   subroutine try_step(job, sampling_step, status, culprit)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: sampling_step
      integer, intent(inout) :: status
      integer, intent(out) :: culprit
      real(real64) :: span, remaining, error
      integer :: outcome

      associate (clock => job%clock)
         span = clock%finish - clock%origin
         remaining = span - clock%times(2)
         if (job%prog%uses_time /= 0 .and. .not. job%frozen) clock%step = min(clock%step, sampling_step)
         if (remaining < 4*clock%step) clock%step = remaining/max(1, ceiling(remaining/clock%step - 0.01_real64))
         clock%times(1) = merge(span, clock%times(2) + clock%step, clock%step >= remaining)
         call compute_trial(job, outcome, error, culprit)
         if (outcome == FINISHED) then
            call choose_order_and_step(job, error)
            call accept(job)
         else
            call reject(job, outcome, error, status)
         end if
      end associate
   end subroutine try_step

   subroutine compute_trial(job, outcome, error, culprit)
      type(job_t), intent(inout) :: job
      integer, intent(out) :: outcome, culprit
      real(real64), intent(out) :: error
      real(real64) :: leading, weights(MAX_ORDER), time
      logical :: checked

      error = 0
      checked = job%clock%unchecked_steps == 0
      time = model_time(job, job%clock%origin + job%clock%times(1))
      associate (order => job%clock%order)
         call derivative_weights(job%clock%times(:order + 1), leading, weights)
         outcome = STEP_TOO_SMALL
         call advance_states(job, time, leading, weights(:order), culprit)
         if (culprit /= 0) then
            ! A rate that is not a number is the likelier cause, and the more useful one to name.
            call load_point(job%prog, time, job%history(:, job%clock%slots(2)), job%registers)
            call evaluate(job%prog%coefficients, job%registers, job%coefficients)
            if (all(abs(job%coefficients) <= huge(time))) return
            outcome = BAD_COEFFICIENT
            culprit = findloc(abs(job%coefficients) <= huge(time), .false., dim=1)
            return
         end if
         outcome = BAD_COEFFICIENT
         call advance_labels(job, time, leading, culprit)
         if (culprit /= 0) return
         outcome = NEGATIVE_POOL
         culprit = overdrawn_pool(job)
         if (culprit /= 0) return
         outcome = INACCURATE
         if (checked) call estimate_error(job, order, error, culprit)
         if (error > 1) return
         if (job%n_groups > 0) then
            call advance_slopes(job, leading, weights(:order), .false.)
            if (checked) error = max(error, estimate_slope_error(job, order))
         end if
         job%clock%stale = 0
         if (.not. error > 1) outcome = FINISHED
      end associate
   end subroutine compute_trial

   !> The first pool that is further below zero than the solver's own error or rounding can put it, or 0.
   pure integer function overdrawn_pool(job) result(pool)
      type(job_t), intent(in) :: job

      do pool = 1, job%prog%n_pool_states
         associate (depth => -job%history(pool, job%clock%slots(1)))
            if (depth <= max(10*job%tolerance, 1.0e-10_real64)*job%peaks(pool)) cycle
            if (depth > 1.0e-13_real64*fastest_rate(job)*(job%clock%origin + job%clock%times(1))) return
         end associate
      end do
      pool = 0
   end function overdrawn_pool

   !> Takes the order that allows the longest next step, trying the neighbours once the present one has run in.
   subroutine choose_order_and_step(job, error)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: error
      real(real64) :: best, other, other_error
      integer :: order, present, worst

      associate (clock => job%clock)
         if (clock%unchecked_steps > 0) return
         present = clock%order
         best = growth(error, present)
         clock%steps_at_order = clock%steps_at_order + 1
         if (clock%steps_at_order > present) then
            clock%steps_at_order = 0
            do order = present - 1, present + 1, 2
               if (order < 1 .or. order > MAX_ORDER .or. order >= clock%n_past) cycle
               call estimate_error(job, order, other_error, worst)
               if (job%n_groups > 0) other_error = max(other_error, estimate_slope_error(job, order))
               other = growth(other_error, order)
               if (other <= best) cycle
               best = other
               clock%order = order
            end do
         end if
         clock%step = clock%step*merge(best, min(best, 1.0_real64), clock%failures == 0)
      end associate
   end subroutine choose_order_and_step

   pure real(real64) function growth(error, order)
      real(real64), intent(in) :: error
      integer, intent(in) :: order

      growth = min(MAX_GROWTH(order), SAFETY*max(error, 1.0e-20_real64)**(-1.0_real64/(order + 1)))
   end function growth

   subroutine accept(job)
      type(job_t), intent(inout) :: job
      integer :: i, oldest

      associate (clock => job%clock)
         oldest = clock%slots(N_SLOTS)
         do i = N_SLOTS, 2, -1
            clock%slots(i) = clock%slots(i - 1)
            clock%times(i) = clock%times(i - 1)
         end do
         clock%slots(1) = oldest
         ! The point before a jump is no part of the smooth history.
         if (clock%unchecked_steps < 2) clock%n_past = min(clock%n_past + 1, N_SLOTS - 1)
         clock%unchecked_steps = max(clock%unchecked_steps - 1, 0)
         clock%failures = 0
         do i = 1, job%prog%n_states
            job%peaks(i) = max(job%peaks(i), abs(job%history(i, clock%slots(2))))
         end do
         if (clock%all_began_empty /= 0) job%peaks = maxval(job%peaks)
      end associate
   end subroutine accept

   !> Shortens the step. A fault that no short step avoids is reported; an error that none cures is a jump
   !> that depends on the states, and is crossed by starting afresh.
   subroutine reject(job, outcome, error, status)
      type(job_t), intent(inout) :: job
      integer, intent(in) :: outcome
      real(real64), intent(in) :: error
      integer, intent(inout) :: status
      real(real64) :: now, elapsed

      associate (clock => job%clock)
         now = current_time(job)
         elapsed = clock%times(2)
         clock%failures = clock%failures + 1
         clock%steps_at_order = 0
         if (clock%failures > 1) clock%order = max(1, clock%order - 1)
         clock%step = clock%step*merge(max(0.1_real64, min(0.8_real64, growth(error, clock%order))), 0.2_real64, &
                                       outcome == INACCURATE)
         if (outcome /= INACCURATE) then
            if (clock%failures > MAX_FAILURES .or. clock%step < merge(1.0e-14_real64, 1.0e-9_real64, &
                                                                      outcome == STEP_TOO_SMALL)*now) status = outcome
         else if (clock%step < 1.0e-12_real64*elapsed .or. clock%step < 1.0e-15_real64*now) then
            clock%times_stuck = merge(clock%times_stuck + 1, 0, now - clock%stuck_at < 1.0e-6_real64*now)
            clock%stuck_at = now
            if (clock%times_stuck > MAX_TIMES_STUCK) status = STEP_TOO_SMALL
            clock%origin = now
            call restart(job, 1.0e-10_real64*now)
         end if
      end associate
   end subroutine reject

   subroutine step_labels_alone(job, leading, status, culprit)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: leading
      integer, intent(inout) :: status
      integer, intent(out) :: culprit
      integer :: i

      associate (slots => job%clock%slots)
         do i = 1, size(job%past)
            job%past(i) = leading*job%history(i, slots(2))
            job%history(i, slots(1)) = job%history(i, slots(2))
         end do
         job%clock%stale = 1
         call advance_labels(job, model_time(job, current_time(job)), leading, culprit)
         if (culprit /= 0) then
            status = BAD_COEFFICIENT
            return
         end if
         if (job%n_groups > 0) call advance_slopes(job, leading, [leading], .true.)
         slots(1:2) = slots([2, 1])
      end associate
   end subroutine step_labels_alone
end module stepper_mod
