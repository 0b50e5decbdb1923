!> A block of replicates that share a clock, one bit each. Each bit of a molecule becomes `width` words, so an atom
!> map is only addressing. A vector holds one bit of 256 replicates or four bits of 64.
module sliced_labels_mod
   use, intrinsic :: iso_fortran_env, only: int32, int64, real64
   use knockout_mod, only: knock_out_and_refill, swap_molecules, copy_molecule, ENTRANTS, ROUNDS, VECTOR
   use molecules_mod, only: labels_t, pool_t, USE_UP, INPUT
   use random_mod, only: below, BUFFER_WORDS
   use tally_mod, only: tally_outcomes
   implicit none(type, external)
   private
   public :: sliced_labels_t

   integer(int64), parameter :: LOW_HALF = maskr(32, int64)

   type, extends(labels_t) :: sliced_labels_t
      integer :: replicates = 0
      integer :: width = 0
      !> For a channel that moves one molecule unchanged, the pools from and to; otherwise zeros.
      integer, allocatable :: transfers(:, :)
   contains
      procedure :: prepare, replay, supply, observe
   end type sliced_labels_t

contains

   subroutine prepare(self)
      class(sliced_labels_t), intent(inout) :: self
      integer :: channel, bit

      self%width = merge(1, VECTOR, self%replicates <= 64)
      allocate (self%pools(self%n_pools))
      self%pools%stride = VECTOR*((self%width*self%bits(:self%n_pools) + VECTOR - 1)/VECTOR)
      self%hand_words = self%width*self%hand_bits
      allocate (self%transfers(2, size(self%first_draw) - 1), source=0)
      do channel = 1, size(self%transfers, 2)
         if (self%first_draw(channel + 1) - self%first_draw(channel) /= 1) cycle
         if (self%first_product(channel + 1) - self%first_product(channel) /= 1) cycle
         associate (draw => self%draws(:, self%first_draw(channel)), made => self%products(:, self%first_product(channel)))
            if (draw(2) /= USE_UP .or. draw(4) /= 1 .or. made(2) /= 1 .or. draw(1) == made(1)) cycle
            if (self%bits(draw(1)) /= self%bits(made(1))) cycle
            if (any([(self%origins(made(3) + bit) /= bit, bit=0, self%bits(made(1)) - 1)])) cycle
            self%transfers(:, channel) = [draw(1), made(1)]
         end associate
      end do
   end subroutine prepare

   subroutine replay(self, events, done)
      class(sliced_labels_t), intent(inout) :: self
      integer(int32), contiguous, intent(in) :: events(:)
      integer, intent(inout) :: done
      integer(int64) :: place
      integer :: channel, i, j
      logical :: full

      full = .false.
      do while (done < size(events) .and. .not. full)
         done = done + 1
         channel = events(done)
         if (self%transfers(1, channel) /= 0) then
            call push(self%pools(self%transfers(2, channel)), place, full)
            call draw(self, self%transfers(1, channel), .true., place)
            cycle
         end if
         do i = self%first_draw(channel), self%first_draw(channel + 1) - 1
            place = self%hand + self%width*self%draws(3, i)
            if (self%draws(2, i) == INPUT) then
               call supply(self, self%draws(1, i), place)
            else
               do j = 1, self%draws(4, i)
                  call draw(self, self%draws(1, i), self%draws(2, i) == USE_UP, place)
               end do
            end if
         end do
         do i = self%first_product(channel), self%first_product(channel + 1) - 1
            do j = 1, self%products(2, i)
               call push(self%pools(self%products(1, i)), place, full)
               call assemble(self%width, self%bits(self%products(1, i)), self%origins(self%products(3, i):), &
                             self%hand_bits, self%store(self%hand:), self%store(place:))
            end do
         end do
      end do
   end subroutine replay

   !> Counts one more molecule, and says where it goes.
   pure subroutine push(pool, place, full)
      type(pool_t), intent(inout) :: pool
      integer(int64), intent(out) :: place
      logical, intent(inout) :: full

      place = pool%base + pool%stride*max(pool%count, 0_int64)
      pool%count = pool%count + 1
      if (pool%count > pool%limit) full = .true.
   end subroutine push

   pure subroutine assemble(width, n_bits, origins, hand_bits, hand, molecule)
      integer, intent(in) :: width, n_bits, hand_bits
      integer(int32), intent(in) :: origins(0:n_bits - 1)
      integer(int64), intent(in) :: hand(0:width*hand_bits - 1)
      integer(int64), intent(out) :: molecule(0:width*n_bits - 1)
      integer :: bit

      if (width == 1) then
         do bit = 0, n_bits - 1
            molecule(bit) = hand(origins(bit))
         end do
      else
         do bit = 0, n_bits - 1
            molecule(VECTOR*bit:VECTOR*bit + VECTOR - 1) = hand(VECTOR*origins(bit):VECTOR*origins(bit) + VECTOR - 1)
         end do
      end if
   end subroutine assemble

   !> Puts a random molecule of a pool at `place`. The entrants are a random start and stride round the pool.
   subroutine draw(self, species, used_up, place)
      type(sliced_labels_t), intent(inout) :: self
      integer, intent(in) :: species
      logical, intent(in) :: used_up
      integer(int64), intent(in) :: place
      integer(int64) :: masks(VECTOR, ROUNDS), slots(ENTRANTS), n, stride, top, random
      integer :: i

      if (self%random%used + VECTOR*ROUNDS >= BUFFER_WORDS) call self%random%refill()
      associate (pool => self%pools(species), used => self%random%used)
         if (self%width == 1) then
            do i = 1, ROUNDS
               masks(:, i) = self%random%buffer(used + i)
            end do
         else
            call copy_molecule(int(ROUNDS, int64), self%random%buffer(used + 1:), masks)
         end if
         used = used + self%width*ROUNDS + 1
         random = self%random%buffer(used)
         n = max(pool%count, 1_int64)
         stride = 1 + below((n - 1)/(ENTRANTS - 1), iand(random, LOW_HALF))
         slots(1) = below(n, shiftr(random, 32))
         do i = 2, ENTRANTS
            slots(i) = slots(i - 1) + stride
            slots(i) = slots(i) - iand(n, shifta(n - 1 - slots(i), 63))
         end do
         top = pool%base + pool%stride*(n - 1)
         slots = pool%base + pool%stride*slots
         if (used_up .and. maxval(slots) < top) then
            call knock_out_and_refill(pool%stride/VECTOR, masks, self%store(slots(1):), self%store(slots(2):), &
                                      self%store(slots(3):), self%store(slots(4):), self%store(top:), &
                                      self%store(place:))
         else
            call plain_draw(pool%stride/VECTOR, n, masks, slots, merge(top, slots(1), used_up), place, self%store)
         end if
         if (used_up) pool%count = pool%count - 1
      end associate
   end subroutine draw

   !> For a copy, or when the top of the stack is an entrant, as it always is in a pool of four or fewer.
   pure subroutine plain_draw(n_vectors, n, masks, slots, refill, place, store)
      integer(int64), intent(in) :: n_vectors, n, masks(VECTOR, ROUNDS), slots(ENTRANTS), refill, place
      integer(int64), contiguous, intent(inout) :: store(0:)

      if (n >= 2) call swap_molecules(n_vectors, masks(:, 1), store(slots(1):), store(slots(2):))
      if (n >= 4) call swap_molecules(n_vectors, masks(:, 1), store(slots(3):), store(slots(4):))
      if (n >= 4) call swap_molecules(n_vectors, masks(:, 2), store(slots(1):), store(slots(3):))
      call copy_molecule(n_vectors, store(slots(1):), store(place:))
      if (refill /= slots(1)) call copy_molecule(n_vectors, store(refill:), store(slots(1):))
   end subroutine plain_draw

   subroutine supply(self, species, place)
      class(sliced_labels_t), intent(inout) :: self
      integer, intent(in) :: species
      integer(int64), intent(in) :: place
      integer(int64) :: waiting, chosen, changed, first
      integer :: word, i, trial, bit

      self%store(place:place + self%width*self%bits(species) - 1) = 0
      do word = 0, self%width - 1
         waiting = -1
         first = place + word
         do i = self%first_component(species), self%first_component(species) + self%n_active(species) - 1
            chosen = at_random(self, waiting, self%chance(i))
            waiting = ieor(waiting, chosen)
            associate (component => self%components(:, self%active(i)))
               do bit = 0, self%bits(species) - 1
                  associate (bits => self%store(first + self%width*bit))
                     bits = ior(bits, iand(chosen, -int(self%likeliest(component(2) + bit), int64)))
                  end associate
               end do
               do trial = component(3), component(4)
                  changed = at_random(self, chosen, self%numbers(self%trials(4, trial)))
                  do bit = 0, self%trials(2, trial) - 1
                     associate (bits => self%store(first + self%width*(self%trials(1, trial) + bit)))
                        bits = merge_bits(-int(ibits(self%trials(3, trial), bit, 1), int64), bits, changed)
                     end associate
                  end do
               end do
            end associate
         end do
      end do
   end subroutine supply

   !> Keeps each set bit of `among` with this chance. Each bit compares a random number with the chance, one binary
   !> digit at a time, and is decided at the first digit that differs.
   integer(int64) function at_random(self, among, chance) result(kept)
      type(sliced_labels_t), intent(inout) :: self
      integer(int64), intent(in) :: among
      real(real64), intent(in) :: chance
      integer(int64) :: digits, undecided, differs

      kept = among
      if (chance >= 1) return
      kept = 0
      undecided = among
      digits = shiftl(int(chance*2.0_real64**63, int64), 1)
      do while (undecided /= 0 .and. digits /= 0)
         differs = iand(undecided, self%random%word())
         kept = ior(kept, iand(differs, shifta(digits, 63)))
         undecided = ieor(undecided, differs)
         digits = shiftl(digits, 1)
      end do
   end function at_random

   subroutine observe(self, probe, mean, variance)
      class(sliced_labels_t), intent(inout) :: self
      integer, intent(in) :: probe
      real(real64), contiguous, intent(inout) :: mean(0:), variance(0:)
      integer, allocatable :: tally(:, :)
      real(real64), allocatable :: sums(:), squares(:)
      integer(int64) :: n
      integer :: word, lanes, outcome

      allocate (tally(0:63, 0:size(mean) - 1))
      allocate (sums(0:size(mean) - 1), squares(0:size(mean) - 1), source=0.0_real64)
      associate (pool => self%pools(self%probes(1, probe)), first => self%probes(3, probe))
         n = max(pool%count, 1_int64)
         do word = 0, (self%replicates - 1)/64
            lanes = min(64, self%replicates - 64*word)
            tally(:, :) = 0
            call tally_outcomes(self%store(pool%base + word:), n, pool%stride, self%width, &
                                self%weights(first:first + self%bits(self%probes(1, probe)) - 1), tally)
            do outcome = 0, size(mean) - 1
               sums(outcome) = sums(outcome) + sum(int(tally(:lanes - 1, outcome), int64))
               squares(outcome) = squares(outcome) + sum(real(tally(:lanes - 1, outcome), real64)**2)
            end do
         end do
      end associate
      mean = mean + sums/(self%replicates*n)
      variance = variance + max(0.0_real64, squares - sums**2/self%replicates)/max(1, self%replicates - 1)/n**2
   end subroutine observe
end module sliced_labels_mod
