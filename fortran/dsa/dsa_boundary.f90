!> Entry points of the DSA. A run lives behind a handle from `open` to `close`, and points into `words` and
!> `numbers`, which the caller keeps alive.
module dsa_boundary_mod
   use, intrinsic :: iso_c_binding, only: c_double, c_f_pointer, c_int, c_int64_t, c_loc, c_null_ptr
   use isotopomers_mod, only: isotopomers_t
   use packed_mod, only: reader_t
   use program_mod, only: evaluate, SIDE_REGISTER
   use runge_kutta_mod, only: stepper_t
   use status_mod, only: FINISHED, PAUSED
   implicit none(type, external)
   private
   public :: dsa_open, dsa_advance, dsa_close

   type :: run_t
      type(isotopomers_t) :: ode
      type(stepper_t) :: stepper
      integer :: next_row = 1
   end type run_t

   integer, parameter :: UNKNOWNS_A_CALL = 1000000   ! steps × unknowns between returns to Python

contains

   subroutine dsa_open(n_words, words, n_numbers, numbers, n_registers, registers, rtol, horizon, most_steps, handle) &
      bind(c, name="iso_dsa_open")
      integer(c_int), value :: n_words, n_numbers, n_registers
      integer(c_int), target, intent(in) :: words(n_words)
      real(c_double), target, intent(in) :: numbers(n_numbers)
      real(c_double), intent(in) :: registers(n_registers)
      real(c_double), value :: rtol, horizon, most_steps
      integer(c_int64_t), intent(out) :: handle
      type(run_t), pointer :: run
      type(reader_t) :: reader
      integer :: n_states

      allocate (run)
      handle = transfer(c_loc(run), handle)
      reader%words => words
      run%ode%rtol = rtol
      call run%ode%load_kinetics(reader, registers)
      call run%ode%load_plan(reader, numbers)
      n_states = run%ode%prog%n_states
      call run%stepper%prepare(run%ode, n_states + run%ode%n_labels, horizon, most_steps)
      if (run%ode%status /= FINISHED) return
      run%stepper%y(:n_states) = registers(SIDE_REGISTER + 1:SIDE_REGISTER + n_states)
      call run%ode%note_start(run%stepper%y(:n_states))
      call run%ode%set_start(run%stepper%y)
   end subroutine dsa_open

   !> Fills in further rows of `values`, which starts as zeros. `work` is the steps and the right-hand sides.
   subroutine dsa_advance(handle, n_times, times, n_columns, values, status, culprit, time, work) &
      bind(c, name="iso_dsa_advance")
      integer(c_int64_t), value :: handle
      integer(c_int), value :: n_times, n_columns
      real(c_double), intent(in) :: times(n_times)
      real(c_double), intent(inout) :: values(n_columns, n_times)
      integer(c_int), intent(out) :: status, culprit
      real(c_double), intent(out) :: time
      integer(c_int64_t), intent(out) :: work(2)
      type(run_t), pointer :: run
      integer :: spent

      call c_f_pointer(transfer(handle, c_null_ptr), run)
      spent = 0
      do while (run%ode%status == FINISHED .and. run%next_row <= n_times .and. spent < UNKNOWNS_A_CALL)
         if (times(run%next_row) <= run%stepper%time) then
            call report(run, times(run%next_row), values(:, run%next_row))
            run%next_row = run%next_row + 1
         else
            call run%stepper%step(run%ode)
         end if
         spent = spent + size(run%stepper%y) + size(run%ode%registers)
      end do
      status = merge(PAUSED, run%ode%status, run%ode%status == FINISHED .and. run%next_row <= n_times)
      culprit = run%ode%culprit
      time = run%stepper%time
      work = [run%stepper%steps, run%stepper%evaluations]
   end subroutine dsa_advance

   !> At a jump, conditions on time read as they are written.
   subroutine report(run, time, row)
      type(run_t), intent(inout) :: run
      real(c_double), intent(in) :: time
      real(c_double), contiguous, intent(inout) :: row(:)
      real(c_double) :: side

      side = run%ode%registers(SIDE_REGISTER)
      run%ode%registers(SIDE_REGISTER) = time
      call run%stepper%interpolate(time, run%stepper%trial)
      call run%ode%slope(time, run%stepper%trial, run%stepper%k(:, 2))
      call evaluate(run%ode%prog%reported, run%ode%registers, row)
      call run%ode%add_probes(row)
      run%ode%registers(SIDE_REGISTER) = side
   end subroutine report

   subroutine dsa_close(handle) bind(c, name="iso_dsa_close")
      integer(c_int64_t), value :: handle
      type(run_t), pointer :: run

      call c_f_pointer(transfer(handle, c_null_ptr), run)
      deallocate (run)
   end subroutine dsa_close
end module dsa_boundary_mod
