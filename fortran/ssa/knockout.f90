!> Drawing a molecule for many replicates at once, when bit j of every word belongs to replicate j.
!> Four slots meet in a knock-out, in which random masks swap bits between pairs of slots. Each slot is equally
!> likely to be entered, so each replicate draws uniformly: it is an exact trajectory. The swaps only reorder a
!> replicate's pool. They make the slots alike, so that it matters little that a block shares its entrants.
!>
!> A slot holds one molecule of each block in a bundle, one after another. Each block draws its own entrants.
module knockout_mod
   use, intrinsic :: iso_fortran_env, only: int32, int64, real64
   use molecules_mod, only: pool_t
   implicit none(type, external)
   private
   public :: draw_for_bundle

   integer, parameter, public :: VECTOR = 4   ! words; a molecule is a whole number of vectors
   integer, parameter, public :: BUNDLE = 4   ! the most blocks
   !> A draw reads five rows of random words: two masks, the entrants, two masks. The first two only stir the pool,
   !> so they may be the last two of the draw before.
   integer, parameter, public :: ROWS_READ = 5, ROWS_USED = 3
   integer, parameter :: ENTRANTS = 4

contains

   !> Puts a random molecule of each block, `length` words long, at `place`, `place + gap`, ...
   pure subroutine draw_for_bundle(pool, n_blocks, length, used_up, random, place, gap, store)
      type(pool_t), intent(inout) :: pool
      integer, value :: n_blocks
      integer(int64), value :: length, place, gap
      logical, value :: used_up
      integer(int64), intent(in) :: random(BUNDLE, ROWS_READ)
      integer(int64), contiguous, intent(inout) :: store(0:)
      integer(int64) :: n, stirred(BUNDLE, 2)
      integer(int32) :: slots(BUNDLE, ENTRANTS), top
      integer :: block

      n = max(pool%count, 1_int64)
      if (used_up) pool%count = pool%count - 1
      top = int((n - 1)*pool%stride, int32)
      call find_entrants(n, int(pool%stride, int32), top, random, slots, stirred)
      if (used_up .and. n >= ENTRANTS) then
         call knock_out_and_refill(n_blocks, length, random(:, 4:5), stirred, slots, pool%base, pool%base + top, &
                                   place, gap, store)
         return
      end if
      do block = 1, n_blocks
         call plain_draw(length, n, random(block, 4), random(block, 5), pool%base + slots(block, :), &
                         pool%base + merge(top, slots(block, 1), used_up), &
                         place + (block - 1)*(gap - length), store((block - 1)*length:))
      end do
   end subroutine draw_for_bundle

   !> The entrants are a random start and stride round the pool, as fractions of a turn that wrap in 32 bits. The
   !> stride is long enough to keep them distinct, and sharing it leaves the blocks uncorrelated.
   !> If the top of the stack is among them, it comes first and is not stirred in.
   pure subroutine find_entrants(n, slot_words, top, random, slots, stirred)
      integer(int64), value :: n
      integer(int32), value :: slot_words, top
      integer(int64), intent(in) :: random(BUNDLE, ROWS_READ)
      integer(int32), intent(out) :: slots(BUNDLE, ENTRANTS)
      integer(int64), intent(out) :: stirred(BUNDLE, 2)
      integer(int32), parameter :: QUARTER_TURN = 2**30
      integer(int32) :: stride, turn, a, b, c, d, at_top
      real(real64) :: scale, middle
      integer :: block

      stride = QUARTER_TURN - merge(int(ibits(random(1, 3), 32, 29), int32), 0, n >= 8)
      if (n < ENTRANTS) stride = 2*stride
      scale = n*2.0_real64**(-32)
      middle = n*(0.5_real64 + 2.0_real64**(-33))
      !GCC$ unroll 1
      do block = 1, BUNDLE
         turn = int(random(block, 3), int32)
         a = slot_words*int(middle + scale*turn, int32)
         b = slot_words*int(middle + scale*(turn + stride), int32)
         c = slot_words*int(middle + scale*(turn + 2*stride), int32)
         d = slot_words*int(middle + scale*(turn + 3*stride), int32)
         at_top = merge(-1, 0, max(a, b, c, d) == top)
         slots(block, 1) = merge(top, a, at_top /= 0)
         slots(block, 2) = merge(a, b, b == top)
         slots(block, 3) = merge(a, c, c == top)
         slots(block, 4) = merge(a, d, d == top)
         stirred(block, 1) = iand(random(block, 1), int(not(at_top), int64))
         stirred(block, 2) = iand(random(block, 2), int(not(at_top), int64))
      end do
   end subroutine find_entrants

   elemental subroutine swap(a, b, mask)
      integer(int64), intent(inout) :: a, b
      integer(int64), intent(in) :: mask
      integer(int64) :: difference

      difference = iand(ieor(a, b), mask)
      a = ieor(a, difference)
      b = ieor(b, difference)
   end subroutine swap

   !> The top of the stack takes the winner's place, and is then spread over all four slots: it is usually the
   !> newest molecule, and so the least like the rest.
   pure subroutine knock_out_and_refill(n_blocks, length, rounds, stirred, slots, base, top, winner, gap, store)
      integer, value :: n_blocks
      integer(int64), value :: length, base, top, winner, gap
      integer(int64), intent(in) :: rounds(BUNDLE, 2), stirred(BUNDLE, 2)
      integer(int32), intent(in) :: slots(BUNDLE, ENTRANTS)
      integer(int64), contiguous, intent(inout) :: store(0:)
      integer(int64) :: w, x, y, z, t, first, i, j
      integer :: block

      do block = 1, n_blocks
         do first = 0, length - 1, VECTOR
            i = first + (block - 1)*length
            !GCC$ ivdep
            !GCC$ unroll 1
            do j = 0, VECTOR - 1
               w = store(base + i + slots(block, 1) + j)
               x = store(base + i + slots(block, 2) + j)
               y = store(base + i + slots(block, 3) + j)
               z = store(base + i + slots(block, 4) + j)
               t = store(top + i + j)
               call swap(w, x, rounds(block, 1))
               call swap(y, z, rounds(block, 1))
               call swap(w, y, rounds(block, 2))
               call swap(t, x, stirred(block, 1))
               call swap(t, z, stirred(block, 2))
               call swap(x, y, stirred(block, 2))
               store(winner + first + (block - 1)*gap + j) = w
               store(base + i + slots(block, 1) + j) = t
               store(base + i + slots(block, 2) + j) = x
               store(base + i + slots(block, 3) + j) = y
               store(base + i + slots(block, 4) + j) = z
            end do
         end do
      end do
   end subroutine knock_out_and_refill

   !> For a copy, or a pool too small for four entrants.
   pure subroutine plain_draw(length, n, semifinal, final, slots, refill, winner, store)
      integer(int64), value :: length, n, semifinal, final, refill, winner
      integer(int64), intent(in) :: slots(ENTRANTS)
      integer(int64), contiguous, intent(inout) :: store(0:)
      integer(int64) :: i

      do i = 0, length - 1
         if (n >= 2) call swap(store(slots(1) + i), store(slots(2) + i), semifinal)
         if (n >= ENTRANTS) call swap(store(slots(3) + i), store(slots(4) + i), semifinal)
         if (n >= ENTRANTS) call swap(store(slots(1) + i), store(slots(3) + i), final)
         store(winner + i) = store(slots(1) + i)
         store(slots(1) + i) = store(refill + i)
      end do
   end subroutine plain_draw
end module knockout_mod
