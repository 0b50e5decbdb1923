!> Results at an output time, interpolated from the history.
module output_mod
   use, intrinsic :: iso_fortran_env, only: real64
   use job_mod, only: job_t
   use program_mod, only: SIDE_REGISTER, evaluate, load_point
   use sparse_mod, only: PLAIN, WITH_LANES
   use stage_mod, only: function_slopes, prepare_slopes
   use vectors_mod, only: LANES, combine
   implicit none(type, external)
   private
   public :: write_output

   real(real64), parameter :: NEGLIGIBLE = 1.0e-20_real64   ! far below any tolerance

contains

   !> `weights` apply to the newest accepted points. Columns: the reported quantities, then each tracer's probes.
   subroutine write_output(job, time, weights, values, slopes)
      type(job_t), intent(inout) :: job
      real(real64), intent(in) :: time, weights(:)
      real(real64), contiguous, intent(out) :: values(:), slopes(:, :, :)   ! (lane, group, column)
      real(real64) :: side, fraction
      integer :: n_reported, n, group, tracer, i, column, at

      n = job%prog%n_states
      n_reported = size(job%prog%reported%outputs)
      side = job%registers(SIDE_REGISTER)
      job%registers(SIDE_REGISTER) = time
      associate (slots => job%clock%slots(2:size(weights) + 1), emu => job%emu)
         call combine(size(job%past), 0, job%history, size(weights), slots, weights, job%scratch)
         call load_point(job%prog, time, job%scratch, job%registers)
         call evaluate(job%prog%reported, job%registers, values)
         column = n_reported
         do tracer = 1, emu%n_tracers
            at = job%first_label + (tracer - 1)*emu%ends(PLAIN, 1) + 1
            do i = 1, size(emu%probed, 2)
               fraction = job%scratch(at + emu%probed(PLAIN, i))
               values(column + i) = merge(min(fraction, 1.0_real64), 0.0_real64, fraction > NEGLIGIBLE)
            end do
            column = column + size(emu%probed, 2)
         end do
         if (job%n_groups > 0) call prepare_slopes(job%prog%reported, job%registers)
         do group = 1, job%n_groups
            call combine(LANES*n, 0, job%slope_history(:, :, group), size(weights), slots, weights, job%state_slopes)
            call function_slopes(job, job%prog%reported, group, job%state_slopes, job%scratch)
            do i = 1, n_reported
               slopes(:LANES, group, i) = job%scratch(LANES*(i - 1) + 1:LANES*i)
            end do
            column = n_reported
            do tracer = 1, emu%n_tracers
               at = LANES*n + (tracer - 1)*emu%ends(WITH_LANES, 1)
               do i = 1, size(emu%probed, 2)
                  call combine(LANES, at + emu%probed(WITH_LANES, i), job%slope_history(:, :, group), size(weights), &
                               slots, weights, slopes(:, group, column + i))
               end do
               column = column + size(emu%probed, 2)
            end do
         end do
      end associate
      job%registers(SIDE_REGISTER) = side
   end subroutine write_output
end module output_mod
