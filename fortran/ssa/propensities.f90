!> Bounds on each channel's propensity that hold while the time and the states stay in their boxes.
!> A tree of sums of the upper bounds picks a candidate in logarithmic time.
!> A state that many rates read costs its many updates only when it leaves its box.
module propensities_mod
   use, intrinsic :: iso_fortran_env, only: int32, real64
   use bounds_mod, only: bound_code, UNBOUNDED
   use kinetic_ode_mod, only: kinetics_t
   use packed_mod, only: reader_t, take, take_columns
   use program_mod, only: run_code, SIDE_REGISTER, TIME_REGISTER
   use status_mod, only: BAD_COEFFICIENT
   implicit none(type, external)
   private
   public :: propensities_t

   type, extends(kinetics_t) :: propensities_t
      integer(int32), pointer, contiguous :: step(:) => null()           ! of each channel
      integer(int32), pointer, contiguous :: code(:, :) => null()        ! for each step, all that its rate needs
      integer(int32), pointer, contiguous :: first_code(:) => null()
      integer(int32), pointer, contiguous :: readers(:) => null()        ! channels, by the state that they read
      integer(int32), pointer, contiguous :: first_reader(:) => null()
      integer(int32), pointer, contiguous :: timed(:) => null()          ! channels that read the time
      real(real64), allocatable :: scale(:), lower(:)
      real(real64), allocatable :: tree(:)   ! node i is the sum of nodes 2 i and 2 i + 1
      integer :: leaves = 1                  ! channel c is node leaves + c - 1
      logical :: needs_shorter_time = .false.
   contains
      procedure, non_overridable :: load_rates, set_box, bound, bound_over_time, candidate
   end type propensities_t

   real(real64), parameter :: FINITE = sqrt(UNBOUNDED)

contains

   subroutine load_rates(self, reader, step, scale)
      class(propensities_t), intent(inout) :: self
      type(reader_t), intent(inout) :: reader
      integer(int32), pointer, contiguous, intent(in) :: step(:)
      real(real64), intent(in) :: scale(:)

      call take_columns(reader, 5, self%code)
      call take(reader, self%first_code)
      call take(reader, self%readers)
      call take(reader, self%first_reader)
      call take(reader, self%timed)
      self%step => step
      self%scale = scale
      do while (self%leaves < size(step))
         self%leaves = 2*self%leaves
      end do
      allocate (self%tree(2*self%leaves), self%lower(self%leaves), source=0.0_real64)
   end subroutine load_rates

   !> Centres a state's box on its value, and bounds the channels that read it.
   subroutine set_box(self, state, half_width)
      class(propensities_t), intent(inout) :: self
      integer, intent(in) :: state
      real(real64), intent(in) :: half_width
      integer :: i

      self%box(1:2, SIDE_REGISTER + state) = self%registers(SIDE_REGISTER + state) + [-half_width, half_width]
      do i = self%first_reader(state), self%first_reader(state + 1) - 1
         call self%bound(self%readers(i))
      end do
   end subroutine set_box

   subroutine bound(self, channel)
      class(propensities_t), intent(inout) :: self
      integer, intent(in) :: channel
      real(real64) :: rate(2)
      integer :: node, step

      step = self%step(channel)
      associate (code => self%code(:, self%first_code(step):self%first_code(step + 1) - 1), &
                 output => self%prog%coefficients%outputs(step))
         call bound_code(code, self%box)
         if (self%box(2, output) > FINITE) then
            call close_boxes(self, code)
            call bound_code(code, self%box)
         end if
         rate = max(0.0_real64, self%box(1:2, output))
      end associate
      if (.not. rate(2) <= FINITE) then
         rate = 0
         self%needs_shorter_time = .true.
         self%culprit = step
      end if
      self%lower(channel) = self%scale(channel)*rate(1)
      node = self%leaves + channel - 1
      self%tree(node) = self%scale(channel)*rate(2)
      do while (node > 1)
         node = node/2
         self%tree(node) = self%tree(2*node) + self%tree(2*node + 1)
      end do
   end subroutine bound

   !> Where the boxes take in a pole of the rate, shrinks those of its states to points. Other bounds still hold.
   subroutine close_boxes(self, code)
      type(propensities_t), intent(inout) :: self
      integer(int32), intent(in) :: code(:, :)
      integer :: i, j

      do i = 1, size(code, 2)
         do j = 3, 5
            if (code(j, i) <= SIDE_REGISTER .or. code(j, i) > SIDE_REGISTER + self%prog%n_states) cycle
            self%box(:, code(j, i)) = self%registers(code(j, i))
         end do
      end do
   end subroutine close_boxes

   !> Bounds the channels that read the time from now to `ending`, which comes sooner if the bounds are so loose
   !> that testing candidates would cost more than bounding again.
   subroutine bound_over_time(self, now, ending)
      class(propensities_t), intent(inout) :: self
      real(real64), intent(in) :: now
      real(real64), intent(inout) :: ending
      real(real64) :: slack
      integer :: i

      if (self%needs_shorter_time .and. self%culprit > 0) then
         if (.not. any(self%step(self%timed) == self%culprit)) call self%fail(BAD_COEFFICIENT, (self%culprit))
      end if
      self%box(:, SIDE_REGISTER) = self%registers(SIDE_REGISTER)
      do
         self%box(:, TIME_REGISTER) = [now, ending]
         self%needs_shorter_time = .false.
         slack = 0
         do i = 1, size(self%timed)
            call self%bound(self%timed(i))
            slack = slack + self%tree(self%leaves + self%timed(i) - 1) - self%lower(self%timed(i))
         end do
         if (.not. self%needs_shorter_time .and. slack*(ending - now) <= 16*size(self%timed)) return
         if (ending - now <= 4*spacing(now) + 1/FINITE) exit
         ending = now + (ending - now)/2
      end do
      if (self%needs_shorter_time) call self%fail(BAD_COEFFICIENT, (self%culprit))
   end subroutine bound_over_time

   !> The channel that fires at the time in the registers, or 0 if the candidate is turned down.
   integer function candidate(self, uniform) result(channel)
      class(propensities_t), intent(inout) :: self
      real(real64), intent(in) :: uniform
      real(real64) :: rest, rate
      integer :: node, right, step

      rest = uniform*self%tree(1)
      node = 1
      do while (node < self%leaves)
         right = merge(1, 0, rest >= self%tree(2*node))
         rest = rest - right*self%tree(2*node)
         node = 2*node + right
      end do
      channel = node - self%leaves + 1
      if (rest < self%lower(channel)) return
      if (rest < self%tree(node)) then
         step = self%step(channel)
         call run_code(self%code(:, self%first_code(step):self%first_code(step + 1) - 1), self%registers)
         rate = self%registers(self%prog%coefficients%outputs(step))
         if (.not. abs(rate) <= huge(rate)) call self%fail(BAD_COEFFICIENT, step)
         if (rest < self%scale(channel)*rate) return
      end if
      channel = 0
   end function candidate
end module propensities_mod
