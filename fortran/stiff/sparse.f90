!> LU factors of a sparse matrix with a fixed pattern, from the list of operations that
!> pyisossa/_engines/sparse.py prepares. There is no pivoting.
!>
!> The values are: each off-diagonal entry, negated; then one slot a row; then the constant 1.
!> A row's slot holds its negated diagonal or, for an M-matrix, its row sum. Working from row sums needs no
!> subtraction (Grassmann, Taksar and Heyman), so exchange fluxes that dwarf net ones lose no digits.
module sparse_mod
   use, intrinsic :: iso_fortran_env, only: int32, real64
   use packed_mod, only: reader_t, take, take_columns
   implicit none(type, external)
   private
   public :: sparse_t, take_sparse, value_count, factorise, solve

   !> A vector holds a run of numbers for each row. These are its two layouts.
   integer, parameter, public :: PLAIN = 1, WITH_LANES = 2

   type :: sparse_t
      integer :: n = 0, n_entries = 0
      integer(int32), pointer, contiguous :: start(:) => null()         ! of each row's entries
      integer(int32), pointer, contiguous :: upper(:) => null()         ! each row's first entry past the diagonal
      integer(int32), pointer, contiguous :: update_start(:) => null()
      integer(int32), pointer, contiguous :: updates(:, :) => null()    ! w(1) += w(2) * w(3)
      integer(int32), pointer, contiguous :: place(:, :) => null()      ! (row, layout): offset of the row's run
      integer(int32), pointer, contiguous :: source(:, :) => null()     ! (entry, layout): offset of its column's
   end type sparse_t

contains

   subroutine take_sparse(reader, matrix)
      type(reader_t), intent(inout) :: reader
      type(sparse_t), intent(out) :: matrix
      integer(int32), pointer, contiguous :: flat(:)

      call take(reader, matrix%start)
      call take(reader, matrix%upper)
      call take(reader, matrix%update_start)
      call take_columns(reader, 3, matrix%updates)
      matrix%n = size(matrix%upper)
      matrix%n_entries = matrix%start(matrix%n + 1) - 1
      call take(reader, flat)
      matrix%place(1:matrix%n, 1:2) => flat
      call take(reader, flat)
      matrix%source(1:matrix%n_entries, 1:2) => flat
   end subroutine take_sparse

   pure integer function value_count(matrix)
      type(sparse_t), intent(in) :: matrix

      value_count = matrix%n_entries + matrix%n + 1
   end function value_count

   !> Crout's form: each row of the upper factor is divided by its pivot, whose inverse is returned.
   pure subroutine factorise(matrix, from_row_sums, w, inverse)
      type(sparse_t), intent(in) :: matrix
      logical, intent(in) :: from_row_sums
      real(real64), intent(inout) :: w(value_count(matrix))
      real(real64), intent(out) :: inverse(matrix%n)

      w(size(w)) = 1
      call eliminate(matrix%n, size(w), size(matrix%updates, 2), from_row_sums, matrix%start, matrix%upper, &
                     matrix%update_start, matrix%updates, w, inverse)
   end subroutine factorise

   pure subroutine eliminate(n, n_values, n_updates, from_row_sums, start, upper, update_start, updates, w, inverse)
      integer, intent(in) :: n, n_values, n_updates
      logical, intent(in) :: from_row_sums
      integer(int32), intent(in) :: start(n + 1), upper(n), update_start(n + 1), updates(3, n_updates)
      real(real64), intent(inout) :: w(n_values)
      real(real64), intent(out) :: inverse(n)
      real(real64) :: pivot
      integer :: i, k, slot

      do i = 1, n
         do k = update_start(i), update_start(i + 1) - 1
            w(updates(1, k)) = w(updates(1, k)) + w(updates(2, k))*w(updates(3, k))
         end do
         slot = n_values - n - 1 + i
         pivot = -w(slot)
         if (from_row_sums) then
            pivot = w(slot)
            !GCC$ novector
            do k = upper(i), start(i + 1) - 1
               pivot = pivot + w(k)
            end do
         end if
         pivot = 1/pivot
         inverse(i) = pivot
         w(slot) = w(slot)*pivot
         !GCC$ novector
         do k = upper(i), start(i + 1) - 1
            w(k) = w(k)*pivot
         end do
      end do
   end subroutine eliminate

   !> Solves rows `first` to `last` in place, for runs of `width` numbers (a multiple of 4).
   pure subroutine solve(matrix, first, last, layout, width, w, inverse, x)
      type(sparse_t), intent(in) :: matrix
      integer, intent(in) :: first, last, layout, width
      real(real64), intent(in) :: w(matrix%n_entries), inverse(matrix%n)
      real(real64), contiguous, intent(inout) :: x(:)
      procedure(sweep_4), pointer :: sweep
      integer :: done, piece

      done = 0
      do while (done < width)
         piece = min(32, ishft(1, bit_size(width) - 1 - leadz(width - done)))
         select case (piece)
         case (32)
            sweep => sweep_32
         case (16)
            sweep => sweep_16
         case (8)
            sweep => sweep_8
         case default
            sweep => sweep_4
         end select
         call sweep(first, last, done, matrix%n, matrix%n_entries, size(x), matrix%start, matrix%upper, &
                    matrix%place(:, layout), matrix%source(:, layout), w, inverse, x)
         done = done + piece
      end do
   end subroutine solve

   pure subroutine sweep_32(first, last, shift, n, n_entries, n_values, start, upper, place, source, w, inverse, x)
      integer, parameter :: WIDTH = 32
      include "sweep.inc"
   end subroutine sweep_32

   pure subroutine sweep_16(first, last, shift, n, n_entries, n_values, start, upper, place, source, w, inverse, x)
      integer, parameter :: WIDTH = 16
      include "sweep.inc"
   end subroutine sweep_16

   pure subroutine sweep_8(first, last, shift, n, n_entries, n_values, start, upper, place, source, w, inverse, x)
      integer, parameter :: WIDTH = 8
      include "sweep.inc"
   end subroutine sweep_8

   pure subroutine sweep_4(first, last, shift, n, n_entries, n_values, start, upper, place, source, w, inverse, x)
      integer, parameter :: WIDTH = 4
      include "sweep.inc"
   end subroutine sweep_4
end module sparse_mod
