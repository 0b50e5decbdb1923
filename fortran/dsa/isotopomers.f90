!> Equation 7 of Thommen et al. for the concentrations a of all isotopomers, with x = a / sum(a):
!>     volume × da/dt = sum over the steps that make the pool of  rate × coefficient × x_new  -  outflow × x.
!> x_new is an outer product of marginals of the reactants' x. pyisossa/_engines/dsa_plan.py lays out the tables.
module isotopomers_mod
   use, intrinsic :: iso_fortran_env, only: int32, real64
   use kinetic_ode_mod, only: kinetic_ode_t, POOL_FLOOR, ROUNDING
   use packed_mod, only: reader_t, take, take_columns, take_scalar
   use status_mod, only: OUT_OF_MEMORY, STIFF
   implicit none(type, external)
   private
   public :: isotopomers_t

   !> Stands for an index table that reads 0, 1, 2, ...
   integer, parameter :: CONSECUTIVE = 0
   integer, parameter :: MOST_SWEEPS = 2000

   type, extends(kinetic_ode_t) :: isotopomers_t
      integer :: n_labels = 0
      integer(int32), pointer, contiguous :: pools(:, :) => null()      ! first, length, species, registers of c and V
      integer(int32), pointer, contiguous :: starts(:, :) => null()     ! target, length, initial share, numbers
      integer(int32), pointer, contiguous :: inputs(:, :) => null()     ! target, length, coefficient, numbers
      integer(int32), pointer, contiguous :: marginals(:, :) => null()  ! target, source, kept, summed, two tables
      integer(int32), pointer, contiguous :: pairs(:, :) => null()      ! target, two sources, their lengths
      integer(int32), pointer, contiguous :: gains(:, :) => null()      ! pool, step, number, 2 × (source, size, table)
      integer(int32), pointer, contiguous :: losses(:, :) => null()     ! pool, step, number
      integer(int32), pointer, contiguous :: probes(:, :) => null()     ! pool, table of columns
      integer(int32), pointer, contiguous :: tables(:) => null()
      real(real64), pointer, contiguous :: numbers(:) => null()
      real(real64), allocatable :: x(:)   ! each pool's fractions, a 1, then inputs, marginals and pairs
      real(real64), allocatable :: inflow(:), outflow(:), scale(:)
      logical, allocatable :: is_empty(:)
   contains
      procedure :: slope, error_of_rest
      procedure, non_overridable :: load_plan, set_start, add_probes
   end type isotopomers_t

contains

   subroutine load_plan(self, reader, numbers)
      class(isotopomers_t), intent(inout) :: self
      type(reader_t), intent(inout) :: reader
      real(real64), pointer, contiguous, intent(in) :: numbers(:)
      integer :: n_fractions, n, failed

      call take_scalar(reader, self%n_labels)
      call take_scalar(reader, n_fractions)
      call take_columns(reader, 5, self%pools)
      call take_columns(reader, 4, self%starts)
      call take_columns(reader, 4, self%inputs)
      call take_columns(reader, 6, self%marginals)
      call take_columns(reader, 5, self%pairs)
      call take_columns(reader, 9, self%gains)
      call take_columns(reader, 3, self%losses)
      call take_columns(reader, 2, self%probes)
      call take(reader, self%tables)
      self%numbers => numbers
      n = size(self%pools, 2)
      allocate (self%inflow(n), self%outflow(n), self%scale(n), self%is_empty(n))
      allocate (self%x(n_fractions), stat=failed)
      if (failed /= 0) call self%fail(OUT_OF_MEMORY, 0)
   end subroutine load_plan

   !> Fills in the isotopomers at t = 0, which follow the states in y.
   subroutine set_start(self, y)
      class(isotopomers_t), intent(inout) :: self
      real(real64), contiguous, intent(inout) :: y(:)
      integer :: p, first, last

      call mix(self%starts, self%initial_shares, self%numbers, self%x)
      self%x(self%n_labels + 1) = 1
      do p = 1, size(self%pools, 2)
         first = self%pools(1, p)
         last = first + self%pools(2, p) - 1
         self%scale(p) = self%registers(self%pools(4, p))
         y(self%prog%n_states + first:self%prog%n_states + last) = self%scale(p)*self%x(first:last)
         if (self%prog%n_pool_states > 0) self%scale(p) = self%peak(self%pools(3, p))
      end do
   end subroutine set_start

   !> Sums of components, each a share times a fixed distribution. Those of one target are listed together.
   pure subroutine mix(components, shares, numbers, x)
      integer(int32), contiguous, intent(in) :: components(:, :)
      real(real64), contiguous, intent(in) :: shares(:), numbers(:)
      real(real64), contiguous, intent(inout) :: x(:)
      integer :: i, previous

      previous = 0
      do i = 1, size(components, 2)
         associate (first => components(1, i), n => components(2, i), from => components(4, i))
            if (first /= previous) x(first:first + n - 1) = 0
            x(first:first + n - 1) = x(first:first + n - 1) + shares(components(3, i))*numbers(from:from + n - 1)
            previous = first
         end associate
      end do
   end subroutine mix

   subroutine slope(self, time, y, dy)
      class(isotopomers_t), intent(inout) :: self
      real(real64), intent(in) :: time
      real(real64), contiguous, intent(in) :: y(:)
      real(real64), contiguous, intent(out) :: dy(:)
      integer :: p, first, n, offset, sweep, restless
      real(real64) :: held

      call self%kinetic_slope(time, y, dy)
      offset = self%prog%n_states
      call add_up(self%gains, self%coefficients, self%numbers, self%inflow)
      call add_up(self%losses, self%coefficients, self%numbers, self%outflow)
      if (self%prog%n_pool_states == 0) self%outflow(:) = self%inflow   ! balanced, whatever the rounding
      do p = 1, size(self%pools, 2)
         first = self%pools(1, p)
         n = self%pools(2, p)
         held = total(n, y(offset + first:))
         self%is_empty(p) = held <= 100*ROUNDING*(POOL_FLOOR*self%scale(p) + turnover(self, p, time))
         if (.not. self%is_empty(p)) self%x(first:first + n - 1) = y(offset + first:offset + first + n - 1)*(1/held)
      end do
      call mix(self%inputs, self%coefficients, self%numbers, self%x)
      do sweep = 1, MOST_SWEEPS
         call gather_gains(self, dy(offset + 1:))
         call settle_empty_pools(self, dy(offset + 1:), restless)
         if (restless == 0) exit
      end do
      if (restless > 0) call self%fail(STIFF, self%pools(3, restless))
      do p = 1, size(self%pools, 2)
         first = self%pools(1, p)
         call subtract_losses(self%pools(2, p), self%outflow(p), 1/self%registers(self%pools(5, p)), &
                              self%x(first:), dy(offset + first:))
      end do
   end subroutine slope

   !> The concentration that flows into a pool in this length of time.
   pure real(real64) function turnover(self, p, span)
      type(isotopomers_t), intent(in) :: self
      integer, intent(in) :: p
      real(real64), intent(in) :: span

      turnover = span*self%inflow(p)/self%registers(self%pools(5, p))
   end function turnover

   pure subroutine add_up(terms, rates, numbers, flows)
      integer(int32), contiguous, intent(in) :: terms(:, :)
      real(real64), contiguous, intent(in) :: rates(:), numbers(:)
      real(real64), contiguous, intent(out) :: flows(:)
      integer :: i

      flows = 0
      do i = 1, size(terms, 2)
         flows(terms(1, i)) = flows(terms(1, i)) + rates(terms(2, i))*numbers(terms(3, i))
      end do
   end subroutine add_up

   subroutine gather_gains(self, gained)
      type(isotopomers_t), intent(inout) :: self
      real(real64), intent(out) :: gained(self%n_labels)
      integer :: i, j

      do i = 1, size(self%marginals, 2)
         associate (m => self%marginals(:, i))
            call marginalise(m(3), m(4), m(5), m(6), self%tables, self%x(m(2):m(1) - 1), self%x(m(1):))
         end associate
      end do
      do i = 1, size(self%pairs, 2)
         associate (p => self%pairs(:, i))
            self%x(p(1):p(1) + p(4)*p(5) - 1) = 0
            do j = 0, p(5) - 1
               call add_scaled(p(4), self%x(p(3) + j), self%x(p(2):p(1) - 1), self%x(p(1) + j*p(4):))
            end do
         end associate
      end do
      gained = 0
      do i = 1, size(self%gains, 2)
         associate (g => self%gains(:, i))
            call add_outer_product(self%coefficients(g(2))*self%numbers(g(3)), g(5), g(8), self%x(g(4):), &
                                   self%x(g(7):), g(6), g(9), self%tables, gained(self%pools(1, g(1)):))
         end associate
      end do
   end subroutine gather_gains

   !> An empty pool passes on what flows in; with no inflow it keeps its last fractions.
   !> `restless` is a pool whose fractions have yet to converge, or 0.
   subroutine settle_empty_pools(self, gained, restless)
      type(isotopomers_t), intent(inout) :: self
      real(real64), intent(in) :: gained(self%n_labels)
      integer, intent(out) :: restless
      integer :: p, first, last
      real(real64) :: arriving

      restless = 0
      do p = 1, size(self%pools, 2)
         if (.not. (self%is_empty(p) .and. self%inflow(p) > 0)) cycle
         first = self%pools(1, p)
         last = first + self%pools(2, p) - 1
         arriving = sum(gained(first:last))
         if (.not. arriving > 0) cycle
         if (any(abs(gained(first:last)/arriving - self%x(first:last)) > self%rtol/10000 + ROUNDING)) restless = p
         self%x(first:last) = gained(first:last)/arriving
      end do
   end subroutine settle_empty_pools

   !> A sum in eight strands, which the compiler may not form by itself.
   pure real(real64) function total(n, values)
      integer, intent(in) :: n
      real(real64), intent(in) :: values(n)
      real(real64) :: strands(8)
      integer :: i

      strands = 0
      do i = 1, n - 7, 8
         strands = strands + values(i:i + 7)
      end do
      strands(:4) = strands(:4) + strands(5:)
      total = (strands(1) + strands(3)) + (strands(2) + strands(4))
      do i = n - iand(n, 7) + 1, n
         total = total + values(i)
      end do
   end function total

   pure subroutine add_scaled(n, factor, values, sums)
      integer, intent(in) :: n
      real(real64), value :: factor
      real(real64), intent(in) :: values(n)
      real(real64), intent(inout) :: sums(n)

      sums = sums + factor*values
   end subroutine add_scaled

   pure subroutine subtract_losses(n, outflow, per_volume, x, change)
      integer, intent(in) :: n
      real(real64), intent(in) :: outflow, per_volume, x(n)
      real(real64), intent(inout) :: change(n)

      change = (change - outflow*x)*per_volume
   end subroutine subtract_losses

   !> marginal(i) = sum over j of x(kept(i) + summed(j)).
   pure subroutine marginalise(n_kept, n_summed, kept, summed, tables, x, marginal)
      integer, intent(in) :: n_kept, n_summed, kept, summed
      integer(int32), contiguous, intent(in) :: tables(:)
      real(real64), intent(in) :: x(0:n_kept*n_summed - 1)
      real(real64), contiguous, intent(inout) :: marginal(0:)
      integer :: i, j, last, places(0:3)
      real(real64) :: strands(0:3)

      ! Four entries at a time, so that their sums stay in registers; the plan leaves room for whole fours.
      last = n_kept - 1
      if (kept == CONSECUTIVE) then
         do i = 0, last, 4
            strands = 0
            !GCC$ unroll 2
            do j = summed, summed + n_summed - 1
               strands = strands + x(i + tables(j):i + tables(j) + 3)
            end do
            marginal(i:i + 3) = strands
         end do
      else
         do i = 0, last, 4
            places = tables(kept + min([i, i + 1, i + 2, i + 3], last))
            strands = 0
            do j = summed, summed + n_summed - 1
               strands = strands + x(places + tables(j))
            end do
            marginal(i:i + 3) = strands
         end do
      end if
   end subroutine marginalise

   !> gained(a_places(i) + b_places(j)) += rate × a(i) × b(j).
   pure subroutine add_outer_product(rate, n_a, n_b, a, b, a_places, b_places, tables, gained)
      integer, intent(in) :: n_a, n_b, a_places, b_places
      real(real64), intent(in) :: rate, a(0:n_a - 1), b(0:n_b - 1)
      integer(int32), contiguous, intent(in) :: tables(:)
      real(real64), intent(inout) :: gained(0:n_a*n_b - 1)
      integer :: i, j, place
      real(real64) :: factor, four(4)

      if (a_places /= CONSECUTIVE) then
         do j = 0, n_b - 1
            factor = rate*b(j)
            do i = 0, n_a - 1
               place = tables(a_places + i) + tables(b_places + j)
               gained(place) = gained(place) + factor*a(i)
            end do
         end do
      else if (n_b == 1 .or. iand(n_a, 3) /= 0) then
         do j = 0, n_b - 1
            call add_scaled(n_a, rate*b(j), a, gained(j*n_a:))
         end do
      else
         do i = 0, n_a - 1, 4
            four = rate*a(i:i + 3)
            do j = 0, n_b - 1
               call add_scaled(4, b(j), four, gained(i + j*n_a:))
            end do
         end do
      end if
   end subroutine add_outer_product

   !> A pool's error is half the sum over its isotopomers, which bounds that of any mass fraction.
   subroutine error_of_rest(self, h, y, error, worst, culprit)
      class(isotopomers_t), intent(in) :: self
      real(real64), intent(in) :: h
      real(real64), contiguous, intent(in) :: y(:), error(:)
      real(real64), intent(inout) :: worst
      integer, intent(inout) :: culprit
      integer :: p, first, n
      real(real64) :: ratio, allowed

      do p = 1, size(self%pools, 2)
         first = self%prog%n_states + self%pools(1, p)
         n = self%pools(2, p)
         allowed = self%rtol*(abs(total(n, y(first:))) + POOL_FLOOR*self%scale(p)) + ROUNDING*turnover(self, p, h)
         if (self%is_empty(p)) allowed = allowed + self%rtol*turnover(self, p, h)
         ratio = sum(abs(error(first:first + n - 1)))/(2*allowed + tiny(h))
         if (.not. ratio <= huge(h)) ratio = huge(h)
         if (ratio > worst) then
            worst = ratio
            culprit = self%pools(3, p)
         end if
      end do
   end subroutine error_of_rest

   !> Adds the fractions of the last call of `slope` to their columns.
   subroutine add_probes(self, row)
      class(isotopomers_t), intent(in) :: self
      real(real64), contiguous, intent(inout) :: row(:)
      integer :: probe, i, column

      do probe = 1, size(self%probes, 2)
         associate (pool => self%pools(:, self%probes(1, probe)))
            do i = 0, pool(2) - 1
               column = self%tables(self%probes(2, probe) + i)
               row(column) = row(column) + self%x(pool(1) + i)
            end do
         end associate
      end do
   end subroutine add_probes
end module isotopomers_mod
