!> Concentrations and variables at the end of an implicit step: leading * y - past = f(t, y).
module states_mod
   use, intrinsic :: iso_fortran_env, only: int32, real64
   use packed_mod, only: reader_t, take
   use program_mod, only: program_t, evaluate, load_point, run_code
   use sparse_mod, only: sparse_t, take_sparse, factorise, solve, PLAIN, WITH_LANES
   use vectors_mod, only: LANES, add_partials
   implicit none(type, external)
   private
   public :: newton_t, take_newton, solve_states, solve_state_slopes

   integer, parameter, public :: NEWTON_WIDTH = 4   ! the narrowest run that `solve` takes
   integer, parameter :: MAX_ITERATIONS = 6

   type :: newton_t
      type(sparse_t) :: matrix                                     ! leading - df/dy
      integer(int32), pointer, contiguous :: slot(:) => null()     ! of each entry of df/dy in the matrix
      real(real64), pointer, contiguous :: w(:) => null(), inverse(:) => null()
      real(real64), pointer, contiguous :: rate(:) => null()       ! f at the last iterate
      real(real64), pointer, contiguous :: correction(:) => null()
   end type newton_t

contains

   subroutine take_newton(reader, newton)
      type(reader_t), intent(inout) :: reader
      type(newton_t), intent(out) :: newton

      call take_sparse(reader, newton%matrix)
      call take(reader, newton%slot)
   end subroutine take_newton

   !> Newton's method from the prediction in y. `culprit` is 0, or the state that would not converge.
   !> With `exact_factors`, the factors left behind are those at the solution.
   subroutine solve_states(newton, prog, registers, time, leading, past, tolerances, exact_factors, y, culprit)
      type(newton_t), intent(inout) :: newton
      type(program_t), intent(in) :: prog
      real(real64), contiguous, intent(inout) :: registers(:)
      real(real64), intent(in) :: time, leading, past(prog%n_states), tolerances(prog%n_states)
      logical, intent(in) :: exact_factors
      real(real64), intent(inout) :: y(prog%n_states)
      integer, intent(out) :: culprit
      real(real64) :: change
      integer :: iteration, i

      do iteration = 1, MAX_ITERATIONS
         call load_point(prog, time, y, registers)
         call evaluate(prog%derivative, registers, newton%rate)
         if (iteration /= 2 .or. exact_factors) call refactorise(newton, prog, registers, leading)
         if (any(y(:prog%n_pool_states) < 0)) call extend_below_zero(prog, registers, y, newton%rate)
         newton%correction = 0
         do i = 1, prog%n_states
            if (.not. abs(newton%rate(i)) <= huge(change)) then
               culprit = i
               return
            end if
            newton%correction(NEWTON_WIDTH*(i - 1) + 1) = newton%rate(i) + (past(i) - leading*y(i))
         end do
         call solve(newton%matrix, 1, prog%n_states, PLAIN, NEWTON_WIDTH, newton%w, newton%inverse, newton%correction)
         culprit = 0
         do i = 1, prog%n_states
            change = newton%correction(NEWTON_WIDTH*(i - 1) + 1)
            y(i) = y(i) + change
            if (.not. abs(change) <= tolerances(i) + 1.0e-14_real64*abs(y(i) - change)) culprit = i
         end do
         if (culprit == 0) return
      end do
   end subroutine solve_states

   !> Rate laws read an undershoot as zero. Their tangent carries them on below it, as the matrix assumes.
   pure subroutine extend_below_zero(prog, registers, y, rate)
      type(program_t), intent(in) :: prog
      real(real64), contiguous, intent(in) :: registers(:)
      real(real64), intent(in) :: y(prog%n_states)
      real(real64), intent(inout) :: rate(prog%n_states)
      real(real64) :: slope
      integer :: i, k, j

      do i = 1, prog%n_states
         do k = prog%derivative%by_state%start(i), prog%derivative%by_state%start(i + 1) - 1
            j = prog%derivative%by_state%input(k)
            slope = registers(prog%derivative%by_state%register(k))
            if (j <= prog%n_pool_states .and. abs(slope) <= huge(slope)) rate(i) = rate(i) + slope*min(y(j), 0.0_real64)
         end do
      end do
   end subroutine extend_below_zero

   subroutine refactorise(newton, prog, registers, leading)
      type(newton_t), intent(inout) :: newton
      type(program_t), intent(in) :: prog
      real(real64), contiguous, intent(inout) :: registers(:)
      real(real64), intent(in) :: leading
      real(real64) :: slope
      integer :: k

      call run_code(prog%derivative%by_state%code, registers)
      newton%w(:newton%matrix%n_entries) = 0
      newton%w(newton%matrix%n_entries + 1:) = -leading
      do k = 1, size(newton%slot)
         slope = registers(prog%derivative%by_state%register(k))
         if (abs(slope) <= huge(slope)) newton%w(newton%slot(k)) = newton%w(newton%slot(k)) + slope
      end do
      call factorise(newton%matrix, .false., newton%w, newton%inverse)
   end subroutine refactorise

   !> (leading - df/dy) s = past + (df/dp) seeds. On entry `slopes` holds the past term.
   subroutine solve_state_slopes(newton, prog, registers, seeds, slopes)
      type(newton_t), intent(in) :: newton
      type(program_t), intent(in) :: prog
      real(real64), contiguous, intent(in) :: registers(:)
      real(real64), intent(in) :: seeds(LANES, prog%n_parameters)
      real(real64), intent(inout) :: slopes(LANES*prog%n_states)

      call add_partials(prog%derivative%by_parameter, registers, prog%n_parameters, seeds, prog%n_states, slopes)
      call solve(newton%matrix, 1, prog%n_states, WITH_LANES, LANES, newton%w, newton%inverse, slopes)
   end subroutine solve_state_slopes
end module states_mod
