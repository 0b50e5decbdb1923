!> Drawing a molecule for many replicates at once, when bit j of every word belongs to replicate j.
!> Four slots meet in a knock-out, in which random masks swap bits between pairs of slots. Each slot is equally
!> likely to be entered, so each replicate draws uniformly: it is an exact trajectory. The swaps only reorder a
!> replicate's pool. They make the slots alike, so that it matters little that a block shares its entrants.
!>
!> A slot holds one molecule of each block in a bundle, one after another. Each block draws its own entrants.
!> Each bit of a molecule takes `width` words: one for up to 64 replicates, or two for 128.
module knockout_mod
   use, intrinsic :: iso_fortran_env, only: int32, int64, real64
   use molecules_mod, only: pool_t
   implicit none(type, external)
   private
   public :: draw_for_bundle

   integer, parameter, public :: VECTOR = 4   ! words; a molecule is a whole number of vectors
   integer, parameter, public :: BUNDLE = 4   ! the most blocks
   integer, parameter :: ENTRANTS = 4

contains

   !> Puts a random molecule of each block, `length` words long, at `place`, `place + gap`, ...
   !> Of the four masks, the first two only stir the pool, so they may be the last two of the draw before.
   pure subroutine draw_for_bundle(pool, n_blocks, width, length, used_up, stirring, turns, rounds, place, gap, store)
      type(pool_t), intent(inout) :: pool
      integer, value :: n_blocks, width
      integer(int64), value :: length, place, gap
      logical, value :: used_up
      integer(int64), intent(in) :: stirring(width, BUNDLE, 2), turns(BUNDLE), rounds(width, BUNDLE, 2)
      integer(int64), contiguous, intent(inout) :: store(0:)
      integer(int64) :: n, base, masks(VECTOR, 4)
      integer(int32) :: slots(BUNDLE, ENTRANTS), top
      integer :: block

      n = max(pool%count, 1_int64)
      if (used_up) pool%count = pool%count - 1
      top = int((n - 1)*pool%stride, int32)
      call find_entrants(n, int(pool%stride, int32), top, turns, slots)
      base = pool%base
      do block = 1, n_blocks
         masks(:, 1) = repeated(rounds(1, block, 1), rounds(width, block, 1))
         masks(:, 2) = repeated(rounds(1, block, 2), rounds(width, block, 2))
         if (used_up .and. n >= ENTRANTS) then
            associate (allowed => merge(0_int64, -1_int64, slots(block, 1) == top))
               masks(:, 3) = iand(repeated(stirring(1, block, 1), stirring(width, block, 1)), allowed)
               masks(:, 4) = iand(repeated(stirring(1, block, 2), stirring(width, block, 2)), allowed)
            end associate
            call knock_out_and_refill(length, masks, base + slots(block, 1), base + slots(block, 2), &
                                      base + slots(block, 3), base + slots(block, 4), base + top, place, store)
         else
            call plain_draw(length, n, (masks(:2, 1)), (masks(:2, 2)), base + slots(block, :), &
                            base + merge(top, slots(block, 1), used_up), place, store)
         end if
         base = base + length
         place = place + gap
      end do
   end subroutine draw_for_bundle

   pure function repeated(first, second)
      integer(int64), intent(in) :: first, second
      integer(int64) :: repeated(VECTOR)

      repeated = [first, second, first, second]
   end function repeated

   !> The entrants are a random start and stride round the pool, as fractions of a turn that wrap in 32 bits. The
   !> stride is long enough to keep them distinct, and sharing it leaves the blocks uncorrelated.
   !> If the top of the stack is among them, it comes first.
   pure subroutine find_entrants(n, slot_words, top, turns, slots)
      integer(int64), value :: n
      integer(int32), value :: slot_words, top
      integer(int64), intent(in) :: turns(BUNDLE)
      integer(int32), intent(out) :: slots(BUNDLE, ENTRANTS)
      integer(int32), parameter :: QUARTER_TURN = 2**30
      integer(int32) :: stride, turn, a, b, c, d
      real(real64) :: scale, middle
      integer :: block

      stride = QUARTER_TURN - merge(int(ibits(turns(1), 32, 29), int32), 0, n >= 8)
      if (n < ENTRANTS) stride = 2*stride
      scale = n*2.0_real64**(-32)
      middle = n*(0.5_real64 + 2.0_real64**(-33))
      !GCC$ unroll 1
      do block = 1, BUNDLE
         turn = int(turns(block), int32)
         a = slot_words*int(middle + scale*turn, int32)
         b = slot_words*int(middle + scale*(turn + stride), int32)
         c = slot_words*int(middle + scale*(turn + 2*stride), int32)
         d = slot_words*int(middle + scale*(turn + 3*stride), int32)
         slots(block, 1) = merge(top, a, max(b, c, d) == top)
         slots(block, 2) = merge(a, b, b == top)
         slots(block, 3) = merge(a, c, c == top)
         slots(block, 4) = merge(a, d, d == top)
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
   !> newest molecule, and so the least like the rest. If it is itself the first entrant, masks 3 and 4 are zero.
   pure subroutine knock_out_and_refill(length, masks, a, b, c, d, top, winner, store)
      integer(int64), value :: length, a, b, c, d, top, winner
      integer(int64), intent(in) :: masks(0:VECTOR - 1, 4)
      integer(int64), contiguous, intent(inout) :: store(0:)
      integer(int64) :: w, x, y, z, t, i, j

      do i = 0, length - 1, VECTOR
         !GCC$ ivdep
         !GCC$ unroll 1
         do j = 0, VECTOR - 1
            w = store(a + i + j)
            x = store(b + i + j)
            y = store(c + i + j)
            z = store(d + i + j)
            t = store(top + i + j)
            call swap(w, x, masks(j, 1))
            call swap(y, z, masks(j, 1))
            call swap(w, y, masks(j, 2))
            call swap(t, x, masks(j, 3))
            call swap(t, z, masks(j, 4))
            call swap(x, y, masks(j, 4))
            store(winner + i + j) = w
            store(a + i + j) = t
            store(b + i + j) = x
            store(c + i + j) = y
            store(d + i + j) = z
         end do
      end do
   end subroutine knock_out_and_refill

   !> For a copy, or a pool too small for four entrants.
   pure subroutine plain_draw(length, n, semifinal, final, slots, refill, winner, store)
      integer(int64), value :: length, n, refill, winner
      integer(int64), intent(in) :: semifinal(0:1), final(0:1), slots(ENTRANTS)
      integer(int64), contiguous, intent(inout) :: store(0:)
      integer(int64) :: i, word

      do i = 0, length - 1
         word = iand(i, 1_int64)
         if (n >= 2) call swap(store(slots(1) + i), store(slots(2) + i), semifinal(word))
         if (n >= ENTRANTS) call swap(store(slots(3) + i), store(slots(4) + i), semifinal(word))
         if (n >= ENTRANTS) call swap(store(slots(1) + i), store(slots(3) + i), final(word))
         store(winner + i) = store(slots(1) + i)
         store(slots(1) + i) = store(refill + i)
      end do
   end subroutine plain_draw
end module knockout_mod
