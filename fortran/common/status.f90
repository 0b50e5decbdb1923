!> How a kernel call ended. `Status` in pyisossa/_kernels.py mirrors these codes.
module status_mod
   implicit none(type, external)
   private

   integer, parameter, public :: FINISHED = 0
   integer, parameter, public :: PAUSED = 1           ! the call's budget is spent; call again to go on
   integer, parameter, public :: OUT_OF_MEMORY = 2
   integer, parameter, public :: BAD_COEFFICIENT = 3  ! a rate, size or share is negative or not a number
   integer, parameter, public :: NEGATIVE_POOL = 4
   integer, parameter, public :: STEP_TOO_SMALL = 5
   integer, parameter, public :: STIFF = 6            ! an explicit method is held back by stability
   integer, parameter, public :: BAD_INITIAL_SHARE = 7
   integer, parameter, public :: NO_STEADY_STATE = 8
end module status_mod
