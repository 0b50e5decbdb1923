!> Weights of the backward differentiation formulae on an uneven mesh. Times are listed newest first.
module bdf_mod
   use, intrinsic :: iso_fortran_env, only: real64
   implicit none(type, external)
   private
   public :: derivative_weights, interpolation_weights, error_weights

   integer, parameter, public :: MAX_ORDER = 5
   !> The points that the error estimate of the highest order needs.
   integer, parameter, public :: N_SLOTS = MAX_ORDER + 2
   !> Step ratios below which each order stays zero-stable however often they repeat.
   real(real64), parameter, public :: MAX_GROWTH(MAX_ORDER) = &
                                      [4.0_real64, 2.2_real64, 1.55_real64, 1.26_real64, 1.12_real64]

contains

   !> dy/dt at times(1) = leading * y(1) - sum over j of past(j) * y(j + 1)
   pure subroutine derivative_weights(times, leading, past)
      real(real64), intent(in) :: times(:)
      real(real64), intent(out) :: leading, past(size(times) - 1)
      integer :: j

      call interpolation_weights(times(2:), times(1), past)
      leading = 0
      do j = 1, size(past)
         leading = leading + 1/(times(1) - times(j + 1))
         past(j) = past(j)/(times(1) - times(j + 1))
      end do
   end subroutine derivative_weights

   !> Lagrange's weights for the value at `time`.
   pure subroutine interpolation_weights(times, time, weights)
      real(real64), intent(in) :: times(:), time
      real(real64), intent(out) :: weights(size(times))
      real(real64) :: above, below
      integer :: j, m

      do j = 1, size(times)
         above = 1
         below = 1
         do m = 1, size(times)
            if (m == j) cycle
            above = above*(time - times(m))
            below = below*(times(j) - times(m))
         end do
         weights(j) = above/below
      end do
   end subroutine interpolation_weights

   !> The local error of order size(times) - 2, as a weighted sum of the points: the gap between the newest
   !> point and its prediction from the others, times the error constant.
   pure subroutine error_weights(times, weights)
      real(real64), intent(in) :: times(:)
      real(real64), intent(out) :: weights(size(times))
      real(real64) :: constant
      integer :: n

      n = size(times)
      constant = 1/((times(1) - times(n))*sum(1/(times(1) - times(2:n - 1))))
      call interpolation_weights(times(2:), times(1), weights(2:))
      weights(1) = constant
      weights(2:) = -constant*weights(2:)
   end subroutine error_weights
end module bdf_mod
