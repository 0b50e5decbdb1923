!> Drawing a molecule for many replicates at once, when bit j of every word belongs to replicate j.
!> Several slots meet in a knock-out, in which random masks swap bits between pairs of slots. Each slot is equally
!> likely to be entered, so each replicate draws uniformly: it is an exact trajectory. The swaps only reorder a
!> replicate's pool. They make the slots alike, so that it matters little that the replicates share their entrants.
module knockout_mod
   use, intrinsic :: iso_fortran_env, only: int64
   implicit none(type, external)
   private
   public :: knock_out_and_refill, swap_molecules, copy_molecule

   integer, parameter, public :: VECTOR = 4     ! words; a molecule is a whole number of vectors
   integer, parameter, public :: ENTRANTS = 4
   integer, parameter, public :: ROUNDS = 4     ! two for the knock-out, two for the refill

contains

   pure subroutine swap(a, b, mask)
      integer(int64), intent(inout) :: a, b
      integer(int64), intent(in) :: mask
      integer(int64) :: difference

      difference = iand(ieor(a, b), mask)
      a = ieor(a, difference)
      b = ieor(b, difference)
   end subroutine swap

   !> The top of the stack takes the winner's place, and is then spread over all four slots: it is usually the
   !> newest molecule, and so the least like the rest.
   pure subroutine knock_out_and_refill(n, masks, a, b, c, d, top, winner)
      integer(int64), intent(in) :: n, masks(VECTOR, ROUNDS), top(VECTOR, n)
      integer(int64), intent(inout) :: a(VECTOR, n), b(VECTOR, n), c(VECTOR, n), d(VECTOR, n)
      integer(int64), intent(out) :: winner(VECTOR, n)
      integer(int64) :: i, w, x, y, z
      integer :: j

      do i = 1, n
         !GCC$ ivdep
         !GCC$ unroll 1
         do j = 1, VECTOR
            w = a(j, i)
            x = b(j, i)
            y = c(j, i)
            z = d(j, i)
            call swap(w, x, masks(j, 1))
            call swap(y, z, masks(j, 1))
            call swap(w, y, masks(j, 2))
            winner(j, i) = w
            w = top(j, i)
            call swap(w, x, masks(j, 3))
            call swap(w, z, masks(j, 4))
            call swap(x, y, masks(j, 4))
            a(j, i) = w
            b(j, i) = x
            c(j, i) = y
            d(j, i) = z
         end do
      end do
   end subroutine knock_out_and_refill

   pure subroutine swap_molecules(n, mask, a, b)
      integer(int64), intent(in) :: n, mask(VECTOR)
      integer(int64), intent(inout) :: a(VECTOR, n), b(VECTOR, n)
      integer(int64) :: i
      integer :: j

      do i = 1, n
         do j = 1, VECTOR
            call swap(a(j, i), b(j, i), mask(j))
         end do
      end do
   end subroutine swap_molecules

   pure subroutine copy_molecule(n, source, copy)
      integer(int64), intent(in) :: n, source(VECTOR, n)
      integer(int64), intent(out) :: copy(VECTOR, n)

      copy = source
   end subroutine copy_molecule
end module knockout_mod
