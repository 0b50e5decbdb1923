!> Entry points for a pass through the rate equations alone, which tells what an SSA run would need.
!> A survey lives behind a handle from `open` to `close`, and points into `words`, which the caller keeps alive.
module survey_boundary_mod
   use, intrinsic :: iso_c_binding, only: c_double, c_f_pointer, c_int, c_int64_t, c_loc, c_null_ptr
   use flux_integrals_mod, only: flux_integrals_t
   use packed_mod, only: reader_t
   use runge_kutta_mod, only: stepper_t
   use status_mod, only: FINISHED, PAUSED
   implicit none(type, external)
   private
   public :: survey_open, survey_advance, survey_close

   type :: survey_t
      type(flux_integrals_t) :: ode
      type(stepper_t) :: stepper
   end type survey_t

   integer, parameter :: REGISTERS_A_CALL = 1000000   ! steps × registers between returns to Python

contains

   subroutine survey_open(n_words, words, n_registers, registers, omega, horizon, handle) &
      bind(c, name="iso_survey_open")
      integer(c_int), value :: n_words, n_registers
      integer(c_int), target, intent(in) :: words(n_words)
      real(c_double), intent(in) :: registers(n_registers)
      real(c_double), value :: omega, horizon
      integer(c_int64_t), intent(out) :: handle
      type(survey_t), pointer :: survey
      type(reader_t) :: reader

      allocate (survey)
      handle = transfer(c_loc(survey), handle)
      reader%words => words
      call survey%ode%begin(survey%stepper, reader, registers, omega, horizon)
   end subroutine survey_open

   !> For the states and then the coefficients: `peaks` (zeros at first) is the largest value so far, and `totals`
   !> the state or the coefficient's integral.
   subroutine survey_advance(handle, n, peaks, totals, status, culprit, time) bind(c, name="iso_survey_advance")
      integer(c_int64_t), value :: handle
      integer(c_int), value :: n
      real(c_double), intent(inout) :: peaks(n), totals(n)
      integer(c_int), intent(out) :: status, culprit
      real(c_double), intent(out) :: time
      type(survey_t), pointer :: survey
      integer :: steps, n_states

      call c_f_pointer(transfer(handle, c_null_ptr), survey)
      n_states = survey%ode%prog%n_states
      do steps = 0, REGISTERS_A_CALL/size(survey%ode%registers)
         peaks(n_states + 1:) = max(peaks(n_states + 1:), survey%ode%coefficients)
         if (survey%ode%status /= FINISHED .or. survey%stepper%is_done()) exit
         call survey%stepper%step(survey%ode)
      end do
      status = merge(PAUSED, survey%ode%status, survey%ode%status == FINISHED .and. .not. survey%stepper%is_done())
      culprit = survey%ode%culprit
      time = survey%stepper%time
      if (survey%ode%status /= FINISHED) return
      peaks = max(peaks, [survey%ode%peak, survey%ode%coefficients])
      totals = survey%stepper%y
   end subroutine survey_advance

   subroutine survey_close(handle) bind(c, name="iso_survey_close")
      integer(c_int64_t), value :: handle
      type(survey_t), pointer :: survey

      call c_f_pointer(transfer(handle, c_null_ptr), survey)
      deallocate (survey)
   end subroutine survey_close
end module survey_boundary_mod
