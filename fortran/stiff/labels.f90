!> Elementary metabolite units at the end of an implicit step. For the distribution x of each unit,
!>
!>    size * (leading * x - past) = sum over its sources of link * (source - x),
!>
!> which is linear in the units of one block, since other sources are inputs or products of smaller units.
!> A vector lists the units, then the inputs, then the products; pyisossa/_engines/emu_plan.py lays it out.
module labels_mod
   use, intrinsic :: iso_fortran_env, only: int32, real64
   use packed_mod, only: reader_t, take, take_columns, take_scalar
   use sparse_mod, only: sparse_t, take_sparse, factorise, solve, PLAIN, WITH_LANES
   use vectors_mod, only: LANES
   implicit none(type, external)
   private
   public :: emu_t, take_emu, mix, mix_slopes, sum_links, sum_link_slopes, factorise_labels
   public :: solve_labels, solve_label_slopes

   integer, parameter, public :: INPUTS = 1, INITIAL = 2   ! the two kinds of mixture
   !> Stands in for a pool of size zero, so that one without inflow keeps its labelling.
   real(real64), parameter, public :: SMALLEST_SIZE = 1.0e-60_real64
   !> A unit whose pivot is below this has no inflow, and no derivative either.
   real(real64), parameter :: DEAD_PIVOT = 1.0e-40_real64

   type :: emu_t
      type(sparse_t) :: matrix
      integer :: n_tracers = 0, n_links = 0
      !> By layout: where the units, the inputs and the products end.
      integer(int32), pointer, contiguous :: ends(:, :) => null()
      !> first and last row, number of outcomes, first and last product
      integer(int32), pointer, contiguous :: blocks(:, :) => null()
      !> offsets of result, left and right in each layout; first and last pair
      integer(int32), pointer, contiguous :: products(:, :) => null()
      integer(int32), pointer, contiguous :: pairs(:, :) => null()         ! outcome of result, left and right
      integer(int32), pointer, contiguous :: size_of(:) => null()          ! each row's pool size, as a coefficient
      integer(int32), pointer, contiguous :: link_of(:) => null()          ! of each entry; 0 for fill-in
      integer(int32), pointer, contiguous :: link_terms(:, :) => null()    ! link, step; the factor leads `numbers`
      integer(int32), pointer, contiguous :: mixture_start(:, :) => null() ! (kind, tracer), with one more tracer
      !> offset in each layout, number of outcomes, share (0 for a whole), offset in `numbers`
      integer(int32), pointer, contiguous :: mixtures(:, :) => null()
      integer(int32), pointer, contiguous :: probed(:, :) => null()        ! (layout, outcome): its offset
      real(real64), pointer, contiguous :: numbers(:) => null()
      real(real64), pointer, contiguous :: w(:) => null(), inverse(:) => null(), sizes(:) => null()
      real(real64), pointer, contiguous :: least_sizes(:) => null()
   end type emu_t

contains

   subroutine take_emu(reader, emu)
      type(reader_t), intent(inout) :: reader
      type(emu_t), intent(out) :: emu

      call take_sparse(reader, emu%matrix)
      call take_scalar(reader, emu%n_tracers)
      call take_scalar(reader, emu%n_links)
      call take_columns(reader, 2, emu%ends)
      call take_columns(reader, 5, emu%blocks)
      call take_columns(reader, 8, emu%products)
      call take_columns(reader, 3, emu%pairs)
      call take(reader, emu%size_of)
      call take(reader, emu%link_of)
      call take_columns(reader, 2, emu%link_terms)
      call take_columns(reader, 2, emu%mixture_start)
      call take_columns(reader, 5, emu%mixtures)
      call take_columns(reader, 2, emu%probed)
   end subroutine take_emu

   pure subroutine mixture_range(emu, kind, tracer, layout, first, last, from, to)
      type(emu_t), intent(in) :: emu
      integer, intent(in) :: kind, tracer, layout
      integer, intent(out) :: first, last, from, to

      first = emu%mixture_start(kind, tracer)
      if (kind == INPUTS) then
         last = emu%mixture_start(INITIAL, tracer) - 1
         from = emu%ends(layout, 1) + 1
         to = emu%ends(layout, 2)
      else
         last = emu%mixture_start(INPUTS, tracer + 1) - 1
         from = 1
         to = emu%ends(layout, 1)
      end if
   end subroutine mixture_range

   !> Sets the inputs, or the units at t = 0, to the sum of share * distribution.
   pure subroutine mix(emu, kind, tracer, shares, x)
      type(emu_t), intent(in) :: emu
      integer, intent(in) :: kind, tracer
      real(real64), contiguous, intent(in) :: shares(:)
      real(real64), contiguous, intent(inout) :: x(:)
      real(real64) :: share
      integer :: first, last, from, to, k, m

      call mixture_range(emu, kind, tracer, PLAIN, first, last, from, to)
      x(from:to) = 0
      do k = first, last
         share = 1
         if (emu%mixtures(4, k) > 0) share = shares(emu%mixtures(4, k))
         !GCC$ novector
         do m = 1, emu%mixtures(3, k)
            x(emu%mixtures(1, k) + m) = x(emu%mixtures(1, k) + m) + share*emu%numbers(emu%mixtures(5, k) + m)
         end do
      end do
   end subroutine mix

   pure subroutine mix_slopes(emu, kind, tracer, n_shares, share_slopes, s)
      type(emu_t), intent(in) :: emu
      integer, intent(in) :: kind, tracer, n_shares
      real(real64), intent(in) :: share_slopes(LANES, n_shares)
      real(real64), contiguous, intent(inout) :: s(:)
      integer :: first, last, from, to, k, m, at

      call mixture_range(emu, kind, tracer, WITH_LANES, first, last, from, to)
      s(from:to) = 0
      do k = first, last
         if (emu%mixtures(4, k) == 0) cycle
         do m = 1, emu%mixtures(3, k)
            at = emu%mixtures(2, k) + LANES*(m - 1)
            s(at + 1:at + LANES) = s(at + 1:at + LANES) &
                                   + emu%numbers(emu%mixtures(5, k) + m)*share_slopes(:, emu%mixtures(4, k))
         end do
      end do
   end subroutine mix_slopes

   !> A link is the flow from one source into one unit: a sum of coefficient * step rate.
   pure subroutine sum_links(emu, coefficients, links)
      type(emu_t), intent(in) :: emu
      real(real64), contiguous, intent(in) :: coefficients(:)
      real(real64), intent(out) :: links(0:emu%n_links)
      integer :: k

      links = 0
      do k = 1, size(emu%link_terms, 2)
         associate (link => emu%link_terms(1, k))
            links(link) = links(link) + emu%numbers(k)*coefficients(emu%link_terms(2, k))
         end associate
      end do
   end subroutine sum_links

   !> `moved` is zero for the links that none of these directions changes.
   pure subroutine sum_link_slopes(emu, n_coefficients, coefficient_slopes, link_slopes, moved)
      type(emu_t), intent(in) :: emu
      integer, intent(in) :: n_coefficients
      real(real64), intent(in) :: coefficient_slopes(LANES, n_coefficients)
      real(real64), intent(out) :: link_slopes(LANES, 0:emu%n_links), moved(0:emu%n_links)
      integer :: k

      link_slopes = 0
      do k = 1, size(emu%link_terms, 2)
         associate (link => emu%link_terms(1, k))
            link_slopes(:, link) = link_slopes(:, link) + emu%numbers(k)*coefficient_slopes(:, emu%link_terms(2, k))
         end associate
      end do
      do k = 0, emu%n_links
         moved(k) = sum(abs(link_slopes(:4, k)) + abs(link_slopes(5:, k)))
      end do
   end subroutine sum_link_slopes

   !> A pool that has drained below `resolution` times its peak is only solver noise, and so are its flows.
   !> Its size is held there, which freezes its labelling.
   subroutine factorise_labels(emu, coefficients, links, leading, resolution)
      type(emu_t), intent(inout) :: emu
      real(real64), contiguous, intent(in) :: coefficients(:)
      real(real64), intent(in) :: links(0:emu%n_links), leading, resolution

      call fill(emu%matrix%n, emu%matrix%n_entries, emu%link_of, emu%size_of, emu%w, emu%sizes, emu%least_sizes)
      call factorise(emu%matrix, .true., emu%w, emu%inverse)
   contains
      pure subroutine fill(n, n_entries, link_of, size_of, w, sizes, least_sizes)
         integer, intent(in) :: n, n_entries
         integer(int32), intent(in) :: link_of(n_entries), size_of(n)
         real(real64), intent(out) :: w(n_entries + n), sizes(n)
         real(real64), intent(inout) :: least_sizes(n)
         integer :: k

         do k = 1, n_entries
            w(k) = links(link_of(k))
         end do
         do k = 1, n
            sizes(k) = max(coefficients(size_of(k)), least_sizes(k))
            least_sizes(k) = max(least_sizes(k), resolution*sizes(k))
            w(n_entries + k) = leading*sizes(k)
         end do
      end subroutine fill
   end subroutine factorise_labels

   !> The inputs in x must be set.
   subroutine solve_labels(emu, past, x)
      type(emu_t), intent(in) :: emu
      real(real64), intent(in) :: past(emu%ends(PLAIN, 1))
      real(real64), intent(inout) :: x(emu%ends(PLAIN, 3))
      integer :: b, i, k, p, width, at, left, right

      x(emu%ends(PLAIN, 2) + 1:) = 0
      do b = 1, size(emu%blocks, 2)
         do p = emu%blocks(4, b), emu%blocks(5, b)
            at = emu%products(1, p)
            left = emu%products(2, p)
            right = emu%products(3, p)
            do k = emu%products(7, p), emu%products(8, p)
               x(at + emu%pairs(1, k)) = x(at + emu%pairs(1, k)) + x(left + emu%pairs(2, k))*x(right + emu%pairs(3, k))
            end do
         end do
         width = (emu%blocks(3, b) + 3)/4*4
         do k = 0, width - 4, 4
            do i = emu%blocks(1, b), emu%blocks(2, b)
               at = emu%matrix%place(i, PLAIN) + k
               x(at + 1:at + 4) = emu%sizes(i)*past(at + 1:at + 4)
            end do
         end do
         call solve(emu%matrix, emu%blocks(1, b), emu%blocks(2, b), PLAIN, width, emu%w, emu%inverse, x)
      end do
   end subroutine solve_labels

   !> The derivative of the step's equation, with the same factors. On entry s holds the past term of the
   !> units, and the slopes of the inputs. `change` is dx/dt.
   subroutine solve_label_slopes(emu, x, change, n_coefficients, coefficient_slopes, link_slopes, moved, inverse, s)
      type(emu_t), intent(in) :: emu
      integer, intent(in) :: n_coefficients
      real(real64), intent(in) :: x(emu%ends(PLAIN, 3)), change(emu%ends(PLAIN, 1))
      real(real64), intent(in) :: coefficient_slopes(LANES, n_coefficients)
      real(real64), intent(in) :: link_slopes(LANES, 0:emu%n_links), moved(0:emu%n_links)
      real(real64), intent(out) :: inverse(emu%matrix%n)
      real(real64), intent(inout) :: s(emu%ends(WITH_LANES, 3))
      integer :: b, i, p

      inverse = merge(emu%inverse, 0.0_real64, emu%inverse < 1/DEAD_PIVOT)
      do b = 1, size(emu%blocks, 2)
         do p = emu%blocks(4, b), emu%blocks(5, b)
            call product_slopes(emu%products(:, p), emu%blocks(3, b), size(emu%pairs, 2), emu%pairs, size(x), x, &
                                size(s)/LANES, s)
         end do
         do i = emu%blocks(1, b), emu%blocks(2, b)
            call force(i, emu%blocks(3, b), emu%matrix%place(i, PLAIN), s(emu%matrix%place(i, WITH_LANES) + 1))
         end do
         call solve(emu%matrix, emu%blocks(1, b), emu%blocks(2, b), WITH_LANES, LANES*emu%blocks(3, b), emu%w, &
                    inverse, s)
      end do
   contains
      !> size * past - d(size) * dx/dt + sum of d(link) * (source - x)
      pure subroutine force(row, n_outcomes, at, total)
         integer, intent(in) :: row, n_outcomes, at
         real(real64), intent(inout) :: total(LANES, n_outcomes)
         real(real64) :: slope(LANES), pool_size
         integer :: k, m, from

         slope = coefficient_slopes(:, emu%size_of(row))
         pool_size = emu%sizes(row)
         !GCC$ novector
         do m = 1, n_outcomes
            total(:, m) = pool_size*total(:, m) - change(at + m)*slope
         end do
         do k = emu%matrix%start(row), emu%matrix%start(row + 1) - 1
            if (moved(emu%link_of(k)) <= 0) cycle
            slope = link_slopes(:, emu%link_of(k))
            from = emu%matrix%source(k, PLAIN)
            !GCC$ novector
            do m = 1, n_outcomes
               total(:, m) = total(:, m) + (x(from + m) - x(at + m))*slope
            end do
         end do
      end subroutine force
   end subroutine solve_label_slopes

   pure subroutine product_slopes(record, n_outcomes, n_pairs, pairs, n_plain, x, n_runs, s)
      integer, intent(in) :: n_outcomes, n_pairs, n_plain, n_runs
      integer(int32), intent(in) :: record(8), pairs(3, n_pairs)
      real(real64), intent(in) :: x(n_plain)
      real(real64), intent(inout) :: s(LANES, n_runs)
      real(real64) :: total(LANES)
      integer :: k, m, at, left, right

      at = record(4)/LANES
      left = record(5)/LANES
      right = record(6)/LANES
      k = record(7)
      do m = 1, n_outcomes   ! pairs are sorted by their result
         total = 0
         do
            total = total + (x(record(3) + pairs(3, k))*s(:, left + pairs(2, k)) &
                             + x(record(2) + pairs(2, k))*s(:, right + pairs(3, k)))
            k = k + 1
            if (k > record(8)) exit
            if (pairs(1, k) /= m) exit
         end do
         s(:, at + m) = total
      end do
   end subroutine product_slopes
end module labels_mod
