!> A clock says which channel fires when. Rates do not depend on labels, so it runs ahead of them in chunks.
!> A channel is a step with whole coefficients; pyisossa/_engines/ssa/channels.py lists them.
module clock_mod
   use, intrinsic :: iso_fortran_env, only: int32, int64, real64
   use kinetic_ode_mod, only: kinetics_t
   use packed_mod, only: reader_t, take, take_columns, take_scalar
   use program_mod, only: evaluate, SIDE_REGISTER
   use random_mod, only: random_t
   use status_mod, only: FINISHED, OUT_OF_MEMORY
   implicit none(type, external)
   private
   public :: clock_t

   integer, parameter, public :: CHUNK_EVENTS = 32768

   type, abstract :: clock_t
      integer :: n_pools = 0
      integer :: n_channels = 0
      integer :: n_labelled = 0    ! the leading channels, which move labels
      integer :: shares_vary = 0   ! 1 if an input's mixture changes between breakpoints
      integer(int32), pointer, contiguous :: step(:) => null()           ! of each channel
      integer(int32), pointer, contiguous :: first_change(:) => null()
      integer(int32), pointer, contiguous :: changes(:, :) => null()     ! pool, molecules gained, molecules needed
      !> Pools whose volume varies. Pool i of these gains a copy of a molecule by channel n_labelled + 2 i - 1 of
      !> the labels, and loses a molecule by the next.
      integer(int32), pointer, contiguous :: resized(:) => null()
      real(real64), allocatable :: scale(:)            ! events of each channel for each unit of its step's flux
      real(real64) :: omega = 0, horizon = 0, time = 0
      type(random_t) :: random
      integer(int64), allocatable :: initial_count(:)
      integer(int64) :: total_events = 0
      ! The latest chunk:
      integer(int32), allocatable :: events(:)
      integer :: n_events = 0
      integer :: effort = 0                            ! of making it, in about the time of an event
      real(real64), allocatable :: shares(:)           ! the program's coefficients, for the input shares among them
      real(real64), allocatable :: reported(:)         ! at the time asked for, once that is reached
      integer :: status = FINISHED, culprit = 0
   contains
      procedure(run_interface), deferred :: run_until
      procedure, non_overridable :: load_channels, make_room, report, adopt_failure
   end type clock_t

   abstract interface
      !> Makes the next chunk, which ends at `sample_time` or sooner.
      subroutine run_interface(self, sample_time)
         import :: clock_t, real64
         implicit none(type, external)
         class(clock_t), intent(inout) :: self
         real(real64), intent(in) :: sample_time
      end subroutine run_interface
   end interface

contains

   subroutine load_channels(self, kinetics, reader, fractions)
      class(clock_t), intent(inout) :: self
      class(kinetics_t), intent(in) :: kinetics
      type(reader_t), intent(inout) :: reader
      real(real64), intent(in) :: fractions(:)   ! of its step's rate, for each channel

      call take_scalar(reader, self%n_pools)
      call take_scalar(reader, self%n_labelled)
      call take_scalar(reader, self%shares_vary)
      call take(reader, self%step)
      call take(reader, self%first_change)
      call take_columns(reader, 3, self%changes)
      call take(reader, self%resized)
      self%n_channels = size(self%step)
      self%scale = self%omega*fractions(:self%n_channels)
      self%shares = kinetics%coefficients
      allocate (self%events(2*CHUNK_EVENTS), self%reported(size(kinetics%prog%reported%outputs)))
   end subroutine load_channels

   !> Makes sure that the chunk can take this many more events.
   subroutine make_room(self, more)
      class(clock_t), intent(inout) :: self
      integer(int64), intent(in) :: more
      integer(int32), allocatable :: larger(:)
      integer :: failed

      if (self%n_events + more <= size(self%events)) return
      failed = 1
      if (self%n_events + more < huge(failed) - CHUNK_EVENTS) then
         allocate (larger(self%n_events + more + CHUNK_EVENTS), stat=failed)
      end if
      if (failed /= 0) then
         self%status = OUT_OF_MEMORY
         return
      end if
      larger(:self%n_events) = self%events(:self%n_events)
      call move_alloc(larger, self%events)
   end subroutine make_room

   !> At a jump, conditions on time read as they are written.
   subroutine report(self, kinetics)
      class(clock_t), intent(inout) :: self
      class(kinetics_t), intent(inout) :: kinetics
      real(real64) :: side

      side = kinetics%registers(SIDE_REGISTER)
      kinetics%registers(:SIDE_REGISTER) = self%time
      call evaluate(kinetics%prog%reported, kinetics%registers, self%reported)
      kinetics%registers(SIDE_REGISTER) = side
   end subroutine report

   subroutine adopt_failure(self, kinetics)
      class(clock_t), intent(inout) :: self
      class(kinetics_t), intent(in) :: kinetics

      if (self%status /= FINISHED) return
      self%status = kinetics%status
      self%culprit = kinetics%culprit
   end subroutine adopt_failure
end module clock_mod
