!> Recognising a steady state while steps grow without limit.
module settling_mod
   use, intrinsic :: iso_fortran_env, only: real64
   use job_mod, only: job_t, fastest_rate
   use vectors_mod, only: LANES
   implicit none(type, external)
   private
   public :: has_settled

   !> In a very stiff network rounding keeps the states trembling. This many nearly quiet steps will do instead.
   integer, parameter :: QUIET_STEPS = 12
   real(real64), parameter :: NEARLY = 1.0e4_real64

contains

   !> Whether the states and their sensitivities have stopped moving. `restless` is the state that has not.
   logical function has_settled(job, restless)
      type(job_t), intent(inout) :: job
      integer, intent(out) :: restless

      restless = min(job%prog%n_states, 1)
      has_settled = job%prog%n_states == 0
      if (has_settled .or. job%clock%n_past < 3 .or. job%clock%failures > 0) return
      restless = first_restless(job, 0.01_real64*job%tolerance, 1.0_real64)
      if (first_restless(job, max(job%tolerance, 1.0e-7_real64), NEARLY) == 0) then
         job%clock%quiet_steps = job%clock%quiet_steps + 1
      else
         job%clock%quiet_steps = 0
      end if
      has_settled = restless == 0 .or. job%clock%quiet_steps >= QUIET_STEPS
   end function has_settled

   !> A state is at rest if it would change by less than `drift` in as long again as the run has lasted, and
   !> its rate of change is a tiny part of its turnover. `slack` widens the allowance for rounding.
   integer function first_restless(job, drift, slack) result(state)
      type(job_t), intent(in) :: job
      real(real64), intent(in) :: drift, slack
      real(real64) :: turnover, limit, change, imbalance
      integer :: k, group, lane, n

      n = job%prog%n_states
      limit = drift*(1 - job%clock%times(3)/job%clock%times(2)) + slack*1.0e-14_real64
      ! Fixed rates that balance only to rounding, as 0.1 + 0.2 and 0.3 do, leave a pool drifting by this much.
      imbalance = epsilon(limit)*2*fastest_rate(job)*(job%clock%times(2) - job%clock%times(3))
      associate (slots => job%clock%slots, jacobian => job%prog%derivative%by_state)
         do state = 1, n
            change = abs(job%history(state, slots(2)) - job%history(state, slots(3)))
            if (jacobian%start(state + 1) == jacobian%start(state)) change = change - imbalance
            if (change > limit*job%scales(state)) return
            turnover = 1.0e-4_real64/slack*fastest_rate(job)
            do k = jacobian%start(state), jacobian%start(state + 1) - 1
               turnover = turnover + abs(job%registers(jacobian%register(k)))*job%scales(jacobian%input(k))
            end do
            if (abs(job%newton%rate(state)) > slack*1.0e-10_real64*turnover) return
         end do
         do group = 1, job%n_groups
            do lane = 1, LANES
               associate (new => job%slope_history(lane:LANES*n:LANES, slots(2), group), &
                          old => job%slope_history(lane:LANES*n:LANES, slots(3), group))
                  state = maxloc(abs(new - old)/job%scales, dim=1)
                  change = abs(new(state) - old(state))/job%scales(state)
                  if (change > 100*limit*maxval(abs(new)/job%scales) &
                      + slack*1.0e-14_real64*job%seed_sizes(lane, group)) return
               end associate
            end do
         end do
      end associate
      state = 0
   end function first_restless
end module settling_mod
