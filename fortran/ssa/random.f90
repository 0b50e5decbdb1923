!> Random words from many SFC64 generators run side by side, so that vector instructions can fill a buffer.
module random_mod
   use, intrinsic :: iso_fortran_env, only: int64, real64
   implicit none(type, external)
   private
   public :: random_t, below

   integer, parameter, public :: BUFFER_WORDS = 256
   integer, parameter :: STRANDS = 64, TURNS = BUFFER_WORDS/STRANDS
   integer, parameter :: WARM_UP_REFILLS = 5

   type :: random_t
      integer(int64) :: buffer(BUFFER_WORDS) = 0
      integer(int64) :: a(STRANDS) = 0, b(STRANDS) = 0, c(STRANDS) = 0, counter = 0
      integer :: used = BUFFER_WORDS
   contains
      procedure, non_overridable :: seed, refill, word, uniform
   end type random_t

contains

   !> Each block of replicates, and each role within it, has a stream of its own.
   subroutine seed(self, key, block, role)
      class(random_t), intent(inout) :: self
      integer(int64), intent(in) :: key(3), block
      integer, intent(in) :: role
      integer :: strand, i

      self%a = key(1)
      self%b = key(2) + block
      self%c = key(3) + [(STRANDS*role + strand, strand=0, STRANDS - 1)]
      self%counter = 1
      do i = 1, WARM_UP_REFILLS   ! discarded, so that neighbouring seeds have drifted apart
         call self%refill()
      end do
      self%used = BUFFER_WORDS
   end subroutine seed

   subroutine refill(self)
      class(random_t), intent(inout) :: self

      call generate(self%a, self%b, self%c, self%counter, self%buffer)
      self%used = 0
   end subroutine refill

   pure subroutine generate(a, b, c, counter, words)
      integer(int64), intent(inout) :: a(STRANDS), b(STRANDS), c(STRANDS), counter
      integer(int64), intent(out) :: words(STRANDS, 0:TURNS - 1)
      integer :: i, turn

      do i = 1, STRANDS
         do turn = 0, TURNS - 1
            words(i, turn) = a(i) + b(i) + (counter + turn)
            a(i) = ieor(b(i), shiftr(b(i), 11))
            b(i) = c(i) + shiftl(c(i), 3)
            c(i) = ior(shiftl(c(i), 24), shiftr(c(i), 40)) + words(i, turn)
         end do
      end do
      counter = counter + TURNS
   end subroutine generate

   integer(int64) function word(self)
      class(random_t), intent(inout) :: self

      if (self%used == BUFFER_WORDS) call self%refill()
      self%used = self%used + 1
      word = self%buffer(self%used)
   end function word

   !> In [0, 1).
   real(real64) function uniform(self)
      class(random_t), intent(inout) :: self

      uniform = real(shiftr(self%word(), 11), real64)*2.0_real64**(-53)
   end function uniform

   !> A whole number from 0 to n - 1, given 32 random bits.
   elemental integer(int64) function below(n, half_word)
      integer(int64), intent(in) :: n, half_word

      below = shiftr(n*half_word, 32)
   end function below
end module random_mod
