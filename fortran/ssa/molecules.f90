!> The molecules of one tracer's pools, on which a clock's events are replayed.
!> pyisossa/_engines/ssa/labels.py lays out the tables. A molecule is a row of bits, a few to an atom.
!>
!> A pool is a stack whose first slot is never given up: an empty pool still shows, and lends copies of, its last
!> molecule. Under fixed intervals rounding may put a pool briefly in debt, with a count below zero.
module molecules_mod
   use, intrinsic :: iso_c_binding, only: c_intptr_t, c_loc
   use, intrinsic :: iso_fortran_env, only: int32, int64, real64
   use packed_mod, only: reader_t, take, take_columns, take_scalar
   use random_mod, only: random_t
   use status_mod, only: FINISHED, OUT_OF_MEMORY
   implicit none(type, external)
   private
   public :: labels_t, pool_t, push

   !> How a channel comes by a reactant's label: it uses up a molecule, copies one, or makes one from an input.
   integer, parameter, public :: USE_UP = 1, COPY = 2, INPUT = 3
   integer, parameter :: LINE_WORDS = 8   ! pools start on a cache line
   integer(int64), parameter :: MOST_WORDS = huge(0_int32)   ! in one pool

   type :: pool_t
      integer(int64) :: count = 0
      integer(int64) :: base = 0     ! the place in `store` of its first word
      integer(int64) :: limit = 0    ! once the count is past this, the pool must grow before the next event
      integer(int64) :: stride = 0   ! words a molecule
   end type pool_t

   type, abstract :: labels_t
      integer :: n_pools = 0
      integer :: hand_bits = 0       ! a channel lays its reactants side by side in a "hand" of at most this many bits
      integer :: most_made = 0       ! molecules that one event may add to a pool
      integer(int32), pointer, contiguous :: bits(:) => null()             ! of each species
      integer(int32), pointer, contiguous :: first_draw(:) => null(), first_product(:) => null()   ! by channel
      integer(int32), pointer, contiguous :: draws(:, :) => null()         ! species, how, place in hand, molecules
      integer(int32), pointer, contiguous :: products(:, :) => null()      ! pool, molecules, first of its origins
      integer(int32), pointer, contiguous :: origins(:) => null()          ! each bit's place in the hand, from 0
      integer(int32), pointer, contiguous :: probes(:, :) => null()        ! pool, outcomes, first of its weights
      integer(int32), pointer, contiguous :: weights(:) => null()          ! one a bit
      !> A component of a mixture is its likeliest molecule, changed by independent trials, each of which may
      !> overwrite the state of one atom.
      integer(int32), pointer, contiguous :: first_component(:) => null()  ! by species
      integer(int32), pointer, contiguous :: components(:, :) => null()    ! share, likeliest, first and last trial
      integer(int32), pointer, contiguous :: likeliest(:) => null()
      integer(int32), pointer, contiguous :: trials(:, :) => null()        ! first bit from 0, bits, state, its chance
      real(real64), pointer, contiguous :: numbers(:) => null()
      !> The components with a share at present, and the chance of each if those before it were passed over.
      integer, allocatable :: active(:), n_active(:)
      real(real64), allocatable :: chance(:)
      type(pool_t), allocatable :: pools(:)
      integer(int64), allocatable :: store(:)
      integer(int64) :: hand = 0, hand_words = 0   ! the hand's place and room at the start of `store`
      type(random_t) :: random
      integer :: status = FINISHED
   contains
      procedure(prepare_interface), deferred :: prepare
      procedure(replay_interface), deferred :: replay
      procedure(supply_interface), deferred :: supply
      procedure(observe_interface), deferred :: observe
      procedure, non_overridable :: load_tables, fill_pools, play
   end type labels_t

   abstract interface
      !> Allocates `pools`, and sets their strides and the hand's room.
      subroutine prepare_interface(self)
         import :: labels_t
         implicit none(type, external)
         class(labels_t), intent(inout) :: self
      end subroutine prepare_interface

      !> Replays the events after the first `done`, but stops once a pool is past its limit.
      subroutine replay_interface(self, events, done)
         import :: labels_t, int32
         implicit none(type, external)
         class(labels_t), intent(inout) :: self
         integer(int32), contiguous, intent(in) :: events(:)
         integer, intent(inout) :: done
      end subroutine replay_interface

      !> Writes a molecule from a species' mixture at this place in `store`.
      subroutine supply_interface(self, species, place)
         import :: labels_t, int64
         implicit none(type, external)
         class(labels_t), intent(inout) :: self
         integer, intent(in) :: species
         integer(int64), intent(in) :: place
      end subroutine supply_interface

      !> Adds to sums(outcome, :, block) the mean and the variance of a probe's fractions over the block's replicates.
      subroutine observe_interface(self, probe, sums)
         import :: labels_t, real64
         implicit none(type, external)
         class(labels_t), intent(inout) :: self
         integer, intent(in) :: probe
         real(real64), intent(inout) :: sums(0:, :, :)
      end subroutine observe_interface
   end interface

contains

   !> `network` reads the tables that all tracers share, and `sources` this tracer's mixtures.
   subroutine load_tables(self, network, sources, numbers)
      class(labels_t), intent(inout) :: self
      type(reader_t), intent(in) :: network
      type(reader_t), intent(inout) :: sources
      real(real64), pointer, contiguous, intent(in) :: numbers(:)
      type(reader_t) :: reader

      reader = network
      call take_scalar(reader, self%n_pools)
      call take_scalar(reader, self%hand_bits)
      call take_scalar(reader, self%most_made)
      call take(reader, self%bits)
      call take(reader, self%first_draw)
      call take(reader, self%first_product)
      call take_columns(reader, 4, self%draws)
      call take_columns(reader, 3, self%products)
      call take(reader, self%origins)
      call take_columns(reader, 3, self%probes)
      call take(reader, self%weights)
      call take(sources, self%first_component)
      call take_columns(sources, 4, self%components)
      call take(sources, self%likeliest)
      call take_columns(sources, 4, self%trials)
      self%numbers => numbers
      allocate (self%active(size(self%components, 2)), self%chance(size(self%components, 2)))
      allocate (self%n_active(size(self%bits)))
      call self%prepare()
   end subroutine load_tables

   !> `expected` is the most molecules that each pool is likely to hold.
   subroutine fill_pools(self, counts, expected, initial_shares)
      class(labels_t), intent(inout) :: self
      integer(int64), intent(in) :: counts(:), expected(:)
      real(real64), intent(in) :: initial_shares(:)
      integer(int64) :: slot
      integer :: p

      self%pools(:self%n_pools)%limit = merge(max(counts, expected), 0_int64, self%bits(:self%n_pools) > 0)
      call lay_out(self)
      if (self%status /= FINISHED) return
      do p = 1, self%n_pools
         if (self%bits(p) == 0) cycle
         call weigh_components(self, p, initial_shares)
         self%pools(p)%count = counts(p)
         do slot = 0, max(0_int64, counts(p) - 1)
            call self%supply(p, self%pools(p)%base + slot*self%pools(p)%stride)
         end do
      end do
   end subroutine fill_pools

   subroutine play(self, events, shares)
      class(labels_t), intent(inout) :: self
      integer(int32), contiguous, intent(in) :: events(:)
      real(real64), intent(in) :: shares(:)
      integer :: species, done

      if (size(events) == 0) return
      do species = self%n_pools + 1, size(self%bits)
         call weigh_components(self, species, shares)
      end do
      done = 0
      do while (done < size(events) .and. self%status == FINISHED)
         call self%replay(events, done)
         if (all(self%pools%count <= self%pools%limit)) cycle
         where (self%pools%count > self%pools%limit - self%pools%limit/4) self%pools%limit = 2*self%pools%count
         call lay_out(self)
      end do
   end subroutine play

   subroutine weigh_components(self, species, shares)
      class(labels_t), intent(inout) :: self
      integer, intent(in) :: species
      real(real64), intent(in) :: shares(:)
      real(real64) :: remaining
      integer :: i, first, last

      first = self%first_component(species)
      last = first - 1
      do i = first, self%first_component(species + 1) - 1
         if (.not. shares(self%components(1, i)) > 0) cycle
         last = last + 1
         self%active(last) = i
      end do
      self%n_active(species) = last - first + 1
      remaining = 0
      do i = last, first, -1
         remaining = remaining + shares(self%components(1, self%active(i)))
         self%chance(i) = shares(self%components(1, self%active(i)))/remaining
      end do
   end subroutine weigh_components

   !> Moves the pools to a store with room for their limits.
   subroutine lay_out(self)
      class(labels_t), intent(inout) :: self
      integer(int64), allocatable, target :: store(:)
      integer(int64) :: room(size(self%pools)), place, held
      integer :: p, failed

      room = whole_lines(self%pools%stride*(self%pools%limit + self%most_made + 1))
      failed = 1
      if (all(room <= MOST_WORDS)) then
         allocate (store(0:sum(room) + whole_lines(self%hand_words) + LINE_WORDS), stat=failed)
      end if
      if (failed /= 0) then
         self%status = OUT_OF_MEMORY
         return
      end if
      self%hand = modulo(-transfer(c_loc(store), 0_c_intptr_t)/8, int(LINE_WORDS, c_intptr_t))
      place = self%hand + whole_lines(self%hand_words)
      store(:place) = 0
      do p = 1, size(self%pools)
         associate (pool => self%pools(p))
            held = pool%stride*max(1_int64, pool%count)
            if (allocated(self%store)) then
               store(place:place + held - 1) = self%store(pool%base:pool%base + held - 1)
            else
               store(place:place + held - 1) = 0
            end if
            pool%base = place
         end associate
         place = place + room(p)
      end do
      call move_alloc(store, self%store)
   end subroutine lay_out

   !> Counts one more molecule, and says where it goes. The stride is passed so that it can be a constant.
   pure subroutine push(pool, stride, place, full)
      type(pool_t), intent(inout) :: pool
      integer(int64), intent(in) :: stride
      integer(int64), intent(out) :: place
      logical, intent(inout) :: full

      place = pool%base + stride*max(pool%count, 0_int64)
      pool%count = pool%count + 1
      if (pool%count > pool%limit) full = .true.
   end subroutine push

   elemental integer(int64) function whole_lines(words)
      integer(int64), intent(in) :: words

      whole_lines = LINE_WORDS*((words + LINE_WORDS - 1)/LINE_WORDS)
   end function whole_lines
end module molecules_mod
