!> Loops over long vectors, written in fixed-width pieces so that they compile to vector instructions.
module vectors_mod
   use, intrinsic :: iso_fortran_env, only: real64
   use program_mod, only: partials_t
   implicit none(type, external)
   private
   public :: combine, largest_combination, add_partials, padded

   !> Sensitivities are carried this many directions at a time, innermost. Vector lengths are multiples of it.
   integer, parameter, public :: LANES = 8

contains

   pure integer function padded(length)
      integer, intent(in) :: length

      padded = (length + LANES - 1)/LANES*LANES
   end function padded

   !> total = sum over j of weights(j) * history(offset + 1:offset + n, slots(j))
   pure subroutine combine(n, offset, history, n_terms, slots, weights, total)
      integer, intent(in) :: n, offset, n_terms, slots(n_terms)
      real(real64), contiguous, intent(in) :: history(:, :)
      real(real64), intent(in) :: weights(n_terms)
      real(real64), intent(out) :: total(n)
      real(real64) :: piece(LANES), wide(4*LANES)
      integer :: i, j, at

      do i = 0, n - size(wide), size(wide)
         at = offset + i
         wide = weights(1)*history(at + 1:at + size(wide), slots(1))
         do j = 2, n_terms
            wide = wide + weights(j)*history(at + 1:at + size(wide), slots(j))
         end do
         total(i + 1:i + size(wide)) = wide
      end do
      do i = n - mod(n, size(wide)), n - LANES, LANES
         at = offset + i
         piece = weights(1)*history(at + 1:at + LANES, slots(1))
         do j = 2, n_terms
            piece = piece + weights(j)*history(at + 1:at + LANES, slots(j))
         end do
         total(i + 1:i + LANES) = piece
      end do
   end subroutine combine

   !> The largest magnitude in the same sum; `scratch` receives the sum.
   pure subroutine largest_combination(n, offset, history, n_terms, slots, weights, scratch, largest)
      integer, intent(in) :: n, offset, n_terms, slots(n_terms)
      real(real64), contiguous, intent(in) :: history(:, :)
      real(real64), intent(in) :: weights(n_terms)
      real(real64), intent(out) :: scratch(n), largest
      real(real64) :: top(LANES)
      integer :: i, lane

      call combine(n, offset, history, n_terms, slots, weights, scratch)
      top = 0
      do i = 0, n - LANES, LANES
         !GCC$ unroll 1
         do lane = 1, LANES
            top(lane) = max(top(lane), abs(scratch(i + lane)))
         end do
      end do
      largest = maxval(top)
   end subroutine largest_combination

   !> The chain rule: change(:, i) += sum over inputs of (d output i / d input) * tangent(:, input).
   !> An infinite slope, as of sqrt at zero, counts as none.
   pure subroutine add_partials(partials, registers, n_inputs, tangent, n_outputs, change)
      type(partials_t), intent(in) :: partials
      real(real64), contiguous, intent(in) :: registers(:)
      integer, intent(in) :: n_inputs, n_outputs
      real(real64), intent(in) :: tangent(LANES, n_inputs)
      real(real64), intent(inout) :: change(LANES, n_outputs)
      real(real64) :: slope, total(LANES)
      integer :: i, k

      do i = 1, n_outputs
         total = change(:, i)
         do k = partials%start(i), partials%start(i + 1) - 1
            slope = registers(partials%register(k))
            if (abs(slope) <= huge(slope)) total = total + slope*tangent(:, partials%input(k))
         end do
         change(:, i) = total
      end do
   end subroutine add_partials
end module vectors_mod
