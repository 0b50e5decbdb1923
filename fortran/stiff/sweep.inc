! Forward and back substitution on WIDTH neighbouring columns. The including routine sets WIDTH.
integer, intent(in) :: first, last, shift, n, n_entries, n_values
integer(int32), intent(in) :: start(n + 1), upper(n), place(n), source(n_entries)
real(real64), intent(in) :: w(n_entries), inverse(n)
real(real64), intent(inout) :: x(n_values)
real(real64) :: total(WIDTH)
integer :: i, k, at, from

do i = first, last
   at = place(i) + shift
   total = x(at + 1:at + WIDTH)
   do k = start(i), upper(i) - 1
      from = source(k) + shift
      total = total + w(k)*x(from + 1:from + WIDTH)
   end do
   x(at + 1:at + WIDTH) = inverse(i)*total
end do
do i = last - 1, first, -1
   if (upper(i) == start(i + 1)) cycle
   at = place(i) + shift
   total = x(at + 1:at + WIDTH)
   do k = upper(i), start(i + 1) - 1
      from = source(k) + shift
      total = total + w(k)*x(from + 1:from + WIDTH)
   end do
   x(at + 1:at + WIDTH) = total
end do
