!> Entry point for evaluating a rate program from Python.
module program_boundary_mod
   use, intrinsic :: iso_c_binding, only: c_double, c_int
   use packed_mod, only: reader_t
   use program_mod, only: program_t, take_program, run_code
   implicit none(type, external)
   private
   public :: run_program

contains

   !> Fills in every function's outputs, for the time, states and parameters in `registers`.
   subroutine run_program(n_words, words, n_registers, registers) bind(c, name="iso_run_program")
      integer(c_int), value :: n_words, n_registers
      integer(c_int), target, intent(in) :: words(n_words)
      real(c_double), intent(inout) :: registers(n_registers)
      type(reader_t) :: reader
      type(program_t) :: prog

      reader%words => words
      call take_program(reader, prog)
      call run_code(prog%static_code, registers)
      call run_code(prog%derivative%code, registers)
      call run_code(prog%coefficients%code, registers)
      call run_code(prog%initial_shares%code, registers)
      call run_code(prog%reported%code, registers)
   end subroutine run_program
end module program_boundary_mod
