!> Views into the one integer array that carries a compiled structure across the boundary.
!> `pack` in pyisossa/_kernels.py writes each table after its length.
module packed_mod
   use, intrinsic :: iso_fortran_env, only: int32
   implicit none(type, external)
   private
   public :: reader_t, take, take_columns, take_scalar

   type :: reader_t
      integer(int32), pointer, contiguous :: words(:) => null()
      integer :: position = 1
   end type reader_t

contains

   subroutine take(reader, table)
      type(reader_t), intent(inout) :: reader
      integer(int32), pointer, contiguous, intent(out) :: table(:)
      integer :: length

      length = reader%words(reader%position)
      table => reader%words(reader%position + 1:reader%position + length)
      reader%position = reader%position + length + 1
   end subroutine take

   !> A table whose records are columns of `height` integers.
   subroutine take_columns(reader, height, table)
      type(reader_t), intent(inout) :: reader
      integer, intent(in) :: height
      integer(int32), pointer, contiguous, intent(out) :: table(:, :)
      integer(int32), pointer, contiguous :: flat(:)

      call take(reader, flat)
      table(1:height, 1:size(flat)/height) => flat
   end subroutine take_columns

   subroutine take_scalar(reader, scalar)
      type(reader_t), intent(inout) :: reader
      integer, intent(out) :: scalar

      scalar = reader%words(reader%position + 1)
      reader%position = reader%position + 2
   end subroutine take_scalar
end module packed_mod
