!> The explicit Runge-Kutta pair of orders 5 and 4 of Dormand and Prince, with its interpolant of order 4.
!> A step never crosses a breakpoint of the rate program.
module runge_kutta_mod
   use, intrinsic :: iso_fortran_env, only: int64, real64
   use kinetic_ode_mod, only: kinetic_ode_t, ROUNDING
   use program_mod, only: next_breakpoint, SIDE_REGISTER
   use status_mod, only: FINISHED, OUT_OF_MEMORY, STEP_TOO_SMALL, STIFF
   implicit none(type, external)
   private
   public :: stepper_t

   integer, parameter :: dp = real64
   real(dp), parameter :: NODES(2:7) = [1/5.0_dp, 3/10.0_dp, 4/5.0_dp, 8/9.0_dp, 1.0_dp, 1.0_dp]
   real(dp), parameter :: A2 = 1/5.0_dp
   real(dp), parameter :: A3(2) = [3/40.0_dp, 9/40.0_dp]
   real(dp), parameter :: A4(3) = [44/45.0_dp, -56/15.0_dp, 32/9.0_dp]
   real(dp), parameter :: A5(4) = [19372/6561.0_dp, -25360/2187.0_dp, 64448/6561.0_dp, -212/729.0_dp]
   real(dp), parameter :: A6(5) = [9017/3168.0_dp, -355/33.0_dp, 46732/5247.0_dp, 49/176.0_dp, -5103/18656.0_dp]
   real(dp), parameter :: B(7) = [35/384.0_dp, 0.0_dp, 500/1113.0_dp, 125/192.0_dp, -2187/6784.0_dp, 11/84.0_dp, 0.0_dp]
   real(dp), parameter :: ERROR_WEIGHTS(7) = [71/57600.0_dp, 0.0_dp, -71/16695.0_dp, 71/1920.0_dp, &
                                              -17253/339200.0_dp, 22/525.0_dp, -1/40.0_dp]
   !> The interpolant is Hermite's cubic plus θ²(1 - θ)² times this sum of the slopes.
   real(dp), parameter :: QUARTIC(7) = [-12715105075.0_dp/11282082432.0_dp, 0.0_dp, 87487479700.0_dp/32700410799.0_dp, &
                                        -10690763975.0_dp/1880347072.0_dp, 701980252875.0_dp/199316789632.0_dp, &
                                        -1453857185.0_dp/822651844.0_dp, 69997945.0_dp/29380423.0_dp]
   integer, parameter :: STEPS_A_REVIEW = 100
   !> As parts of the run: the longest step where formulae read the time, and the shortest that is taken in search
   !> of a smooth pulse or of a switch that is no breakpoint.
   real(dp), parameter :: LONGEST_STEP = 0.05_dp, FINEST_PULSE = 1.0e-10_dp, FINEST_SWITCH = 1.0e-4_dp

   type :: stepper_t
      real(dp) :: time = 0, start = 0          ! the last accepted step ran from `start` to `time`
      real(dp) :: horizon = 0
      real(dp) :: segment_end = 0              ! the next breakpoint
      real(dp) :: h = 0                        ! the length to try next
      real(dp) :: last_error = 1.0e-4_dp
      real(dp) :: reviewed_at = 0
      integer(int64) :: steps = 0, evaluations = 0
      integer(int64) :: most_steps = 0         ! that a stiff problem may take
      integer :: votes = 0, stiff_votes = 0
      real(dp), allocatable :: y(:), y_start(:), trial(:), k(:, :)
   contains
      procedure, non_overridable :: prepare, step, interpolate, is_done
   end type stepper_t

contains

   !> Makes room for n unknowns; the caller then fills in `y`.
   subroutine prepare(self, ode, n, horizon, most_steps)
      class(stepper_t), intent(out) :: self
      class(kinetic_ode_t), intent(inout) :: ode
      integer, intent(in) :: n
      real(dp), intent(in) :: horizon, most_steps
      integer :: failed

      self%horizon = horizon
      self%most_steps = int(most_steps, int64)
      allocate (self%k(n, 7), stat=failed)
      if (failed == 0) allocate (self%y(n), stat=failed)
      if (failed == 0) allocate (self%y_start(n), stat=failed)
      if (failed == 0) allocate (self%trial(n), stat=failed)
      if (failed /= 0) call ode%fail(OUT_OF_MEMORY, 0)
   end subroutine prepare

   pure logical function is_done(self)
      class(stepper_t), intent(in) :: self

      is_done = self%time >= self%horizon
   end function is_done

   !> Takes one step within tolerance, or leaves a failure in `ode`.
   subroutine step(self, ode)
      class(stepper_t), intent(inout) :: self
      class(kinetic_ode_t), intent(inout) :: ode
      real(dp) :: h, error, growth
      integer :: culprit
      logical :: lands

      if (self%time >= self%segment_end) then
         call enter_segment(self, ode)
         if (ode%status /= FINISHED) return
      else
         self%k(:, 1) = self%k(:, 7)
      end if
      self%y_start(:) = self%y
      self%start = self%time
      growth = 10
      if (ode%prog%uses_time /= 0) call look_ahead(self, ode)
      do
         lands = 1.01_dp*self%h >= self%segment_end - self%start
         h = merge(self%segment_end - self%start, self%h, lands)
         call try_step(self, ode, h, error, culprit)
         if (error <= 1) exit
         growth = 1
         self%h = h*max(0.2_dp, 0.9_dp*error**(-0.2_dp))
         if (self%h <= ROUNDING*self%start + 1.0e-60_dp*self%horizon) then
            call ode%fail(STEP_TOO_SMALL, culprit)
            return
         end if
         ode%status = FINISHED   ! a bad coefficient at a trial point only shortens the step
      end do
      self%time = merge(self%segment_end, self%start + h, lands)
      ! The previous error damps the see-saw of step lengths at the edge of stability.
      error = max(error, 1.0e-10_dp)
      self%h = max(merge(self%h, 0.0_dp, lands), h*min(growth, 0.9_dp*error**(-0.17_dp)*self%last_error**0.04_dp))
      self%last_error = max(error, 1.0e-4_dp)
      self%steps = self%steps + 1
      call ode%accept_states(self%time, self%y, self%k(:, 7))
      call review_pace(self, ode, h, culprit)
   end subroutine step

   !> Shortens the next step until it cannot pass over a pulse.
   subroutine look_ahead(self, ode)
      type(stepper_t), intent(inout) :: self
      class(kinetic_ode_t), intent(inout) :: ode
      real(dp) :: h

      self%h = min(self%h, LONGEST_STEP*self%horizon)
      h = min(self%h, self%segment_end - self%time)
      do while (h > FINEST_PULSE*self%horizon)
         if (.not. ode%could_miss_a_pulse(self%time, h, self%y, h > FINEST_SWITCH*self%horizon)) exit
         h = h/2
         self%h = h
      end do
   end subroutine look_ahead

   subroutine enter_segment(self, ode)
      type(stepper_t), intent(inout) :: self
      class(kinetic_ode_t), intent(inout) :: ode

      self%segment_end = next_breakpoint(ode%prog, ode%registers, self%time, self%horizon)
      ode%registers(SIDE_REGISTER) = (self%time + self%segment_end)/2
      call ode%slope(self%time, self%y, self%k(:, 1))
      self%evaluations = self%evaluations + 1
      if (self%h <= 0) self%h = 1.0e-4_dp*self%horizon
   end subroutine enter_segment

   !> Leaves the new point in `y`, the sixth stage's point in `trial` and the error estimate in k(:, 2).
   subroutine try_step(self, ode, h, error, culprit)
      type(stepper_t), intent(inout) :: self
      class(kinetic_ode_t), intent(inout) :: ode
      real(dp), intent(in) :: h
      real(dp), intent(out) :: error
      integer, intent(out) :: culprit
      integer :: stage, n

      n = size(self%y)
      do stage = 2, 6
         call stage_point(n, stage, h, self%y_start, self%k, self%trial)
         call ode%slope(self%start + NODES(stage)*h, self%trial, self%k(:, stage))
      end do
      call stage_point(n, 7, h, self%y_start, self%k, self%y)
      call ode%slope(self%start + h, self%y, self%k(:, 7))
      self%evaluations = self%evaluations + 6
      call estimate_error(n, h*ERROR_WEIGHTS, self%k)
      call ode%error_of_states(h, self%y, self%k(:, 2), error, culprit)
      call ode%error_of_rest(h, self%y, self%k(:, 2), error, culprit)
      if (ode%status /= FINISHED .or. .not. error <= huge(h)) error = huge(h)
   end subroutine try_step

   pure subroutine stage_point(n, stage, h, y, k, point)
      integer, intent(in) :: n, stage
      real(dp), intent(in) :: h, y(n), k(n, 7)
      real(dp), intent(out) :: point(n)

      select case (stage)
      case (2)
         point = y + h*A2*k(:, 1)
      case (3)
         point = y + h*(A3(1)*k(:, 1) + A3(2)*k(:, 2))
      case (4)
         point = y + h*(A4(1)*k(:, 1) + A4(2)*k(:, 2) + A4(3)*k(:, 3))
      case (5)
         point = y + h*(A5(1)*k(:, 1) + A5(2)*k(:, 2) + A5(3)*k(:, 3) + A5(4)*k(:, 4))
      case (6)
         point = y + h*(A6(1)*k(:, 1) + A6(2)*k(:, 2) + A6(3)*k(:, 3) + A6(4)*k(:, 4) + A6(5)*k(:, 5))
      case default
         point = y + h*(B(1)*k(:, 1) + B(3)*k(:, 3) + B(4)*k(:, 4) + B(5)*k(:, 5) + B(6)*k(:, 6))
      end select
   end subroutine stage_point

   !> The second slope has no weight in any result, so the estimate takes its place.
   pure subroutine estimate_error(n, w, k)
      integer, intent(in) :: n
      real(dp), intent(in) :: w(7)
      real(dp), intent(inout) :: k(n, 7)

      k(:, 2) = w(1)*k(:, 1) + w(3)*k(:, 3) + w(4)*k(:, 4) + w(5)*k(:, 5) + w(6)*k(:, 6) + w(7)*k(:, 7)
   end subroutine estimate_error

   !> Gives up early if, at the present pace, the rest would take too many steps. The last two stages share a
   !> time, so their differences estimate the fastest rate of decay; times h, stability keeps that under 3.3.
   subroutine review_pace(self, ode, h, culprit)
      type(stepper_t), intent(inout) :: self
      class(kinetic_ode_t), intent(inout) :: ode
      real(dp), intent(in) :: h
      integer, intent(in) :: culprit
      real(dp) :: remaining

      if (20*self%steps < self%most_steps - 20*STEPS_A_REVIEW) then
         self%reviewed_at = self%time
         return
      end if
      if (h*norm2(self%k(:, 7) - self%k(:, 6)) > 1.5_dp*norm2(self%y - self%trial)) then
         self%stiff_votes = self%stiff_votes + 1
      end if
      self%votes = self%votes + 1
      if (self%votes < STEPS_A_REVIEW) return
      remaining = STEPS_A_REVIEW*(self%horizon - self%time)/(self%time - self%reviewed_at)
      if (4*self%stiff_votes > STEPS_A_REVIEW .and. remaining > self%most_steps) call ode%fail(STIFF, culprit)
      if (remaining > 1.0e4_dp*self%most_steps) call ode%fail(STEP_TOO_SMALL, culprit)
      self%votes = 0
      self%stiff_votes = 0
      self%reviewed_at = self%time
   end subroutine review_pace

   !> The leading unknowns, as many as `y` holds, at a time within the last step.
   pure subroutine interpolate(self, time, y)
      class(stepper_t), intent(in) :: self
      real(dp), intent(in) :: time
      real(dp), contiguous, intent(out) :: y(:)
      real(dp) :: w(7), theta, h
      integer :: n

      n = size(y)
      if (time >= self%time) then
         y = self%y(:n)
         return
      end if
      h = self%time - self%start
      theta = (time - self%start)/h
      w = theta**2*((3 - 2*theta)*B + (1 - theta)**2*QUARTIC)
      w(1) = w(1) + theta*(1 - theta)**2
      w(7) = w(7) - theta**2*(1 - theta)
      y = self%y_start(:n) + h*(w(1)*self%k(:n, 1) + w(3)*self%k(:n, 3) + w(4)*self%k(:n, 4) &
                                + w(5)*self%k(:n, 5) + w(6)*self%k(:n, 6) + w(7)*self%k(:n, 7))
   end subroutine interpolate
end module runge_kutta_mod
