!> Runs a rate program on intervals: each result lies within its bounds wherever the inputs lie within theirs.
module bounds_mod
   use, intrinsic :: iso_fortran_env, only: int32, real64
   use program_mod, only: OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_DIVIDE, OP_POWER, OP_MAX, OP_MIN, OP_LESS, &
                          OP_LESS_EQUAL, OP_SELECT, OP_EXP, OP_LOG, OP_SQRT, OP_SIN, OP_COS, OP_TANH
   implicit none(type, external)
   private
   public :: bound_code, hides_a_pulse

   integer, parameter :: dp = real64
   !> Stands for infinity. Bounds are cut off here, so that no product overflows and 0 × infinity is 0.
   real(dp), parameter, public :: UNBOUNDED = 1.0e150_dp
   real(dp), parameter :: ANYTHING(2) = [-UNBOUNDED, UNBOUNDED]
   real(dp), parameter :: PI = acos(-1.0_dp)

contains

   !> box(:, r) is the lower and the upper bound of register r.
   pure subroutine bound_code(code, box)
      integer(int32), contiguous, intent(in) :: code(:, :)
      real(dp), contiguous, intent(inout) :: box(:, :)
      real(dp) :: a(2), b(2), c(2), r(2)
      integer :: i

      do i = 1, size(code, 2)
         a = box(1:2, code(3, i))
         b = box(1:2, code(4, i))
         select case (code(1, i))
         case (OP_ADD)
            r = a + b
         case (OP_SUBTRACT)
            r = [a(1) - b(2), a(2) - b(1)]
         case (OP_MULTIPLY)
            r = product_of(a, b)
            if (code(3, i) == code(4, i)) r(1) = max(r(1), 0.0_dp)
         case (OP_DIVIDE)
            r = ANYTHING
            if (b(1) > 0 .or. b(2) < 0) r = product_of(a, [1/b(2), 1/b(1)])
         case (OP_SELECT)
            c = box(1:2, code(5, i))
            r = [min(b(1), c(1)), max(b(2), c(2))]
            if (a(1) > 0 .or. a(2) < 0) r = b
            if (a(1) >= 0 .and. a(2) <= 0) r = c
         case default
            r = function_of(code(1, i), a, b)
         end select
         if (.not. r(1) <= r(2)) r = ANYTHING
         box(1:2, code(2, i)) = max(-UNBOUNDED, min(UNBOUNDED, r))
      end do
   end subroutine bound_code

   !> After `bound_code` over a span of time: whether some function could rise and fall unseen between a solver's
   !> samples, because its argument sweeps too far or, with `switches`, a comparison could go either way.
   pure logical function hides_a_pulse(code, box, switches)
      integer(int32), contiguous, intent(in) :: code(:, :)
      real(dp), contiguous, intent(in) :: box(:, :)
      logical, intent(in) :: switches
      real(dp), parameter :: FLAT = 20   ! beyond this, tanh and a falling exp are as good as constant
      real(dp), parameter :: SWEEP = 3
      integer :: i

      hides_a_pulse = .false.
      do i = 1, size(code, 2)
         associate (a => box(:, code(3, i)), b => box(:, code(4, i)))
            select case (code(1, i))
            case (OP_EXP)
               hides_a_pulse = min(a(2), FLAT) - max(a(1), -2*FLAT) > SWEEP
            case (OP_TANH)
               hides_a_pulse = min(a(2), FLAT) - max(a(1), -FLAT) > SWEEP
            case (OP_SIN, OP_COS)
               hides_a_pulse = a(2) - a(1) > 1
            case (OP_DIVIDE)
               hides_a_pulse = b(1) > 0 .and. b(2) > SWEEP*b(1)
            case (OP_MAX, OP_MIN, OP_LESS, OP_LESS_EQUAL)
               hides_a_pulse = switches .and. a(1) < b(2) .and. b(1) < a(2)
            case default
               cycle
            end select
         end associate
         if (hides_a_pulse) return
      end do
   end function hides_a_pulse

   pure function product_of(a, b) result(r)
      real(dp), intent(in) :: a(2), b(2)
      real(dp) :: r(2)

      r = [min(a(1)*b(1), a(1)*b(2), a(2)*b(1), a(2)*b(2)), max(a(1)*b(1), a(1)*b(2), a(2)*b(1), a(2)*b(2))]
   end function product_of

   pure function function_of(operation, a, b) result(r)
      integer(int32), intent(in) :: operation
      real(dp), intent(in) :: a(2), b(2)
      real(dp) :: r(2)

      select case (operation)
      case (OP_POWER)
         r = power_of(a, b)
      case (OP_MAX)
         r = max(a, b)
      case (OP_MIN)
         r = min(a, b)
      case (OP_LESS)
         r = merge(1, 0, [a(2) < b(1), a(1) < b(2)])
      case (OP_LESS_EQUAL)
         r = merge(1, 0, [a(2) <= b(1), a(1) <= b(2)])
      case (OP_EXP)
         r = exp(min(a, log(UNBOUNDED)))
      case (OP_LOG)
         r = log(max(a, tiny(a)))
      case (OP_SQRT)
         r = sqrt(max(a, 0.0_dp))
      case (OP_SIN)
         r = cosine_of(a - PI/2)
      case (OP_COS)
         r = cosine_of(a)
      case (OP_TANH)
         r = tanh(a)
      case default
         r = ANYTHING
      end select
   end function function_of

   !> The extremes lie at the corners or at a base of zero. A negative base needs a fixed whole exponent.
   pure function power_of(a, b) result(r)
      real(dp), intent(in) :: a(2), b(2)
      real(dp) :: r(2), base(2), corners(4)
      logical :: whole

      whole = b(1) >= b(2) .and. abs(b(1) - aint(b(1))) <= 0
      base = merge(a, max(a, 0.0_dp), whole)
      corners = [base(1)**b(1), base(1)**b(2), base(2)**b(1), base(2)**b(2)]
      r = [minval(corners), maxval(corners)]
      if (base(1) < 0 .and. base(2) >= 0) r = merge([min(r(1), 0.0_dp), r(2)], ANYTHING, b(1) >= 0)
   end function power_of

   pure function cosine_of(a) result(r)
      real(dp), intent(in) :: a(2)
      real(dp) :: r(2)

      r = [min(cos(a(1)), cos(a(2))), max(cos(a(1)), cos(a(2)))]
      if (modulo(PI - a(1), 2*PI) <= a(2) - a(1)) r(1) = -1
      if (modulo(-a(1), 2*PI) <= a(2) - a(1)) r(2) = 1
   end function cosine_of
end module bounds_mod
