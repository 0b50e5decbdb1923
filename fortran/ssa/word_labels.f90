!> One trajectory, with a molecule in a machine word. An atom map is then a few rotations and masks, however long
!> the chain: the addressing operators of section 3.1.1 of Thommen et al.
module word_labels_mod
   use, intrinsic :: iso_fortran_env, only: int32, int64, real64
   use molecules_mod, only: labels_t, pool_t, push, USE_UP, INPUT
   use random_mod, only: below, BUFFER_WORDS
   implicit none(type, external)
   private
   public :: word_labels_t

   integer, parameter :: QUICK_MOVES = 8
   integer(int64), parameter :: LOW_HALF = maskr(32, int64)

   !> Bits under the mask go from one word of the hand to the product, rotated left.
   type :: move_t
      integer(int64) :: mask = 0
      integer :: word = 0, rotation = 0
   end type move_t

   !> Most channels use up at most two molecules and make at most two, and each pair fits in one word. All of
   !> those run the same code, with spare pools for what they lack, since a mispredicted branch costs more.
   type :: quick_t
      integer(int64) :: mask(QUICK_MOVES) = 0, left(QUICK_MOVES) = 0, right(QUICK_MOVES) = 0
      integer(int64) :: first_mask = 0
      integer :: drawn(2) = 0, made(2) = 0       ! pools; 0 if the channel is not quick
      integer :: drawn_bits = 0, made_bits = 0   ! of the first of each pair
   end type quick_t

   !> Where in the store a quick event reads and writes.
   type :: places_t
      integer(int64) :: drawn(2), top(2), made(2)
   end type places_t

   type, extends(labels_t) :: word_labels_t
      type(quick_t), allocatable :: quick(:)
      type(move_t), allocatable :: moves(:)
      integer, allocatable :: first_move(:)          ! by product
      integer(int64), allocatable :: pattern(:)      ! each component's likeliest molecule
      real(real64), allocatable :: unchanged(:)      ! the chance that all of its trials fail
   contains
      procedure :: prepare, replay, supply, observe
   end type word_labels_t

contains

   subroutine prepare(self)
      class(word_labels_t), intent(inout) :: self
      integer :: i, species, bit, n_moves

      allocate (self%pools(self%n_pools + 4))
      self%pools(:self%n_pools)%stride = min(1, self%bits(:self%n_pools))
      self%pools(self%n_pools + 1:) = pool_t(count=-2_int64**61, stride=1)
      self%hand_words = self%hand_bits/64
      allocate (self%moves(size(self%origins)), self%first_move(size(self%products, 2) + 1))
      n_moves = 0
      do i = 1, size(self%products, 2)
         self%first_move(i) = n_moves + 1
         call add_moves(self%origins(self%products(3, i):self%products(3, i) + self%bits(self%products(1, i)) - 1), &
                        self%moves, n_moves)
      end do
      self%first_move(size(self%first_move)) = n_moves + 1
      self%quick = [(quick_form(self, i), i=1, size(self%first_draw) - 1)]
      allocate (self%pattern(size(self%active)), source=0_int64)
      allocate (self%unchanged(size(self%active)))
      do species = 1, size(self%bits)
         do i = self%first_component(species), self%first_component(species + 1) - 1
            do bit = 0, self%bits(species) - 1
               if (self%likeliest(self%components(2, i) + bit) /= 0) self%pattern(i) = ibset(self%pattern(i), bit)
            end do
            self%unchanged(i) = product(1 - self%numbers(self%trials(4, self%components(3, i):self%components(4, i))))
         end do
      end do
   end subroutine prepare

   !> Appends one move for each distance that bits travel from a word.
   pure subroutine add_moves(origins, moves, n_moves)
      integer(int32), intent(in) :: origins(0:)
      type(move_t), intent(inout) :: moves(:)
      integer, intent(inout) :: n_moves
      integer :: bit, first, i

      first = n_moves + 1
      do bit = 0, size(origins) - 1
         associate (word => origins(bit)/64, rotation => modulo(bit - origins(bit), 64))
            do i = first, n_moves
               if (moves(i)%word == word .and. moves(i)%rotation == rotation) exit
            end do
            if (i > n_moves) moves(i) = move_t(0_int64, word, rotation)
         end associate
         n_moves = max(n_moves, i)
         moves(i)%mask = ibset(moves(i)%mask, mod(origins(bit), 64))
      end do
   end subroutine add_moves

   function quick_form(self, channel) result(quick)
      type(word_labels_t), intent(in) :: self
      integer, intent(in) :: channel
      type(quick_t) :: quick
      type(move_t) :: moves(64)
      integer(int32) :: origins(64)
      integer :: i, n_bits, n_moves

      associate (draws => self%draws(:, self%first_draw(channel):self%first_draw(channel + 1) - 1), &
                 products => self%products(:, self%first_product(channel):self%first_product(channel + 1) - 1))
         if (size(draws, 2) > 2 .or. size(products, 2) > 2) return
         if (any(draws(2, :) /= USE_UP .or. draws(4, :) /= 1) .or. any(products(2, :) /= 1)) return
         if (sum(self%bits(draws(1, :))) > 64 .or. sum(self%bits(products(1, :))) > 64) return
         if (size(draws, 2) == 2) quick%drawn_bits = self%bits(draws(1, 1))
         if (size(products, 2) == 2) quick%made_bits = self%bits(products(1, 1))
         quick%first_mask = merge(maskr(quick%made_bits, int64), -1_int64, size(products, 2) == 2)
         n_bits = 0
         do i = 1, size(products, 2)
            associate (n => self%bits(products(1, i)))
               origins(n_bits + 1:n_bits + n) = self%origins(products(3, i):products(3, i) + n - 1)
               n_bits = n_bits + n
            end associate
         end do
         where (origins(:n_bits) >= 64) origins(:n_bits) = origins(:n_bits) - 64 + quick%drawn_bits
         n_moves = 0
         call add_moves(origins(:n_bits), moves, n_moves)
         if (n_moves > QUICK_MOVES) return
         quick%mask(:n_moves) = moves(:n_moves)%mask
         quick%left(:n_moves) = moves(:n_moves)%rotation
         quick%right(:n_moves) = modulo(-moves(:n_moves)%rotation, 64)
         quick%drawn = self%n_pools + [1, 2]
         quick%made = self%n_pools + [3, 4]
         quick%drawn(:size(draws, 2)) = draws(1, :)
         quick%made(:size(products, 2)) = products(1, :)
      end associate
   end function quick_form

   subroutine replay(self, events, done)
      class(word_labels_t), intent(inout) :: self
      integer(int32), contiguous, intent(in) :: events(:)
      integer, intent(inout) :: done
      type(places_t) :: places(BUFFER_WORDS)
      logical :: full
      integer :: n, n_quick

      full = .false.
      do while (done < size(events) .and. .not. full)
         if (self%random%used == BUFFER_WORDS) call self%random%refill()
         n = min(size(events) - done, BUFFER_WORDS - self%random%used)
         call find_places(n, events(done + 1:), self%random%buffer(self%random%used + 1:), self%quick, self%pools, &
                          places, n_quick, full)
         call move_molecules(n_quick, events(done + 1:), self%quick, places, self%store)
         done = done + n_quick
         self%random%used = self%random%used + n_quick
         if (n_quick == n .or. full) cycle
         done = done + 1
         call replay_any(self, events(done), full)
      end do
   end subroutine replay

   !> Counts do not depend on labels. With the places found first, no load has to wait for an earlier address.
   !> Stops before the first event that is not quick.
   pure subroutine find_places(n, events, random, quick, pools, places, done, full)
      integer, intent(in) :: n
      integer(int32), intent(in) :: events(n)
      integer(int64), intent(in) :: random(n)
      type(quick_t), contiguous, intent(in) :: quick(:)
      type(pool_t), contiguous, intent(inout) :: pools(:)
      type(places_t), intent(inout) :: places(n)
      integer, intent(out) :: done
      logical, intent(out) :: full
      integer :: i

      full = .false.
      do i = 1, n
         associate (q => quick(events(i)), at => places(i))
            if (q%drawn(1) == 0) exit
            call pick(pools(q%drawn(1)), shiftr(random(i), 32), at%drawn(1), at%top(1))
            call pick(pools(q%drawn(2)), iand(random(i), LOW_HALF), at%drawn(2), at%top(2))
            call push(pools(q%made(1)), 1_int64, at%made(1), full)
            call push(pools(q%made(2)), 1_int64, at%made(2), full)
         end associate
         if (full) exit
      end do
      done = merge(i, i - 1, full)
   end subroutine find_places

   pure subroutine move_molecules(n, events, quick, places, store)
      integer, intent(in) :: n
      integer(int32), intent(in) :: events(n)
      type(quick_t), contiguous, intent(in) :: quick(:)
      type(places_t), intent(in) :: places(n)
      integer(int64), contiguous, intent(inout) :: store(0:)
      integer(int64) :: drawn, made, bits
      integer :: i, j

      do i = 1, n
         associate (q => quick(events(i)), at => places(i))
            drawn = store(at%drawn(1))
            store(at%drawn(1)) = store(at%top(1))
            drawn = ior(drawn, shiftl(store(at%drawn(2)), iand(q%drawn_bits, 63)))
            store(at%drawn(2)) = store(at%top(2))
            made = 0
            !GCC$ unroll 1
            do j = 1, QUICK_MOVES
               bits = iand(drawn, q%mask(j))
               made = ior(made, ior(shiftl(bits, iand(q%left(j), 63_int64)), shiftr(bits, iand(q%right(j), 63_int64))))
            end do
            store(at%made(1)) = iand(made, q%first_mask)
            store(at%made(2)) = shiftr(made, iand(q%made_bits, 63))
         end associate
      end do
   end subroutine move_molecules

   !> Counts one molecule fewer, and says where it is and where the top of the stack is, which will fill the gap.
   pure subroutine pick(pool, half_word, place, top)
      type(pool_t), intent(inout) :: pool
      integer(int64), intent(in) :: half_word
      integer(int64), intent(out) :: place, top
      integer(int64) :: n

      n = max(pool%count, 1_int64)
      place = pool%base + below(n, half_word)
      top = pool%base + n - 1
      pool%count = pool%count - 1
   end subroutine pick

   subroutine replay_any(self, channel, full)
      type(word_labels_t), intent(inout) :: self
      integer, intent(in) :: channel
      logical, intent(inout) :: full
      integer(int64) :: molecule, place, slot, top
      integer :: i, j

      do i = self%first_draw(channel), self%first_draw(channel + 1) - 1
         place = self%hand + self%draws(3, i)/64
         if (self%draws(2, i) == INPUT) then
            call supply(self, self%draws(1, i), place)
            cycle
         end if
         associate (pool => self%pools(self%draws(1, i)))
            if (self%draws(2, i) == USE_UP) then
               do j = 1, self%draws(4, i)
                  call pick(pool, shiftr(self%random%word(), 32), slot, top)
                  molecule = self%store(slot)
                  self%store(slot) = self%store(top)
               end do
            else
               molecule = self%store(pool%base + below(max(pool%count, 1_int64), shiftr(self%random%word(), 32)))
            end if
         end associate
         self%store(place) = molecule
      end do
      do i = self%first_product(channel), self%first_product(channel + 1) - 1
         molecule = 0
         do j = self%first_move(i), self%first_move(i + 1) - 1
            associate (move => self%moves(j))
               molecule = ior(molecule, ishftc(iand(self%store(self%hand + move%word), move%mask), move%rotation))
            end associate
         end do
         do j = 1, self%products(2, i)
            call push(self%pools(self%products(1, i)), 1_int64, slot, full)
            self%store(slot) = molecule
         end do
      end do
   end subroutine replay_any

   !> One random number finds the next trial to succeed, so rare isotopes cost little in a long chain.
   subroutine supply(self, species, place)
      class(word_labels_t), intent(inout) :: self
      integer, intent(in) :: species
      integer(int64), intent(in) :: place
      real(real64) :: uniform, all_failed
      integer :: i, component

      do i = self%first_component(species), self%first_component(species) + self%n_active(species) - 2
         if (self%random%uniform() < self%chance(i)) exit
      end do
      component = self%active(i)
      self%store(place) = self%pattern(component)
      if (self%unchanged(component) >= 1) return
      uniform = self%random%uniform()
      if (uniform < self%unchanged(component)) return
      all_failed = 1
      do i = self%components(3, component), self%components(4, component)
         all_failed = all_failed*(1 - self%numbers(self%trials(4, i)))
         if (uniform < all_failed) cycle
         call mvbits(int(self%trials(3, i), int64), 0, self%trials(2, i), self%store(place), self%trials(1, i))
         uniform = self%random%uniform()
         all_failed = 1
      end do
   end subroutine supply

   subroutine observe(self, probe, sums)
      class(word_labels_t), intent(inout) :: self
      integer, intent(in) :: probe
      real(real64), intent(inout) :: sums(0:, :, :)
      integer(int64) :: masks(64), slot, n
      integer :: weights(64), n_masks, bit, i, outcome
      integer, allocatable :: tally(:)

      n_masks = 0
      masks = 0
      do bit = 0, self%bits(self%probes(1, probe)) - 1
         associate (weight => self%weights(self%probes(3, probe) + bit))
            if (weight == 0) cycle
            i = findloc(weights(:n_masks), weight, 1)
            if (i == 0) i = n_masks + 1
            n_masks = max(n_masks, i)
            weights(i) = weight
            masks(i) = ibset(masks(i), bit)
         end associate
      end do
      allocate (tally(0:size(sums, 1) - 1), source=0)
      associate (pool => self%pools(self%probes(1, probe)))
         n = max(pool%count, 1_int64)
         do slot = pool%base, pool%base + n - 1
            outcome = 0
            do i = 1, n_masks
               outcome = outcome + weights(i)*popcnt(iand(self%store(slot), masks(i)))
            end do
            tally(outcome) = tally(outcome) + 1
         end do
      end associate
      sums(:, 1, 1) = sums(:, 1, 1) + real(tally, real64)/n
   end subroutine observe
end module word_labels_mod
