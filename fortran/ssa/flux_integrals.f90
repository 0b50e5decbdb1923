!> The states of a rate program, followed by the integral over time of each coefficient.
!> The integrals of the rates time the events; the others make the steps short enough to follow volumes and shares.
module flux_integrals_mod
   use, intrinsic :: iso_fortran_env, only: real64
   use kinetic_ode_mod, only: kinetic_ode_t
   use packed_mod, only: reader_t
   use program_mod, only: SIDE_REGISTER
   use runge_kutta_mod, only: stepper_t
   use status_mod, only: FINISHED
   implicit none(type, external)
   private
   public :: flux_integrals_t

   real(real64), parameter :: RTOL = 1.0e-6_real64
   real(real64), parameter :: MOST_STIFF_STEPS = 1.0e6_real64

   type, extends(kinetic_ode_t) :: flux_integrals_t
      real(real64) :: molecule = 0   ! the amount that one molecule stands for
   contains
      procedure :: slope, error_of_rest
      procedure, non_overridable :: begin
   end type flux_integrals_t

contains

   subroutine begin(self, stepper, reader, registers, omega, horizon)
      class(flux_integrals_t), intent(inout) :: self
      type(stepper_t), intent(out) :: stepper
      type(reader_t), intent(inout) :: reader
      real(real64), intent(in) :: registers(:), omega, horizon
      integer :: n_states

      self%rtol = RTOL
      self%molecule = 1/omega
      call self%load_kinetics(reader, registers)
      n_states = self%prog%n_states
      call stepper%prepare(self, n_states + size(self%coefficients), horizon, MOST_STIFF_STEPS)
      call self%note_start(registers(SIDE_REGISTER + 1:SIDE_REGISTER + n_states))
      if (self%status /= FINISHED) return
      stepper%y(:) = 0
      stepper%y(:n_states) = registers(SIDE_REGISTER + 1:SIDE_REGISTER + n_states)
   end subroutine begin

   subroutine slope(self, time, y, dy)
      class(flux_integrals_t), intent(inout) :: self
      real(real64), intent(in) :: time
      real(real64), contiguous, intent(in) :: y(:)
      real(real64), contiguous, intent(out) :: dy(:)

      call self%kinetic_slope(time, y, dy)
      dy(self%prog%n_states + 1:) = self%coefficients
   end subroutine slope

   subroutine error_of_rest(self, h, y, error, worst, culprit)
      class(flux_integrals_t), intent(in) :: self
      real(real64), intent(in) :: h
      real(real64), contiguous, intent(in) :: y(:), error(:)
      real(real64), intent(inout) :: worst
      integer, intent(inout) :: culprit
      real(real64) :: ratio, negligible
      integer :: i

      do i = self%prog%n_states + 1, size(y)
         negligible = 1.0e-3_real64*merge(self%molecule, h*min(1.0_real64, self%molecule), &
                                          i <= self%prog%n_states + self%n_steps)
         ratio = abs(error(i))/(self%rtol*abs(y(i)) + negligible)
         if (ratio > worst) then
            worst = ratio
            culprit = 0
         end if
      end do
   end subroutine error_of_rest
end module flux_integrals_mod
