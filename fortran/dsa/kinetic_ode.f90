!> What the DSA and the SSA's fixed clock share: an ODE whose leading unknowns are a rate program's states.
module kinetic_ode_mod
   use, intrinsic :: iso_fortran_env, only: int32, real64
   use bounds_mod, only: bound_code, hides_a_pulse
   use packed_mod, only: reader_t, take_scalar
   use program_mod, only: program_t, take_program, run_code, load_point, evaluate, clamp_coefficients, &
                          SIDE_REGISTER, TIME_REGISTER
   use status_mod, only: FINISHED, BAD_COEFFICIENT, BAD_INITIAL_SHARE, NEGATIVE_POOL
   implicit none(type, external)
   private
   public :: kinetics_t, kinetic_ode_t

   !> A rate program with its registers, and the first failure met in running it.
   type :: kinetics_t
      type(program_t) :: prog
      integer :: n_steps = 0                         ! the leading coefficients, which are rates
      real(real64), allocatable :: registers(:), coefficients(:), initial_shares(:)
      integer(int32), allocatable :: further_code(:, :)   ! of the coefficients, beyond that of the derivative
      real(real64), allocatable :: box(:, :)         ! the lower and upper bound of each register
      integer :: status = FINISHED
      integer :: culprit = 0
   contains
      procedure, non_overridable :: load_kinetics, evaluate_coefficients, check_sizes_and_shares, fail
   end type kinetics_t

   type, abstract, extends(kinetics_t) :: kinetic_ode_t
      real(real64) :: rtol = 0
      real(real64), allocatable :: peak(:)           ! the largest magnitude of each state so far
   contains
      procedure(slope_interface), deferred :: slope
      procedure(error_interface), deferred :: error_of_rest
      procedure, non_overridable :: note_start, kinetic_slope, error_of_states, accept_states, could_miss_a_pulse
   end type kinetic_ode_t

   abstract interface
      subroutine slope_interface(self, time, y, dy)
         import :: kinetic_ode_t, real64
         implicit none(type, external)
         class(kinetic_ode_t), intent(inout) :: self
         real(real64), intent(in) :: time
         real(real64), contiguous, intent(in) :: y(:)
         real(real64), contiguous, intent(out) :: dy(:)
      end subroutine slope_interface

      !> Raises `worst` to the largest error, in tolerances, of the unknowns that follow the states.
      subroutine error_interface(self, h, y, error, worst, culprit)
         import :: kinetic_ode_t, real64
         implicit none(type, external)
         class(kinetic_ode_t), intent(in) :: self
         real(real64), intent(in) :: h
         real(real64), contiguous, intent(in) :: y(:), error(:)
         real(real64), intent(inout) :: worst
         integer, intent(inout) :: culprit
      end subroutine error_interface
   end interface

   !> Errors are relative until a pool, or a variable (which may cross zero), is this far below its peak.
   real(real64), parameter, public :: POOL_FLOOR = 1.0e-9_real64
   real(real64), parameter :: VARIABLE_FLOOR = 1.0e-3_real64
   real(real64), parameter, public :: ROUNDING = 8*epsilon(1.0_real64)

contains

   !> `registers` holds the parameters and the states at t = 0.
   subroutine load_kinetics(self, reader, registers)
      class(kinetics_t), intent(inout) :: self
      type(reader_t), intent(inout) :: reader
      real(real64), intent(in) :: registers(:)
      logical, allocatable :: known(:)
      integer :: culprit, i

      call take_program(reader, self%prog)
      call take_scalar(reader, self%n_steps)
      self%registers = registers
      allocate (known(size(registers)), source=.false.)
      known(self%prog%derivative%code(2, :)) = .true.
      associate (code => self%prog%coefficients%code)
         self%further_code = code(:, pack([(i, i=1, size(code, 2))], .not. known(code(2, :))))
      end associate
      allocate (self%coefficients(size(self%prog%coefficients%outputs)))
      allocate (self%initial_shares(size(self%prog%initial_shares%outputs)))
      call run_code(self%prog%static_code, self%registers)
      call evaluate(self%prog%coefficients, self%registers, self%coefficients)
      self%box = spread(self%registers, 1, 2)
      call evaluate(self%prog%initial_shares, self%registers, self%initial_shares)
      call clamp_coefficients(self%initial_shares, culprit)
      if (culprit > 0) call self%fail(BAD_INITIAL_SHARE, culprit)
      call self%check_sizes_and_shares()
   end subroutine load_kinetics

   subroutine check_sizes_and_shares(self)
      class(kinetics_t), intent(inout) :: self
      integer :: culprit

      call clamp_coefficients(self%coefficients(self%n_steps + 1:), culprit)
      if (culprit > 0) call self%fail(BAD_COEFFICIENT, self%n_steps + culprit)
   end subroutine check_sizes_and_shares

   subroutine fail(self, status, culprit)
      class(kinetics_t), intent(inout) :: self
      integer, intent(in) :: status, culprit

      if (self%status /= FINISHED) return
      self%status = status
      self%culprit = culprit
   end subroutine fail

   subroutine evaluate_coefficients(self)
      class(kinetics_t), intent(inout) :: self

      call finish_coefficients(self, self%prog%coefficients%code)
   end subroutine evaluate_coefficients

   subroutine finish_coefficients(self, code)
      class(kinetics_t), intent(inout) :: self
      integer(int32), contiguous, intent(in) :: code(:, :)
      integer :: culprit, i

      call run_code(code, self%registers)
      do i = 1, size(self%coefficients)
         self%coefficients(i) = self%registers(self%prog%coefficients%outputs(i))
      end do
      call clamp_coefficients(self%coefficients, culprit)
      if (culprit > 0) call self%fail(BAD_COEFFICIENT, culprit)
   end subroutine finish_coefficients

   !> A state that starts at zero has no scale of its own, and borrows the smallest of the others.
   subroutine note_start(self, states)
      class(kinetic_ode_t), intent(inout) :: self
      real(real64), intent(in) :: states(:)

      self%peak = abs(states)
      where (self%peak <= 0) self%peak = 1.0e-3_real64*min(1.0_real64, minval(abs(states), abs(states) > 0))
   end subroutine note_start

   !> The slope of the states; also brings the coefficients up to date.
   subroutine kinetic_slope(self, time, y, dy)
      class(kinetic_ode_t), intent(inout) :: self
      real(real64), intent(in) :: time, y(self%prog%n_states)
      real(real64), intent(out) :: dy(self%prog%n_states)

      call load_point(self%prog, time, y, self%registers)
      call evaluate(self%prog%derivative, self%registers, dy)
      call finish_coefficients(self, self%further_code)
   end subroutine kinetic_slope

   !> Whether the formulae, with the states held still, have features in time that a step this long might miss.
   logical function could_miss_a_pulse(self, time, h, y, switches)
      class(kinetic_ode_t), intent(inout) :: self
      real(real64), intent(in) :: time, h, y(self%prog%n_states)
      logical, intent(in) :: switches
      integer :: i

      call load_point(self%prog, time, y, self%registers)
      do i = SIDE_REGISTER, SIDE_REGISTER + size(y)
         self%box(:, i) = self%registers(i)
      end do
      self%box(:, TIME_REGISTER) = [time, time + h]
      call bound_code(self%prog%coefficients%code, self%box)
      could_miss_a_pulse = hides_a_pulse(self%prog%coefficients%code, self%box, switches)
      if (could_miss_a_pulse .or. self%prog%n_states == self%prog%n_pool_states) return
      call bound_code(self%prog%derivative%code, self%box)
      could_miss_a_pulse = hides_a_pulse(self%prog%derivative%code, self%box, switches)
   end function could_miss_a_pulse

   !> The rounding error in a balance of the rates over this length of time.
   pure real(real64) function balance_noise(self, span)
      class(kinetic_ode_t), intent(in) :: self
      real(real64), intent(in) :: span

      balance_noise = ROUNDING*span*max(0.0_real64, maxval(self%coefficients(:self%n_steps)))
   end function balance_noise

   subroutine error_of_states(self, h, y, error, worst, culprit)
      class(kinetic_ode_t), intent(in) :: self
      real(real64), intent(in) :: h, y(self%prog%n_states), error(self%prog%n_states)
      real(real64), intent(out) :: worst
      integer, intent(out) :: culprit
      real(real64) :: ratio, noise
      integer :: i

      worst = 0
      culprit = 0
      noise = balance_noise(self, h)
      do i = 1, size(y)
         ratio = abs(error(i))/(self%rtol*(abs(y(i)) + self%peak(i)* &
                                           merge(POOL_FLOOR, VARIABLE_FLOOR, i <= self%prog%n_pool_states)) + noise)
         if (.not. (ratio <= huge(h) .and. abs(y(i)) <= huge(h))) ratio = huge(h)
         if (ratio > worst) then
            worst = ratio
            culprit = i
         end if
      end do
   end subroutine error_of_states

   !> Fails if a pool is below zero and still falling; `time` then moves back to about when it ran dry.
   subroutine accept_states(self, time, y, dy)
      class(kinetic_ode_t), intent(inout) :: self
      real(real64), intent(inout) :: time
      real(real64), intent(in) :: y(self%prog%n_states), dy(self%prog%n_states)
      integer :: i

      self%peak = max(self%peak, abs(y))
      do i = 1, self%prog%n_pool_states
         if (y(i) >= 0 .or. dy(i) >= 0) cycle
         if (-y(i) <= 10*self%rtol*self%peak(i) + balance_noise(self, time)) cycle
         if (-dy(i) <= balance_noise(self, 1.0_real64)) cycle
         call self%fail(NEGATIVE_POOL, i)
         time = max(0.0_real64, time - y(i)/dy(i))
         return
      end do
   end subroutine accept_states
end module kinetic_ode_mod
