"""The stationary moments of θ̃ ← θ̃ + α·(A_w·θ̃ + b_w), where a Markov chain picks the event w.

This is a Markov jump linear system. Its *mode* is what the sampler remembers before a step: the
state and, under a time limit, the episode's age. Independent samples have one mode. With
θ̂ = (θ̃, 1), the moments S[m] = E[θ̂θ̂ᵀ; mode m] solve linear equations, exactly and at any α.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, gmres, spsolve

from savar.errors import PrecisionError
from savar.numerics.arrays import Floats, Ints, require_memory
from savar.numerics.chains import reachable, stationary_law
from savar.numerics.drift import Drift
from savar.numerics.lyapunov import SchurSolver
from savar.numerics.progress import progress_bar
from savar.problem.problem import Problem
from savar.problem.sampling import Synchronous, Trajectory
from savar.theory.increments import Increments

_RESTART, _ROUNDS = 40, 15


class JumpSystem:
    def __init__(self, problem: Problem, increments: Increments, alpha: float) -> None:
        self.alpha, self.size = alpha, problem.size
        event, source, target, weight = _jumps(problem, increments)
        self.modes = int(source.max()) + 1
        entries = (_RESTART + 8) * self.modes * self.size**2 + self.modes**2
        entries += 8 * len(event) * self.size
        require_memory(entries, "The equations for this method's exact moments", "Use forecast().")
        self._chain = sparse.csr_array((weight, (target, source)), (self.modes,) * 2)
        self._sweeps = isinstance(problem.rule.sampling, Synchronous)
        if not isinstance(problem.rule.sampling, Trajectory):
            self._chain = sparse.csr_array([[1.0]])
        self.pi = stationary_law(self._chain.T)

        # From here on a step belongs to one jump.
        jump, step = increments.of_event[event].nonzero()
        self._source, self._target, self._weight = source[jump], target[jump], weight[jump]
        direction = sparse.hstack([increments.direction, 0 * increments.amount[:, None]], "csr")
        gradient = sparse.hstack([increments.gradient, increments.amount[:, None]], "csr")
        self._direction, self._gradient = direction[step], gradient[step]
        self._reads = self._placed(self._gradient, self._source)
        self._writes = self._placed(self._direction, self._target).T * self._weight
        rates = self.pi[self._source] * self._weight
        self.mean_step = ((self._direction.T * rates) @ self._gradient).toarray()  # (A, b)
        # E[D·S·Dᵀ] weighs each two steps of one jump. In a sweep, the pairs' means multiply too.
        together = _grouped(jump, np.sqrt(self._weight))
        if self._sweeps:
            pair = problem.dynamics.outcome_pair[increments.outcome[event[jump]]]
            together = together - _grouped(pair, self._weight)
        self._together = together.tocoo()

    def _placed(self, rows: sparse.csr_array, modes: Ints) -> sparse.csr_array:
        """Each row in the block of columns of its mode."""
        width = self.size + 1
        columns = rows.indices + width * np.repeat(modes, np.diff(rows.indptr))
        return sparse.csr_array((rows.data, columns, rows.indptr), (len(modes), width * self.modes))

    def _update(self, S: Floats) -> Floats:
        """What one update adds to the moments S[mode], beyond what the change of mode does."""
        read = self._reads @ S.reshape(-1, self.size + 1)
        cross = (self._writes @ read).reshape(S.shape)
        first, second = self._together.coords
        products = self._together.data * (self._gradient[second] * read[first]).sum(axis=1)
        left = self._placed(self._direction[first], self._target[first]).T * products
        square = (left @ self._direction[second]).toarray().reshape(S.shape)
        if self._sweeps:
            square += self.mean_step @ S @ self.mean_step.T
        return self.alpha * (cross + cross.mT + self.alpha * square)

    @progress_bar("Solving for the moments")
    def moments(self) -> tuple[Floats, Floats] | None:
        """E[θ̃] and E[θ̃θ̃ᵀ], or None if the mean square grows without bound."""
        schur = SchurSolver(Drift(self.mean_step[:-1, :-1]))
        if schur.rate <= 0:
            return None
        # A step keeps the moments positive, so it is stable if and only if a positive forcing
        # has a positive solution. That needs only a residual which leaves the forcing positive.
        trial = self._solve(schur, self.pi[:, None, None] * np.eye(self.size), self.pi.min() / 2)
        if np.linalg.eigvalsh(trial).min() < 0:
            return None
        known = np.zeros((self.modes, self.size + 1, self.size + 1))
        known[:, -1] = known[:, :, -1] = self._means()
        second = self._solve(schur, self._update(known)[:, :-1, :-1])
        return known[:, -1, :-1].sum(axis=0), second.sum(axis=0)

    def _means(self) -> Floats:
        """[mode, size + 1] E[θ̂; mode]."""
        width = self.size + 1
        moves = sparse.kron(self._chain - sparse.eye_array(self.modes), sparse.eye_array(width))
        change = sparse.csr_array(moves + self.alpha * self._writes @ self._reads)
        free = np.arange(self.modes * width) % width < self.size
        means = np.repeat(self.pi, width) * ~free
        means[free] = spsolve(change[free][:, free], -(change @ means)[free])
        return means.reshape(self.modes, width)

    def _solve(self, schur: SchurSolver, forcing: Floats, slack: float = 0.0) -> Floats:
        """The moments that one step, with this forcing added, leaves as they are. By GMRES.

        Where steps are small against the chain's memory, the sum over the modes solves a Lyapunov
        equation and the rest the chain's Poisson equation. That is the preconditioner.
        """
        basis, shape = schur.basis, forcing.shape
        poisson = linalg.inv(np.eye(self.modes) - self._chain + self.pi[:, None])

        def guess(flat: Floats) -> tuple[Floats, Floats]:
            """S, and what the change of mode takes from it."""
            residual = flat.reshape(shape)
            total = residual.sum(axis=0)
            slow = schur.lyapunov(0.0, basis.T @ (total + total.T) @ basis / (2 * self.alpha))
            rest = residual.reshape(self.modes, -1) - np.outer(self.pi, total)
            S = (np.outer(self.pi, basis @ slow @ basis.T) + poisson @ rest).reshape(shape)
            return (S + S.mT) / 2, rest.ravel()

        def loss(flat: Floats) -> Floats:
            S, moved = guess(flat)
            return moved - self._update(np.pad(S, [(0, 0), (0, 1), (0, 1)]))[:, :-1, :-1].ravel()

        operator = LinearOperator((forcing.size,) * 2, loss, dtype=float)
        b = forcing.ravel()
        found, _ = gmres(operator, b, rtol=1e-9, atol=slack, restart=_RESTART, maxiter=_ROUNDS)
        if not np.linalg.norm(loss(found) - b) <= max(1e-7 * np.linalg.norm(b), 1.5 * slack):
            raise PrecisionError(
                f"The equations for the moments at the step {self.alpha:.6g} do not settle: it is "
                "tiny, or near or beyond the largest stable one.",
                "Use another step, or forecast().",
            )
        return guess(found)[0]


def _grouped(groups: Ints, weights: Floats) -> sparse.csr_array:
    """[T, T] the product of two items' weights, where they share a group."""
    members = sparse.csr_array((weights, (groups, np.arange(len(groups)))))
    return members.T @ members


def _jumps(problem: Problem, increments: Increments) -> tuple[Ints, Ints, Ints, Floats]:
    """Each jump's event, the modes that it leaves and enters, and its probability from there."""
    dynamics, events = problem.dynamics, np.arange(len(increments.outcome))
    pair = dynamics.outcome_pair[increments.outcome]
    if not isinstance(problem.rule.sampling, Trajectory):
        return events, 0 * events, 0 * events, problem.pi[pair] * increments.probability
    # Mode 0 is the start of an episode, and mode 1 + n·k + x is state x after k + 1 steps.
    n, limit = dynamics.n_states, problem.time_limit
    ages = 1 if limit is None else limit - 1
    require_memory(8 * ages * len(events), "Following each step of an episode", "Use forecast().")
    event, age = np.tile(events, ages + 1), np.repeat(np.arange(-1, ages), len(events))
    state, after = dynamics.pair_state[pair[event]], dynamics.next_state[increments.outcome[event]]
    weight = (problem.behavior[pair] * increments.probability)[event]
    weight = weight * np.where(age < 0, dynamics.start[state], 1.0)
    later = 0 * age if limit is None else age + 1
    source = np.where(age < 0, 0, 1 + n * age + state)
    target = np.where((after == n) | (later == ages), 0, 1 + n * later + after)
    restarts = limit is not None or dynamics.episodic
    root = 0 if restarts else 1 + dynamics.pair_state[problem.pi.argmax()]
    possible = weight > 0
    met = reachable(source[possible], target[possible], np.arange(1 + n * ages) == root)
    kept, number = possible & met[source], np.cumsum(met) - 1
    return event[kept], number[source[kept]], number[target[kept]], weight[kept]
