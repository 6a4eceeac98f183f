"""Which sampler draws the next batch, and when to stop.

Each sampler starts with a forecast of its work, which counts replace as it runs. The one with the
least work left goes next, so an overrun or a large variance changes the course.
"""

import math
from typing import NamedTuple

from savar.errors import PrecisionError, TooLargeError
from savar.numerics.threads import serial_blas
from savar.problem.measures import Measure
from savar.theory.ties.diffusion import Diffusion, Overrun, PathBatch, Sampler, Work
from savar.theory.ties.graded import GradedSampler
from savar.theory.ties.moments import SampledMoments
from savar.theory.ties.stepping import SteppingSampler

WORK_LIMIT = 3e11  # operations for one gain
WIDEST_ERROR = 0.03  # the relative standard error past which there is no answer


class Goal(NamedTuple):
    error: float  # the relative standard error of the sampling
    replicates: int  # at least, to know that error
    share: float  # of the work limit; a goal that needs more gets a third of that


FINAL, PILOT = Goal(0.0025, 8, 1.0), Goal(0.0075, 3, 1 / 8)
_USEFUL = Goal(0.75 * WIDEST_ERROR, 3, 1.0)  # leaves room for the other two errors


def sample_moments(diffusion: Diffusion, measure: Measure, goal: Goal = FINAL) -> SampledMoments:
    """The moments to the goal's error, or to the least that the work limit allows."""
    graded, stepping = GradedSampler.of(diffusion, measure), SteppingSampler.of(diffusion, measure)
    with serial_blas:
        return race([graded, stepping], diffusion, goal)


def race(samplers: list[Sampler], diffusion: Diffusion, goal: Goal) -> SampledMoments:
    work, runs = diffusion.work, [_Run(sampler) for sampler in samplers]
    while able := [run for run in runs if run.can_go_on(WORK_LIMIT - work.done)]:
        able.sort(key=lambda run: (run.is_too_coarse(goal), run.work_to(goal)))
        run, allowed = able[0], goal.share * WORK_LIMIT
        if not run.work_to(goal) and run.is_useful:
            assert run.moments
            return run.moments
        out_of_reach = work.done + run.work_to(goal) > allowed
        if out_of_reach and work.done > allowed / 3 and any(run.is_useful for run in runs):
            break
        rivals = [other.work_to(goal) for other in able[1:] if not other.is_too_coarse(goal)]
        run.advance(goal if run.work_to(goal) else FINAL, work, min(rivals, default=math.inf))
        if run.is_too_coarse(goal) and not run.has_successor:
            runs.append(run.refined())
    if useful := [run.moments for run in runs if run.moments and run.is_useful]:
        return min(useful, key=lambda moments: moments.error)
    raise _refusal(runs, diffusion)


class _Run:
    """The batches that one sampler has drawn at one length of step, and what they cost."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.failure = sampler, ""
        self.moments: SampledMoments | None = None
        self.setup_work, self.batch_work = sampler.forecast()
        self.is_prepared = self.has_successor = False
        self.fine: list[PathBatch] = []
        self.coarse: list[PathBatch] = []

    def refined(self) -> "_Run":
        self.has_successor = True
        return _Run(self.sampler.refined())

    @property
    def is_useful(self) -> bool:
        return self.moments is not None and self.moments.error <= WIDEST_ERROR

    def is_too_coarse(self, goal: Goal) -> bool:
        if self.moments is None:
            return False
        is_known = self._missing(goal)[1] == 0
        return self.moments.step_error(margin=0 if is_known else 3) > 0.8 * goal.error

    def _missing(self, goal: Goal) -> tuple[int, int]:
        """How many more fine and coarse batches the goal needs."""
        fine = coarse = math.ceil(goal.replicates / self.sampler.replicates)
        if moments := self.moments:
            # A spread that looks small by chance must not end the sampling.
            caution = 1 + 2 / math.sqrt(len(self.fine) * self.sampler.replicates)
            for_sampling = len(self.fine) * caution * (moments.sampling_error / goal.error) ** 2
            for_steps = len(self.coarse) * (2 * moments.correction_error / goal.error) ** 2
            coarse = max(coarse, math.ceil(for_steps))
            fine = max(coarse, math.ceil(for_sampling))
        return max(fine - len(self.fine), 0), max(coarse - len(self.coarse), 0)

    def work_to(self, goal: Goal) -> float:
        fine, coarse = self._missing(goal)
        if self.moments is None:  # a usual number, until the variance is known
            fine = max(fine, round(12 * (FINAL.error / goal.error) ** 2))
        return self.setup_work + (fine + coarse / 2) * self.batch_work if fine or coarse else 0.0

    def can_go_on(self, work_left: float) -> bool:
        """Whether it can reach a useful error, and draw another batch."""
        if self.failure or self.is_too_coarse(_USEFUL):
            return False
        return max(self.work_to(_USEFUL), self.batch_work) <= work_left

    def advance(self, goal: Goal, work: Work, rival_work: float) -> None:
        """Set up, or draw some batches. An overrun is abandoned, and raises the forecast."""
        fine, coarse = self._missing(goal)
        count = max(1, min(len(self.fine) // 4, int(WORK_LIMIT / 30 / self.batch_work)))
        draws_coarse = coarse > 0 and len(self.coarse) < len(self.fine)
        if draws_coarse:
            count = min(count, coarse, len(self.fine) - len(self.coarse))
        else:
            count = min(count, max(fine, 1))
        before, expected = work.done, self.setup_work + count * self.batch_work
        work.ceiling = min(WORK_LIMIT, before + max(3 * expected, rival_work / 3))
        try:
            if not self.is_prepared:
                self.sampler.prepare()
                self.is_prepared, self.setup_work = True, 0.0
                self.batch_work = self.sampler.forecast()[1]
            elif draws_coarse:
                self.coarse = self._extended(self.coarse, count, coarse=True)
            else:
                self.fine = self._extended(self.fine, count, coarse=False)
                self.batch_work = (work.done - before) / count or self.batch_work
        except Overrun as overrun:
            factor = max((overrun.needed - before) / expected, 1.5)
            self.setup_work, self.batch_work = factor * self.setup_work, factor * self.batch_work
        except (PrecisionError, TooLargeError) as error:
            self.failure = error.cause
        finally:
            work.ceiling = math.inf
        if len(self.coarse) * self.sampler.replicates >= PILOT.replicates:
            self.moments = SampledMoments(self.sampler, self.fine, self.coarse)

    def _extended(self, batches: list[PathBatch], count: int, coarse: bool) -> list[PathBatch]:
        seeds = range(len(batches), len(batches) + count)
        return batches + [self.sampler.batch(seed, coarse) for seed in seeds]


def _refusal(runs: list[_Run], diffusion: Diffusion) -> TooLargeError:
    system, reasons = diffusion.system, []
    for name, run in {run.sampler.name: run for run in runs}.items():
        needed = diffusion.work.done + max(run.work_to(_USEFUL), run.batch_work)
        cost = f"it takes at least {needed:.1g}" if needed < math.inf else "the grid is too large"
        reasons.append(f"with {name}, {run.failure.rstrip('.') or cost}")
    remedies = [
        *(["the visits clock"] if not system.has_even_rates else []),
        *(["a gain further above the threshold"] if diffusion.is_near_threshold else []),
        "a smaller gamma or a smaller model",
    ]
    return TooLargeError(
        f"The limit law under these {len(diffusion.ties.states):,} tied states cannot be sampled "
        f"to {WIDEST_ERROR:.0%} within the limit of {WORK_LIMIT:.0e} operations "
        f"({'; '.join(reasons)}).",
        f"Use {', '.join(remedies)}; or simulate() the algorithm itself; or use frozen() for the "
        "Gaussian law that ignores the ties.",
    )
