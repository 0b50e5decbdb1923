!> Drawing a molecule for many replicates at once, when bit j of every word belongs to replicate j.
!> Four slots meet in a knock-out, in which random masks swap bits between pairs of slots. Each slot is equally
!> likely to be entered, so each replicate draws uniformly: it is an exact trajectory. The swaps only reorder a
!> replicate's pool. They make the slots alike, so that it matters little that a block shares its entrants.
!>
!> A slot holds one molecule of each block in a bundle, one after another. Each block draws its own entrants.
module knockout_mod
   use, intrinsic :: iso_fortran_env, only: int64
   use molecules_mod, only: pool_t
   use random_mod, only: below
   implicit none(type, external)
   private
   public :: draw_for_bundle

   integer, parameter, public :: VECTOR = 4   ! words; a molecule is a whole number of vectors
   integer, parameter, public :: BUNDLE = 4   ! the most blocks
   !> A draw reads five rows of random words: two masks, the entrants, two masks. The first two only stir the pool,
   !> so they may be the last two of the draw before.
   integer, parameter, public :: ROWS_READ = 5, ROWS_USED = 3
   integer, parameter :: ENTRANTS = 4
   integer(int64), parameter :: LOW_HALF = maskr(32, int64)

contains

   !> Puts a random molecule of each block, `length` words long, at `place`, `place + length`, ...
   pure subroutine draw_for_bundle(pool, n_blocks, length, used_up, random, place, store)
      type(pool_t), intent(inout) :: pool
      integer, value :: n_blocks
      integer(int64), value :: length, place
      logical, value :: used_up
      integer(int64), intent(in) :: random(BUNDLE, ROWS_READ)
      integer(int64), contiguous, intent(inout) :: store(0:)
      integer(int64) :: n, all_slots, top, stride, offset, slots(BUNDLE, ENTRANTS)
      integer :: block, entrant

      ! The entrants are a random start and stride round the pool. Sharing the stride leaves the blocks uncorrelated.
      n = max(pool%count, 1_int64)
      if (used_up) pool%count = pool%count - 1
      all_slots = n*pool%stride
      top = pool%base + all_slots - pool%stride
      stride = pool%stride*(1 + below((n - 1)/(ENTRANTS - 1), iand(random(1, 3), LOW_HALF)))
      do block = 1, BUNDLE
         slots(block, 1) = pool%base + pool%stride*below(n, shiftr(random(block, 3), 32))
         do entrant = 2, ENTRANTS
            offset = slots(block, entrant - 1) + stride
            slots(block, entrant) = offset - iand(all_slots, shifta(top - offset, 63))
         end do
      end do
      offset = 0
      do block = 1, n_blocks
         associate (a => slots(block, 1), b => slots(block, 2), c => slots(block, 3), d => slots(block, 4))
            if (used_up .and. a /= top .and. b /= top .and. c /= top .and. d /= top) then
               call knock_out_and_refill(length, random(block, 4), random(block, 5), random(block, 1), random(block, 2), &
                                         a, b, c, d, top, place, store(offset:))
            else
               call plain_draw(length, n, random(block, 4), random(block, 5), a, b, c, d, merge(top, a, used_up), &
                               place, store(offset:))
            end if
         end associate
         offset = offset + length
      end do
   end subroutine draw_for_bundle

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
   pure subroutine knock_out_and_refill(length, semifinal, final, first_spread, second_spread, a, b, c, d, top, winner, &
                                        store)
      integer(int64), value :: length, semifinal, final, first_spread, second_spread, a, b, c, d, top, winner
      integer(int64), contiguous, intent(inout) :: store(0:)
      integer(int64) :: w, x, y, z, t, i, j

      i = 0
      do
         !GCC$ ivdep
         !GCC$ unroll 1
         do j = 0, VECTOR - 1
            w = store(a + i + j)
            x = store(b + i + j)
            y = store(c + i + j)
            z = store(d + i + j)
            t = store(top + i + j)
            call swap(w, x, semifinal)
            call swap(y, z, semifinal)
            call swap(w, y, final)
            call swap(t, x, first_spread)
            call swap(t, z, second_spread)
            call swap(x, y, second_spread)
            store(winner + i + j) = w
            store(a + i + j) = t
            store(b + i + j) = x
            store(c + i + j) = y
            store(d + i + j) = z
         end do
         i = i + VECTOR
         if (i == length) exit
      end do
   end subroutine knock_out_and_refill

   !> For a copy, or when the top of the stack is an entrant, as it always is in a pool of four or fewer.
   pure subroutine plain_draw(length, n, semifinal, final, a, b, c, d, refill, winner, store)
      integer(int64), value :: length, n, semifinal, final, a, b, c, d, refill, winner
      integer(int64), contiguous, intent(inout) :: store(0:)
      integer(int64) :: i

      do i = 0, length - 1
         if (n >= 2) call swap(store(a + i), store(b + i), semifinal)
         if (n >= ENTRANTS) call swap(store(c + i), store(d + i), semifinal)
         if (n >= ENTRANTS) call swap(store(a + i), store(c + i), final)
         store(winner + i) = store(a + i)
         store(a + i) = store(refill + i)
      end do
   end subroutine plain_draw
end module knockout_mod
