!> Exponential intervals: a trajectory of the master equation (equation 5 of Thommen et al.), in which rates read
!> the fluctuating counts. Candidates arrive at the rate of the upper bounds and are thinned to the true rates,
!> which is exact however those vary with time. Variables follow their equations between the events.
module exponential_clock_mod
   use, intrinsic :: iso_fortran_env, only: int32, int64, real64
   use clock_mod, only: clock_t, CHUNK_EVENTS
   use packed_mod, only: reader_t, take, take_columns
   use program_mod, only: evaluate, next_breakpoint, run_code, SIDE_REGISTER, TIME_REGISTER
   use propensities_mod, only: propensities_t
   use status_mod, only: FINISHED, STEP_TOO_SMALL
   implicit none(type, external)
   private
   public :: exponential_clock_t

   integer, parameter :: dp = real64
   real(dp), parameter :: BOX = 0.1_dp                ! half the width of a state's box, relative to its value
   real(dp), parameter :: VARIABLE_RTOL = 1.0e-5_dp
   real(dp), parameter :: LONGEST_PIECE = 1.0e-3_dp   ! of the run, where anything but the counts varies
   real(dp), parameter :: MOST_DRIFT = 0.005_dp       ! of a share or a volume, while it is taken as constant

   type, extends(clock_t) :: exponential_clock_t
      type(propensities_t) :: rates
      integer(int32), pointer, contiguous :: variable_code(:, :) => null()
      integer(int32), pointer, contiguous :: volumes(:) => null()    ! registers
      integer(int32), pointer, contiguous :: swelling(:) => null()   ! all pools whose volume varies
      integer(int64), allocatable :: count(:)
      real(dp), allocatable :: unit(:)               ! the concentration of one molecule
      real(dp), allocatable :: variable_peak(:)
      real(dp) :: hazard = 0                         ! still to pass before the next candidate
      real(dp) :: segment_end = 0                    ! the next breakpoint
      real(dp) :: bounds_end = 0, bounds_span = 0    ! the box of the time
      real(dp) :: piece_end = 0, piece_span = 0      ! shares and volumes are constant within a piece
      real(dp) :: variable_step = 0
   contains
      procedure :: run_until
      procedure, non_overridable :: begin
   end type exponential_clock_t

contains

   !> `peaks` is the largest magnitude of each state in the rate equations.
   subroutine begin(self, reader, fractions, registers, peaks)
      class(exponential_clock_t), intent(inout) :: self
      type(reader_t), intent(inout) :: reader
      real(dp), intent(in) :: fractions(:), registers(:), peaks(:)
      integer :: i

      call self%rates%load_kinetics(reader, registers)
      call self%load_channels(self%rates, reader, fractions)
      call self%rates%load_rates(reader, self%step, self%scale)
      call take_columns(reader, 5, self%variable_code)
      call take(reader, self%volumes)
      call take(reader, self%swelling)
      call self%adopt_failure(self%rates)
      if (self%status /= FINISHED) return
      self%variable_peak = peaks(self%rates%prog%n_pool_states + 1:self%rates%prog%n_states)
      self%unit = 1/(self%omega*self%rates%registers(self%volumes))
      allocate (self%count(self%n_pools))
      do i = 1, self%n_pools   ! rounded at random, so that the mean is right
         self%count(i) = int(self%omega*self%rates%coefficients(self%rates%n_steps + i) + self%random%uniform(), int64)
         if (i <= self%rates%prog%n_pool_states) call set_concentration(self, i, self%count(i)*self%unit(i))
      end do
      self%initial_count = self%count
      self%bounds_span = self%horizon
      self%variable_step = LONGEST_PIECE*self%horizon
      self%hazard = -log(1 - self%random%uniform())
      do i = 1, self%n_channels
         if (self%rates%first_code(self%step(i)) == self%rates%first_code(self%step(i) + 1)) call self%rates%bound(i)
      end do
      do i = 1, self%rates%prog%n_states
         call self%rates%set_box(i, half_width(self, i))
      end do
      self%rates%culprit = 0
   end subroutine begin

   subroutine run_until(self, sample_time)
      class(exponential_clock_t), intent(inout) :: self
      real(dp), intent(in) :: sample_time
      real(dp) :: ending, total
      logical :: arrives
      integer :: turn, channel

      self%n_events = 0
      if (self%time >= self%piece_end .and. self%time < sample_time) call begin_piece(self)
      do turn = 1, CHUNK_EVENTS
         if (self%time >= min(sample_time, self%piece_end)) exit
         if (self%time >= self%bounds_end .or. self%rates%needs_shorter_time) call renew_time_bounds(self)
         if (self%rates%status /= FINISHED .or. self%status /= FINISHED) exit
         ending = min(sample_time, self%piece_end, self%bounds_end)
         total = self%rates%tree(1)
         arrives = self%hazard < total*(ending - self%time)
         if (arrives) ending = min(ending, self%time + self%hazard/total)
         if (size(self%variable_peak) > 0) call move_variables(self, ending, arrives)
         self%hazard = max(0.0_dp, self%hazard - total*(ending - self%time))
         self%time = ending
         self%rates%registers(TIME_REGISTER) = ending
         if (arrives) then
            self%hazard = -log(1 - self%random%uniform())
            channel = self%rates%candidate(self%random%uniform())
            if (channel > 0) call fire(self, channel)
         end if
         if (size(self%variable_peak) > 0) call follow_variables(self)
      end do
      self%effort = 4*turn
      if (self%time >= sample_time) call self%report(self%rates)
      call self%adopt_failure(self%rates)
   end subroutine run_until

   !> A channel waits if a pool lacks the molecules that it would use up.
   subroutine fire(self, channel)
      type(exponential_clock_t), intent(inout) :: self
      integer, intent(in) :: channel
      integer :: i, pool
      real(dp) :: concentration

      do i = self%first_change(channel), self%first_change(channel + 1) - 1
         if (self%count(self%changes(1, i)) < self%changes(3, i)) return
      end do
      self%total_events = self%total_events + 1
      self%events(self%n_events + 1) = channel
      self%n_events = self%n_events + merge(1, 0, channel <= self%n_labelled)
      do i = self%first_change(channel), self%first_change(channel + 1) - 1
         pool = self%changes(1, i)
         self%count(pool) = self%count(pool) + self%changes(2, i)
         if (self%rates%prog%n_pool_states == 0) cycle
         concentration = self%rates%registers(SIDE_REGISTER + pool) + self%changes(2, i)*self%unit(pool)
         self%rates%registers(SIDE_REGISTER + pool) = merge(max(0.0_dp, concentration), 0.0_dp, self%count(pool) > 0)
      end do
      if (self%rates%prog%n_pool_states == 0) return
      do i = self%first_change(channel), self%first_change(channel + 1) - 1
         pool = self%changes(1, i)
         concentration = self%rates%registers(SIDE_REGISTER + pool)
         if (concentration < self%rates%box(1, SIDE_REGISTER + pool) &
             .or. concentration > self%rates%box(2, SIDE_REGISTER + pool)) then
            call self%rates%set_box(pool, BOX*concentration)
         end if
      end do
   end subroutine fire

   subroutine set_concentration(self, pool, concentration)
      type(exponential_clock_t), intent(inout) :: self
      integer, intent(in) :: pool
      real(dp), intent(in) :: concentration

      self%rates%registers(SIDE_REGISTER + pool) = concentration
      self%rates%box(:, SIDE_REGISTER + pool) = concentration
   end subroutine set_concentration

   pure real(dp) function half_width(self, state)
      type(exponential_clock_t), intent(in) :: self
      integer, intent(in) :: state
      integer :: variable

      variable = state - self%rates%prog%n_pool_states
      half_width = BOX*abs(self%rates%registers(SIDE_REGISTER + state))
      if (variable > 0) half_width = half_width + BOX*0.01_dp*self%variable_peak(variable)
   end function half_width

   subroutine renew_time_bounds(self)
      type(exponential_clock_t), intent(inout) :: self

      self%bounds_end = min(self%segment_end, self%time + max(2*self%bounds_span, 4*spacing(self%time)))
      call self%rates%bound_over_time(self%time, self%bounds_end)
      self%bounds_span = self%bounds_end - self%time
   end subroutine renew_time_bounds

   !> Reads the shares and the volumes at the middle of the next piece, whose length follows their drift.
   subroutine begin_piece(self)
      type(exponential_clock_t), intent(inout) :: self
      real(dp) :: drift
      integer :: first_share

      if (self%time >= self%segment_end) then
         self%segment_end = next_breakpoint(self%rates%prog, self%rates%registers, self%time, self%horizon)
         self%rates%registers(SIDE_REGISTER) = (self%time + self%segment_end)/2
         self%piece_span = LONGEST_PIECE**2*self%horizon
         self%bounds_end = self%time
      end if
      self%piece_end = self%segment_end
      if (self%shares_vary /= 0 .or. size(self%swelling) > 0) then
         self%piece_end = min(self%piece_end, self%time + self%piece_span)
      end if
      self%rates%registers(TIME_REGISTER) = (self%time + self%piece_end)/2
      call evaluate(self%rates%prog%coefficients, self%rates%registers, self%rates%coefficients)
      self%rates%registers(TIME_REGISTER) = self%time
      call self%rates%check_sizes_and_shares()
      if (self%rates%status /= FINISHED) return
      first_share = self%rates%n_steps + self%n_pools + 1
      associate (volumes => self%rates%registers(self%volumes(self%swelling)))
         drift = max(0.0_dp, maxval(abs(self%rates%coefficients(first_share:) - self%shares(first_share:))), &
                     maxval(abs(self%omega*self%unit(self%swelling)*volumes - 1)))
      end associate
      self%shares(:) = self%rates%coefficients
      self%piece_span = self%piece_span*merge(0.5_dp, 1.5_dp, drift > MOST_DRIFT)
      self%piece_span = max(LONGEST_PIECE**3*self%horizon, min(LONGEST_PIECE*self%horizon, self%piece_span))
      if (size(self%swelling) > 0) call resize_pools(self)
   end subroutine begin_piece

   !> A change of volume leaves concentrations as they are, so it adds or removes molecules.
   subroutine resize_pools(self)
      type(exponential_clock_t), intent(inout) :: self
      integer(int64) :: missing
      integer :: i, pool

      do i = 1, size(self%swelling)
         pool = self%swelling(i)
         self%unit(pool) = 1/(self%omega*self%rates%registers(self%volumes(pool)))
         missing = nint(self%omega*self%rates%coefficients(self%rates%n_steps + pool), int64) - self%count(pool)
         self%count(pool) = self%count(pool) + missing
         if (i > size(self%resized)) cycle   ! it has no atoms
         call self%make_room(abs(missing) + CHUNK_EVENTS)
         if (self%status /= FINISHED) return
         self%events(self%n_events + 1:self%n_events + abs(missing)) = self%n_labelled + 2*i - merge(1, 0, missing > 0)
         self%n_events = self%n_events + int(abs(missing))
      end do
   end subroutine resize_pools

   !> One step of Heun's method. If accuracy or the boxes make it end before `ending`, no candidate arrives.
   subroutine move_variables(self, ending, arrives)
      type(exponential_clock_t), intent(inout) :: self
      real(dp), intent(inout) :: ending
      logical, intent(inout) :: arrives
      real(dp), dimension(size(self%variable_peak)) :: start, first, second, scale
      real(dp) :: h
      integer :: low, high

      low = self%rates%prog%n_pool_states + 1
      high = self%rates%prog%n_states
      associate (values => self%rates%registers(SIDE_REGISTER + low:SIDE_REGISTER + high), &
                 slopes => self%rates%prog%derivative%outputs(low:high))
         start = values
         scale = abs(start) + 0.01_dp*self%variable_peak
         call run_code(self%variable_code, self%rates%registers)
         first = self%rates%registers(slopes)
         do
            h = min(self%variable_step, ending - self%time)
            values = start + h*first
            self%rates%registers(TIME_REGISTER) = self%time + h
            call run_code(self%variable_code, self%rates%registers)
            second = self%rates%registers(slopes)
            if (all(h*abs(second - first) <= 2*VARIABLE_RTOL*scale .and. h*abs(first) <= BOX/4*scale)) exit
            self%variable_step = h/2
            if (h <= 4*spacing(self%time)) then
               call self%rates%fail(STEP_TOO_SMALL, low - 1 + max(1, maxloc(abs(second - first)/scale, 1)))
               exit
            end if
         end do
         values = start + h*(first + second)/2
      end associate
      if (h < ending - self%time) then
         ending = self%time + h
         arrives = .false.
         self%variable_step = min(1.2_dp*h, LONGEST_PIECE*self%horizon)
      end if
   end subroutine move_variables

   !> Renews a variable's box while there is still room in it for the next step.
   subroutine follow_variables(self)
      type(exponential_clock_t), intent(inout) :: self
      integer :: state

      do state = self%rates%prog%n_pool_states + 1, self%rates%prog%n_states
         associate (x => self%rates%registers(SIDE_REGISTER + state), edges => self%rates%box(:, SIDE_REGISTER + state))
            if (min(x - edges(1), edges(2) - x) < half_width(self, state)/3) then
               call self%rates%set_box(state, half_width(self, state))
            end if
         end associate
      end do
   end subroutine follow_variables
end module exponential_clock_mod
