!> Fixed intervals (equation 14 of Thommen et al.): a channel fires for the k-th time when Ω × the integral of
!> its rate reaches k - 1/2. The integrals come from the rate equations. They are straight lines within a short
!> window, whose events a counting sort then puts in order, at a cost an event that is the same for any network.
module fixed_clock_mod
   use, intrinsic :: iso_fortran_env, only: int32, int64, real64
   use clock_mod, only: clock_t, CHUNK_EVENTS
   use flux_integrals_mod, only: flux_integrals_t
   use packed_mod, only: reader_t
   use program_mod, only: load_point
   use runge_kutta_mod, only: stepper_t
   use status_mod, only: FINISHED, OUT_OF_MEMORY
   implicit none(type, external)
   private
   public :: fixed_clock_t

   integer, parameter :: WINDOW_EVENTS = 2048
   real(real64), parameter :: MOST_BEND = 0.05_real64   ! events by which an integral may leave its straight line
   real(real64), parameter :: WINDOWS_IF_VARYING = 31   ! in a step, where volumes or shares vary
   integer, parameter :: WINDOWS_A_CHUNK = 256

   type, extends(clock_t) :: fixed_clock_t
      type(flux_integrals_t) :: ode
      type(stepper_t) :: stepper
      real(real64) :: window = 0                   ! their length in this step
      real(real64) :: opened = 0                   ! when the latest window began
      logical :: backwards = .false.               ! ties go by channel, in alternate directions
      real(real64), allocatable :: y(:)
      real(real64), allocatable :: level(:)        ! Ω × integral, for each channel
      !> Channels of a pool too small to hold molecules get a random phase in each window. With fixed phases, rates
      !> in a simple ratio would always hand one source's molecules to the same sink.
      logical, allocatable :: jittered(:)
      real(real64), allocatable :: accounted(:)    ! each pool's molecules, leaving out the channels' net gain
      ! The latest window. A channel's events lie at offset, offset + spacing, ..., as fractions of the window.
      integer(int64), allocatable :: due(:)
      real(real64), allocatable :: offset(:), spacing(:)
      integer(int32), allocatable :: keys(:), places(:)
   contains
      procedure :: run_until
      procedure, non_overridable :: begin
   end type fixed_clock_t

contains

   !> `reserve` is the number of molecules that each pool holds beyond its size.
   subroutine begin(self, reader, fractions, registers, reserve)
      class(fixed_clock_t), intent(inout) :: self
      type(reader_t), intent(inout) :: reader
      real(real64), intent(in) :: fractions(:), registers(:)
      integer(int64), intent(in) :: reserve(:)
      integer :: c, n

      call self%ode%begin(self%stepper, reader, registers, self%omega, self%horizon)
      call self%load_channels(self%ode, reader, fractions)
      call self%adopt_failure(self%ode)
      if (self%status /= FINISHED) return
      self%accounted = self%omega*self%ode%coefficients(self%ode%n_steps + 1:self%ode%n_steps + self%n_pools)
      self%initial_count = nint(self%accounted, int64) + reserve
      self%y = self%stepper%y
      self%jittered = [(any(reserve(self%changes(1, self%first_change(c):self%first_change(c + 1) - 1)) > 0), &
                        c=1, self%n_labelled)]
      n = self%n_labelled + 2*size(self%resized)
      allocate (self%level(self%n_labelled), self%offset(n), self%spacing(n), source=0.0_real64)
      allocate (self%due(n), self%keys(0), self%places(0))
   end subroutine begin

   subroutine run_until(self, sample_time)
      class(fixed_clock_t), intent(inout) :: self
      real(real64), intent(in) :: sample_time
      integer :: windows

      self%n_events = 0
      do windows = 1, WINDOWS_A_CHUNK
         if (self%time >= sample_time) exit
         if (self%time >= self%stepper%time) call take_step(self)
         if (self%status /= FINISHED) return
         call add_window(self, min(sample_time, window_end(self)))
         if (self%status /= FINISHED) return
         if (self%n_events >= CHUNK_EVENTS .or. self%time >= self%stepper%segment_end) exit
         if (self%shares_vary /= 0) exit
      end do
      self%effort = windows*size(self%y)
      if (self%n_events > 0) then
         call move_to(self, (self%opened + self%time)/2)
         call self%ode%evaluate_coefficients()
         self%shares(:) = self%ode%coefficients
         call self%adopt_failure(self%ode)
      end if
      if (self%time >= sample_time) then
         call move_to(self, self%time)
         call self%report(self%ode)
      end if
   end subroutine run_until

   pure real(real64) function window_end(self)
      type(fixed_clock_t), intent(in) :: self

      window_end = max(self%time + self%window, nearest(self%time, 1.0_real64))
      if (window_end + self%window/100 >= self%stepper%time) window_end = self%stepper%time
   end function window_end

   subroutine move_to(self, time)
      type(fixed_clock_t), intent(inout) :: self
      real(real64), intent(in) :: time

      call self%stepper%interpolate(time, self%y)
      call load_point(self%ode%prog, time, self%y, self%ode%registers)
   end subroutine move_to

   !> Advances the rate equations, and cuts their step into windows.
   subroutine take_step(self)
      type(fixed_clock_t), intent(inout) :: self
      real(real64) :: h, events, bend, windows, mean_rate
      logical :: after_jump
      integer :: c, i

      after_jump = self%time >= self%stepper%segment_end
      call self%stepper%step(self%ode)
      call self%adopt_failure(self%ode)
      if (self%status /= FINISHED) return
      h = self%stepper%time - self%stepper%start
      events = 0
      bend = 0
      do c = 1, self%n_labelled
         i = self%ode%prog%n_states + self%step(c)
         mean_rate = (self%stepper%y(i) - self%stepper%y_start(i))/h
         events = events + self%scale(c)*h*mean_rate
         bend = max(bend, self%scale(c)*h*max(abs(self%stepper%k(i, 1) - mean_rate), &
                                              abs(self%stepper%k(i, 7) - mean_rate))/4)
      end do
      windows = max(events/max(WINDOW_EVENTS, 8*self%n_labelled), sqrt(bend/MOST_BEND))
      if (self%shares_vary /= 0 .or. size(self%resized) > 0) windows = max(windows, WINDOWS_IF_VARYING)
      self%window = h/(1 + aint(windows))
      if (after_jump .and. size(self%resized) > 0) call add_window(self, self%time)
   end subroutine take_step

   subroutine add_window(self, ending)
      type(fixed_clock_t), intent(inout) :: self
      real(real64), intent(in) :: ending
      real(real64) :: level, fired
      integer :: c

      call move_to(self, ending)
      self%opened = self%time
      self%time = ending
      do c = 1, self%n_labelled
         level = max(self%level(c), self%scale(c)*self%y(self%ode%prog%n_states + self%step(c)))
         fired = aint(self%level(c) + 0.5_real64)
         self%due(c) = int(level + 0.5_real64 - fired, int64)
         if (self%due(c) > 0 .and. self%jittered(c)) then
            self%spacing(c) = 1.0_real64/self%due(c)
            self%offset(c) = self%random%uniform()*self%spacing(c)
         else if (self%due(c) > 0) then
            self%spacing(c) = 1/(level - self%level(c))
            self%offset(c) = (fired + 0.5_real64 - self%level(c))*self%spacing(c)
         end if
         self%level(c) = level
      end do
      self%total_events = self%total_events + sum(self%due(:self%n_labelled))
      if (size(self%resized) > 0) call resize_pools(self)
      call append_in_order(self)
   end subroutine add_window

   !> A pool's size is concentration × volume, so a change of volume adds or removes molecules.
   subroutine resize_pools(self)
      type(fixed_clock_t), intent(inout) :: self
      real(real64) :: gained(self%n_pools)
      integer(int64) :: missing
      integer :: c, i, pool

      call self%ode%evaluate_coefficients()
      call self%adopt_failure(self%ode)
      self%due(self%n_labelled + 1:) = 0
      if (self%status /= FINISHED) return
      gained = 0
      do c = 1, self%n_labelled
         do i = self%first_change(c), self%first_change(c + 1) - 1
            gained(self%changes(1, i)) = gained(self%changes(1, i)) + self%changes(2, i)*self%level(c)
         end do
      end do
      do i = 1, size(self%resized)
         pool = self%resized(i)
         missing = nint(self%omega*self%ode%coefficients(self%ode%n_steps + pool) - self%accounted(pool) &
                        - gained(pool), int64)
         self%accounted(pool) = self%accounted(pool) + missing
         c = self%n_labelled + 2*i - merge(1, 0, missing > 0)
         self%due(c) = abs(missing)
         self%spacing(c) = 1.0_real64/max(1_int64, self%due(c))
         self%offset(c) = self%spacing(c)/2
      end do
   end subroutine resize_pools

   subroutine append_in_order(self)
      type(fixed_clock_t), intent(inout) :: self
      integer :: n, failed

      call self%make_room(sum(self%due))
      if (self%status /= FINISHED) return
      n = int(sum(self%due))
      if (n == 0) return
      if (n > size(self%keys)) then
         deallocate (self%keys, self%places)
         allocate (self%keys(n + WINDOW_EVENTS), stat=failed)
         if (failed == 0) allocate (self%places(n + WINDOW_EVENTS + 2), stat=failed)
         if (failed /= 0) then
            self%status = OUT_OF_MEMORY
            return
         end if
      end if
      self%backwards = .not. self%backwards
      call counting_sort(size(self%due), self%due, self%offset, self%spacing, self%backwards, n, self%keys, &
                         self%places, self%events(self%n_events + 1:))
      self%n_events = self%n_events + n
   end subroutine append_in_order

   !> Sorts into as many buckets as there are events.
   pure subroutine counting_sort(n_channels, due, offset, spacing, backwards, n, keys, places, events)
      integer, intent(in) :: n_channels, n
      integer(int64), intent(in) :: due(n_channels)
      real(real64), intent(in) :: offset(n_channels), spacing(n_channels)
      logical, intent(in) :: backwards
      integer(int32), intent(out) :: keys(n), places(0:n + 1), events(n)
      integer :: turn, c, i, done, place, in_bucket
      real(real64) :: first, gap

      done = 0
      do turn = 1, n_channels
         c = merge(n_channels + 1 - turn, turn, backwards)
         first = n*offset(c)
         gap = n*spacing(c)
         do i = 0, int(due(c)) - 1
            keys(done + 1 + i) = min(n, int(first + i*gap))
         end do
         done = done + int(due(c))
      end do
      places = 0
      do i = 1, n
         places(keys(i)) = places(keys(i)) + 1
      end do
      place = 1
      do i = 0, n
         in_bucket = places(i)
         places(i) = place
         place = place + in_bucket
      end do
      done = 0
      do turn = 1, n_channels
         c = merge(n_channels + 1 - turn, turn, backwards)
         do i = done + 1, done + int(due(c))
            events(places(keys(i))) = c
            places(keys(i)) = places(keys(i)) + 1
         end do
         done = done + int(due(c))
      end do
   end subroutine counting_sort
end module fixed_clock_mod
