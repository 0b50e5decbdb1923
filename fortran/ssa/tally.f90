!> Counts the outcomes of a probe in a bit-sliced pool, for the 64 replicates of one word at once.
module tally_mod
   use, intrinsic :: iso_fortran_env, only: int32, int64
   implicit none(type, external)
   private
   public :: tally_outcomes

   integer, parameter :: FEW_PLANES = 6   ! up to 2**6 outcomes are counted in the bytes of words
   integer, parameter :: BYTE_LIMIT = 255
   integer(int64), parameter :: LOW_BITS = int(z"0101010101010101", int64)

contains

   !> Bit b of molecule i is words(i × stride + b × width). tally(replicate, outcome) starts as zeros.
   pure subroutine tally_outcomes(words, n, stride, width, weights, tally)
      integer(int64), contiguous, intent(in) :: words(0:)
      integer(int64), intent(in) :: n, stride
      integer, intent(in) :: width
      integer(int32), intent(in) :: weights(0:)
      integer, intent(inout) :: tally(0:, 0:)
      integer(int64) :: sums(BYTE_LIMIT, 0:16), first
      integer :: n_planes, batch

      n_planes = bit_size(batch) - leadz(size(tally, 2) - 1)
      do first = 0, n - 1, BYTE_LIMIT
         batch = int(min(int(BYTE_LIMIT, int64), n - first))
         call weighted_sums(batch, words(first*stride:), stride, width, weights, n_planes, sums)
         if (n_planes <= FEW_PLANES) then
            call count_by_outcome(batch, n_planes, sums, tally)
         else
            call count_by_replicate(batch, n_planes, sums, tally)
         end if
      end do
   end subroutine tally_outcomes

   !> Ripple-carry addition; sums(i, p) holds binary digit p of molecule i's outcome.
   pure subroutine weighted_sums(n, words, stride, width, weights, n_planes, sums)
      integer, intent(in) :: n, width, n_planes
      integer(int64), contiguous, intent(in) :: words(0:)
      integer(int64), intent(in) :: stride
      integer(int32), intent(in) :: weights(0:)
      integer(int64), intent(out) :: sums(BYTE_LIMIT, 0:n_planes - 1)
      integer(int64) :: carry(BYTE_LIMIT)
      integer :: bit, digit, plane

      sums(:n, :) = 0
      do bit = 0, size(weights) - 1
         do digit = 0, n_planes - 1
            if (.not. btest(weights(bit), digit)) cycle
            carry(:n) = words(bit*width:bit*width + (n - 1)*stride:stride)
            do plane = digit, n_planes - 1
               sums(:n, plane) = ieor(sums(:n, plane), carry(:n))
               carry(:n) = iand(not(sums(:n, plane)), carry(:n))
            end do
         end do
      end do
   end subroutine weighted_sums

   pure subroutine count_by_outcome(n, n_planes, sums, tally)
      integer, intent(in) :: n, n_planes
      integer(int64), intent(in) :: sums(BYTE_LIMIT, 0:n_planes - 1)
      integer, intent(inout) :: tally(0:, 0:)
      integer(int64) :: matches(BYTE_LIMIT), bytes
      integer :: outcome, plane, shift, byte

      do outcome = 0, size(tally, 2) - 1
         matches(:n) = -1
         do plane = 0, n_planes - 1
            matches(:n) = iand(matches(:n), ieor(sums(:n, plane), merge(0_int64, -1_int64, btest(outcome, plane))))
         end do
         if (iany(matches(:n)) == 0) cycle
         do shift = 0, 7
            bytes = sum(iand(shiftr(matches(:n), shift), LOW_BITS))
            do byte = 0, 7
               tally(8*byte + shift, outcome) = tally(8*byte + shift, outcome) + int(ibits(bytes, 8*byte, 8))
            end do
         end do
      end do
   end subroutine count_by_outcome

   pure subroutine count_by_replicate(n, n_planes, sums, tally)
      integer, intent(in) :: n, n_planes
      integer(int64), intent(in) :: sums(BYTE_LIMIT, 0:n_planes - 1)
      integer, intent(inout) :: tally(0:, 0:)
      integer(int64) :: outcomes(BYTE_LIMIT)
      integer :: lane, plane, i

      do lane = 0, 63
         outcomes(:n) = 0
         do plane = 0, n_planes - 1
            outcomes(:n) = ior(outcomes(:n), shiftl(iand(shiftr(sums(:n, plane), lane), 1_int64), plane))
         end do
         do i = 1, n
            tally(lane, outcomes(i)) = tally(lane, outcomes(i)) + 1
         end do
      end do
   end subroutine count_by_replicate
end module tally_mod
