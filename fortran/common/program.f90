!> Rate programs: straight-line code over a file of registers, compiled by pyisossa/_model/program.py.
!> Registers hold the time, the side time, the states, the parameters, then constants and results.
module program_mod
   use, intrinsic :: iso_fortran_env, only: int32, real64
   use packed_mod, only: reader_t, take, take_columns, take_scalar
   implicit none(type, external)
   private
   public :: program_t, function_t, partials_t
   public :: take_program, run_code, load_point, evaluate, next_breakpoint, clamp_coefficients

   integer, parameter, public :: TIME_REGISTER = 1
   !> Conditions on time read this register instead, so a solver can say which side of a jump it is on.
   integer, parameter, public :: SIDE_REGISTER = 2
   !> Times this close, relatively, differ only by rounding.
   real(real64), parameter, public :: SAME_TIME = 1.0e-14_real64

   integer, parameter, public :: OP_ADD = 1, OP_SUBTRACT = 2, OP_MULTIPLY = 3, OP_DIVIDE = 4, OP_POWER = 5
   integer, parameter, public :: OP_MAX = 6, OP_MIN = 7, OP_LESS = 8, OP_LESS_EQUAL = 9, OP_SELECT = 10
   integer, parameter, public :: OP_EXP = 11, OP_LOG = 12, OP_SQRT = 13, OP_SIN = 14, OP_COS = 15, OP_TANH = 16

   !> Non-zero partial derivatives, by output: entries start(i) to start(i + 1) - 1 belong to output i.
   type :: partials_t
      integer(int32), pointer, contiguous :: code(:, :) => null()   ! run after the function's own code
      integer(int32), pointer, contiguous :: start(:) => null()
      integer(int32), pointer, contiguous :: input(:) => null()     ! number of the state or parameter
      integer(int32), pointer, contiguous :: register(:) => null()
   end type partials_t

   type :: function_t
      integer(int32), pointer, contiguous :: code(:, :) => null()   ! (operation, result, a, b, c) an instruction
      integer(int32), pointer, contiguous :: outputs(:) => null()
      type(partials_t) :: by_state, by_parameter
   end type function_t

   type :: program_t
      integer :: n_states = 0
      integer :: n_pool_states = 0      ! the leading states, which cannot be negative
      integer :: n_parameters = 0
      integer :: n_rates = 0            ! the leading coefficients
      integer :: uses_time = 0          ! 1 if a derivative or coefficient varies with time between breakpoints
      integer(int32), pointer, contiguous :: static_code(:, :) => null()   ! run once, after setting parameters
      !> registers holding the time of a jump, and its period (0 if it does not repeat)
      integer(int32), pointer, contiguous :: breakpoints(:, :) => null()
      type(function_t) :: derivative       ! of the states
      type(function_t) :: coefficients     ! step rates, pool sizes, input shares
      type(function_t) :: initial_shares
      type(function_t) :: reported
   end type program_t

contains

   subroutine take_program(reader, prog)
      type(reader_t), intent(inout) :: reader
      type(program_t), intent(out) :: prog

      call take_scalar(reader, prog%n_states)
      call take_scalar(reader, prog%n_pool_states)
      call take_scalar(reader, prog%n_parameters)
      call take_scalar(reader, prog%n_rates)
      call take_scalar(reader, prog%uses_time)
      call take_columns(reader, 5, prog%static_code)
      call take_columns(reader, 2, prog%breakpoints)
      call take_function(reader, prog%derivative)
      call take_function(reader, prog%coefficients)
      call take_function(reader, prog%initial_shares)
      call take_function(reader, prog%reported)
   end subroutine take_program

   subroutine take_function(reader, f)
      type(reader_t), intent(inout) :: reader
      type(function_t), intent(out) :: f

      call take_columns(reader, 5, f%code)
      call take(reader, f%outputs)
      call take_partials(reader, f%by_state)
      call take_partials(reader, f%by_parameter)
   end subroutine take_function

   subroutine take_partials(reader, partials)
      type(reader_t), intent(inout) :: reader
      type(partials_t), intent(out) :: partials

      call take_columns(reader, 5, partials%code)
      call take(reader, partials%start)
      call take(reader, partials%input)
      call take(reader, partials%register)
   end subroutine take_partials

   pure subroutine run_code(code, registers)
      integer(int32), contiguous, intent(in) :: code(:, :)
      real(real64), contiguous, intent(inout) :: registers(:)
      integer :: i
      real(real64) :: a, b, outcome

      do i = 1, size(code, 2)
         a = registers(code(3, i))
         b = registers(code(4, i))
         if (code(1, i) == OP_MULTIPLY) then
            outcome = a*b
         else if (code(1, i) <= OP_SUBTRACT) then
            outcome = merge(a + b, a - b, code(1, i) == OP_ADD)
         else
            outcome = rare_operation(code(1, i), a, b, registers(code(5, i)))
         end if
         registers(code(2, i)) = outcome
      end do
   end subroutine run_code

   pure real(real64) function rare_operation(operation, a, b, c) result(outcome)
      integer(int32), intent(in) :: operation
      real(real64), intent(in) :: a, b, c

      select case (operation)
      case (OP_DIVIDE)
         outcome = a/b
      case (OP_POWER)
         outcome = a**b
      case (OP_MAX)   ! unlike the intrinsics, these pass a NaN on
         outcome = merge(a, merge(b, a + b, b > a), a >= b)
      case (OP_MIN)
         outcome = merge(a, merge(b, a + b, b < a), a <= b)
      case (OP_LESS)
         outcome = merge(1, 0, a < b)
      case (OP_LESS_EQUAL)
         outcome = merge(1, 0, a <= b)
      case (OP_SELECT)
         outcome = merge(b, c, abs(a) > 0)
      case (OP_EXP)
         outcome = exp(a)
      case (OP_LOG)
         outcome = log(a)
      case (OP_SQRT)
         outcome = sqrt(a)
      case (OP_SIN)
         outcome = sin(a)
      case (OP_COS)
         outcome = cos(a)
      case (OP_TANH)
         outcome = tanh(a)
      case default
         outcome = a
      end select
   end function rare_operation

   !> Rate laws never see a negative concentration: a solver's undershoot reads as zero.
   pure subroutine load_point(prog, time, states, registers)
      type(program_t), intent(in) :: prog
      real(real64), intent(in) :: time, states(prog%n_states)
      real(real64), contiguous, intent(inout) :: registers(:)
      integer :: i

      registers(TIME_REGISTER) = time
      do i = 1, prog%n_states
         registers(SIDE_REGISTER + i) = merge(0.0_real64, states(i), i <= prog%n_pool_states .and. states(i) < 0)
      end do
   end subroutine load_point

   pure subroutine evaluate(f, registers, values)
      type(function_t), intent(in) :: f
      real(real64), contiguous, intent(inout) :: registers(:)
      real(real64), intent(out) :: values(size(f%outputs))
      integer :: i

      call run_code(f%code, registers)
      do i = 1, size(f%outputs)
         values(i) = registers(f%outputs(i))
      end do
   end subroutine evaluate

   !> The first jump after `time`, or `horizon` if that comes sooner.
   pure real(real64) function next_breakpoint(prog, registers, time, horizon) result(next)
      type(program_t), intent(in) :: prog
      real(real64), contiguous, intent(in) :: registers(:)
      real(real64), intent(in) :: time, horizon
      real(real64) :: jump, period, after
      integer :: i

      next = horizon
      after = time*(1 + SAME_TIME)
      do i = 1, size(prog%breakpoints, 2)
         jump = registers(prog%breakpoints(1, i))
         period = abs(registers(prog%breakpoints(2, i)))
         if (period > 0) then
            jump = jump + period*anint((time - jump)/period)
            if (jump <= after + 1.0e-9_real64*period) jump = jump + period
         end if
         if (jump > after .and. jump < next) next = jump
      end do
   end function next_breakpoint

   !> Sets rounding errors below zero to zero. `culprit` is the first value that is truly negative or
   !> not finite, else 0.
   pure subroutine clamp_coefficients(values, culprit)
      real(real64), contiguous, intent(inout) :: values(:)
      integer, intent(out) :: culprit
      real(real64), parameter :: ROUNDING = 1.0e-11_real64   ! of the largest value
      real(real64) :: slack
      integer :: i

      culprit = 0
      slack = -1
      do i = 1, size(values)
         if (values(i) >= 0 .and. values(i) <= huge(slack)) cycle
         if (slack < 0) slack = ROUNDING*maxval(abs(values), abs(values) <= huge(slack))
         if (.not. abs(values(i)) <= slack) then
            culprit = i
            return
         end if
         values(i) = 0
      end do
   end subroutine clamp_coefficients
end module program_mod
