!> Replicates that share a clock, one bit each. Each bit of a molecule becomes a word or two that serve a block of
!> up to 128 replicates, so an atom map is only addressing. A bundle of independent blocks takes each event together.
module sliced_labels_mod
   use, intrinsic :: iso_fortran_env, only: int32, int64, real64
   use knockout_mod, only: draw_for_bundle, BUNDLE, VECTOR
   use molecules_mod, only: labels_t, push, USE_UP, INPUT
   use random_mod, only: BUFFER_WORDS
   use tally_mod, only: tally_outcomes
   implicit none(type, external)
   private
   public :: sliced_labels_t, BUNDLE

   type, extends(labels_t) :: sliced_labels_t
      integer, allocatable :: replicates(:)        ! of each block
      integer :: width = 0                         ! words a bit
      integer :: mask_words = 0                    ! random words in a draw's pair of masks
      integer(int64) :: hand_length = 0            ! words in one block's hand
      integer(int64), allocatable :: length(:)     ! words in one block's molecule, by species
      !> For a channel that moves one molecule unchanged, the pools from and to; otherwise zeros.
      integer, allocatable :: transfers(:, :)
      integer, allocatable :: gathers(:), first_gather(:)   ! the origins of each product, padded to its length
   contains
      procedure :: prepare, replay, supply, observe
   end type sliced_labels_t

contains

   subroutine prepare(self)
      class(sliced_labels_t), intent(inout) :: self
      integer :: channel, i

      self%width = (maxval(self%replicates) + 63)/64
      self%mask_words = 2*BUNDLE*self%width
      self%hand_length = self%width*self%hand_bits
      self%length = VECTOR*((self%width*self%bits + VECTOR - 1)/VECTOR)
      allocate (self%pools(self%n_pools))
      self%pools%stride = size(self%replicates)*self%length(:self%n_pools)
      self%hand_words = size(self%replicates)*self%hand_length
      allocate (self%first_gather(size(self%products, 2) + 1), source=1)
      do i = 1, size(self%products, 2)
         self%first_gather(i + 1) = self%first_gather(i) + int(self%length(self%products(1, i)))
      end do
      allocate (self%gathers(self%first_gather(size(self%first_gather)) - 1))
      allocate (self%transfers(2, size(self%first_draw) - 1), source=0)
      do channel = 1, size(self%transfers, 2)
         call prepare_channel(self, channel)
      end do
   end subroutine prepare

   subroutine prepare_channel(self, channel)
      type(sliced_labels_t), intent(inout) :: self
      integer, intent(in) :: channel
      integer :: i, word, bit, origin
      logical :: unchanged

      associate (draws => self%draws(:, self%first_draw(channel):self%first_draw(channel + 1) - 1))
         unchanged = size(draws, 2) == 1 .and. self%first_product(channel + 1) - self%first_product(channel) == 1
         do i = self%first_product(channel), self%first_product(channel + 1) - 1
            associate (made => self%products(:, i), n_bits => self%bits(self%products(1, i)))
               do word = 0, int(self%length(made(1))) - 1
                  bit = min(word/self%width, n_bits - 1)
                  origin = self%origins(made(3) + bit)
                  self%gathers(self%first_gather(i) + word) = self%width*origin + mod(word, self%width)
                  unchanged = unchanged .and. origin == bit
               end do
               unchanged = unchanged .and. draws(2, 1) == USE_UP .and. draws(4, 1) == 1 .and. made(2) == 1
               unchanged = unchanged .and. draws(1, 1) /= made(1) .and. self%bits(draws(1, 1)) == n_bits
               if (unchanged) self%transfers(:, channel) = [draws(1, 1), made(1)]
            end associate
         end do
      end associate
   end subroutine prepare_channel

   subroutine replay(self, events, done)
      class(sliced_labels_t), intent(inout) :: self
      integer(int32), contiguous, intent(in) :: events(:)
      integer, intent(inout) :: done
      integer(int64) :: place
      integer :: channel, i, j, n_blocks
      logical :: full

      full = .false.
      n_blocks = size(self%replicates)
      do while (done < size(events) .and. .not. full)
         done = done + 1
         channel = events(done)
         if (self%transfers(1, channel) /= 0) then
            associate (pool => self%pools(self%transfers(2, channel)))
               call push(pool, (pool%stride), place, full)
            end associate
            call draw(self, self%transfers(1, channel), .true., place, self%length(self%transfers(1, channel)))
            cycle
         end if
         do i = self%first_draw(channel), self%first_draw(channel + 1) - 1
            place = self%hand + self%width*self%draws(3, i)
            if (self%draws(2, i) == INPUT) then
               call supply(self, self%draws(1, i), place)
            else
               do j = 1, self%draws(4, i)
                  call draw(self, self%draws(1, i), self%draws(2, i) == USE_UP, place, self%hand_length)
               end do
            end if
         end do
         do i = self%first_product(channel), self%first_product(channel + 1) - 1
            associate (pool => self%pools(self%products(1, i)))
               do j = 1, self%products(2, i)
                  call push(pool, (pool%stride), place, full)
                  call assemble(n_blocks, self%first_gather(i + 1) - self%first_gather(i), &
                                self%gathers(self%first_gather(i):), self%hand_length, self%store(self%hand:), &
                                self%store(place:))
               end do
            end associate
         end do
      end do
   end subroutine replay

   subroutine draw(self, species, used_up, place, gap)
      type(sliced_labels_t), intent(inout) :: self
      integer, value :: species
      logical, value :: used_up
      integer(int64), value :: place, gap
      integer :: first

      if (self%random%used + 2*self%mask_words + BUNDLE > BUFFER_WORDS) call self%random%refill()
      first = self%random%used + 1
      self%random%used = self%random%used + self%mask_words + BUNDLE
      call draw_for_bundle(self%pools(species), size(self%replicates), self%width, self%length(species), used_up, &
                           self%random%buffer(first:), self%random%buffer(first + self%mask_words:), &
                           self%random%buffer(self%random%used + 1:), place, gap, self%store)
   end subroutine draw

   !> Each block has a hand of its own.
   pure subroutine assemble(n_blocks, length, gathers, hand_length, hands, molecules)
      integer, value :: n_blocks, length
      integer(int64), value :: hand_length
      integer, intent(in) :: gathers(length)
      integer(int64), intent(in) :: hands(0:hand_length - 1, n_blocks)
      integer(int64), intent(out) :: molecules(length, n_blocks)
      integer :: word, block

      do word = 1, length, VECTOR
         associate (a => gathers(word), b => gathers(word + 1), c => gathers(word + 2), d => gathers(word + 3))
            do block = 1, min(n_blocks, BUNDLE)   ! the bound lets the compiler unroll
               molecules(word:word + 3, block) = [hands(a, block), hands(b, block), hands(c, block), hands(d, block)]
            end do
         end associate
      end do
   end subroutine assemble

   subroutine supply(self, species, place)
      class(sliced_labels_t), intent(inout) :: self
      integer, intent(in) :: species
      integer(int64), intent(in) :: place
      integer(int64) :: gap
      integer :: i

      ! The next words in the buffer were the last draw's masks, and must not decide a label too.
      self%random%used = min(BUFFER_WORDS, self%random%used + self%mask_words)
      gap = merge(self%length(species), self%hand_length, species <= self%n_pools)   ! a slot, or the hands
      do i = 0, size(self%replicates) - 1
         self%store(place + i*gap:place + i*gap + self%length(species) - 1) = 0
      end do
      do i = 0, self%width - 1
         call supply_word(self, species, place + i, gap)
      end do
   end subroutine supply

   !> Serves 64 replicates of each block.
   subroutine supply_word(self, species, place, gap)
      type(sliced_labels_t), intent(inout) :: self
      integer, intent(in) :: species
      integer(int64), intent(in) :: place, gap
      integer(int64) :: waiting(BUNDLE), chosen(BUNDLE), changed(BUNDLE)
      integer :: i, trial, bit

      waiting = -1
      do i = self%first_component(species), self%first_component(species) + self%n_active(species) - 1
         chosen = at_random(self, waiting, self%chance(i))
         waiting = ieor(waiting, chosen)
         associate (component => self%components(:, self%active(i)))
            do bit = 0, self%bits(species) - 1
               if (self%likeliest(component(2) + bit) /= 0) call overwrite(bit, .true., chosen)
            end do
            do trial = component(3), component(4)
               changed = at_random(self, chosen, self%numbers(self%trials(4, trial)))
               do bit = 0, self%trials(2, trial) - 1
                  call overwrite(self%trials(1, trial) + bit, btest(self%trials(3, trial), bit), changed)
               end do
            end do
         end associate
      end do

   contains

      subroutine overwrite(position, set, masks)
         integer, intent(in) :: position
         logical, intent(in) :: set
         integer(int64), intent(in) :: masks(BUNDLE)
         integer(int64) :: at
         integer :: block

         do block = 1, size(self%replicates)
            at = place + (block - 1)*gap + self%width*position
            self%store(at) = merge_bits(merge(-1_int64, 0_int64, set), self%store(at), masks(block))
         end do
      end subroutine overwrite
   end subroutine supply_word

   !> Keeps each set bit of `among` with this chance. Each bit compares a random number with the chance, one binary
   !> digit at a time, and is decided at the first digit that differs.
   function at_random(self, among, chance) result(kept)
      type(sliced_labels_t), intent(inout) :: self
      integer(int64), intent(in) :: among(BUNDLE)
      real(real64), intent(in) :: chance
      integer(int64) :: kept(BUNDLE), undecided(BUNDLE), differs(BUNDLE), digits

      kept = among
      if (chance >= 1) return
      kept = 0
      undecided = among
      digits = shiftl(int(chance*2.0_real64**63, int64), 1)
      do while (iany(undecided) /= 0 .and. digits /= 0)
         if (self%random%used == BUFFER_WORDS) call self%random%refill()
         differs = iand(undecided, self%random%buffer(self%random%used + 1:self%random%used + BUNDLE))
         self%random%used = self%random%used + BUNDLE
         kept = ior(kept, iand(differs, shifta(digits, 63)))
         undecided = ieor(undecided, differs)
         digits = shiftl(digits, 1)
      end do
   end function at_random

   subroutine observe(self, probe, sums)
      class(sliced_labels_t), intent(inout) :: self
      integer, intent(in) :: probe
      real(real64), intent(inout) :: sums(0:, :, :)
      integer, allocatable :: tally(:, :)
      real(real64) :: total, squares
      integer(int64) :: n
      integer :: block, word, lanes, outcome, species

      species = self%probes(1, probe)
      n = max(self%pools(species)%count, 1_int64)
      allocate (tally(64*self%width, 0:size(sums, 1) - 1))
      do block = 1, size(self%replicates)
         tally(:, :) = 0
         associate (pool => self%pools(species), first => self%probes(3, probe))
            do word = 0, self%width - 1
               call tally_outcomes(self%store(pool%base + (block - 1)*self%length(species) + word:), n, pool%stride, &
                                   self%width, self%weights(first:first + self%bits(species) - 1), &
                                   tally(64*word + 1:, :))
            end do
         end associate
         lanes = self%replicates(block)
         do outcome = 0, size(sums, 1) - 1
            total = real(sum(int(tally(:lanes, outcome), int64)), real64)
            if (total <= 0) cycle
            squares = sum((tally(:lanes, outcome) - total/lanes)**2)
            sums(outcome, :, block) = sums(outcome, :, block) + [total/(lanes*n), squares/(max(1, lanes - 1)*n)/n]
         end do
      end do
   end subroutine observe
end module sliced_labels_mod
