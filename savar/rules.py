"""Published rules, written as you would write your own. Call one for an algorithm.

Each also takes the options that `savar.rule` gives every rule. `CATALOG` maps their command-line
names to them. δ is the temporal difference.

Examples
--------
>>> import savar
>>> lin = savar.linearize(savar.examples.six_state(gamma=0.8), savar.rules.soft_q(tau=10))
>>> round(lin.min_gain, 6)
2.5
"""
# mypy: allow-untyped-defs, allow-incomplete-defs

import numpy as np

import savar


@savar.rule
def soft_q(t, Q, *, tau=1.0):
    """Soft Q-learning: τ·log Σ exp(Q/τ) for the maximum (Haarnoja et al., 2017).

    Parameters
    ----------
    tau : float
        τ, the temperature.

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.soft_q(tau=10)
    """
    top, total = Q.max(t.next_state), 0.0
    for value in Q[t.next_state]:  # Array arithmetic would allocate.
        total += np.exp((value - top) / tau)
    ahead = top + tau * np.log(total)
    Q.step(t.state, t.action, t.reward + t.discount * ahead - Q[t.state, t.action])


@savar.rule
def mellowmax(t, Q, *, omega=5.0):
    """Q-learning with (1/ω)·log mean exp(ωQ) for the maximum (Asadi and Littman, 2017).

    Parameters
    ----------
    omega : float
        ω. The larger it is, the nearer the maximum.

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.mellowmax(omega=0.1)
    """
    top = Q.max(t.next_state)
    ahead = top + np.log(np.exp(omega * (Q[t.next_state] - top)).mean()) / omega
    Q.step(t.state, t.action, t.reward + t.discount * ahead - Q[t.state, t.action])


@savar.rule
def advantage_learning(t, Q, *, kappa=0.5):
    """δ less κ times the action's gap, which widens by 1/(1 − κ) (Bellemare et al., 2016).

    Parameters
    ----------
    kappa : float
        κ, in [0, 1).

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.advantage_learning(kappa=0.5)
    """
    value = Q[t.state, t.action]
    difference = t.reward + t.discount * Q.max(t.next_state) - value
    Q.step(t.state, t.action, difference - kappa * (Q.max(t.state) - value))


@savar.rule
def over_relaxed_q(t, Q, *, w=1.2):
    """The target w·(r + γ·max Q(x′,·)) + (1 − w)·max Q(x,·) (Kamanchi et al., 2020).

    Parameters
    ----------
    w : float
        The relaxation. 1 gives Watkins' rule.

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.over_relaxed_q(w=1.25)
    """
    target = w * (t.reward + t.discount * Q.max(t.next_state)) + (1 - w) * Q.max(t.state)
    Q.step(t.state, t.action, target - Q[t.state, t.action])


@savar.rule(clock="global")
def differential_q(t, Q, rho: savar.Scalar, *, eta=1.0):
    """Undiscounted Q-learning, with ρ → the optimal average reward (Wan et al., 2021).

    Q and ρ share a step, so ρ − η·ΣQ keeps its first value. Nothing else holds Q's level, so there
    is no limit law. It ignores γ, and is meant for continuing models.

    Parameters
    ----------
    eta : float
        ρ's step, as a multiple of Q's.

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.differential_q(eta=0.1)
    """
    difference = t.reward - rho.value + Q.max(t.next_state) - Q[t.state, t.action]
    Q.step(t.state, t.action, difference)
    rho.step(eta * difference)


@savar.rule
def target_network(t, Q, T, *, rate=1.0):
    """Q-learning that bootstraps from a table T, which tracks Q (after Lee and He, 2019).

    Parameters
    ----------
    rate : float
        T's step, as a multiple of Q's.

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.target_network(rate=0.1)
    """
    Q.step(t.state, t.action, t.reward + t.discount * T.max(t.next_state) - Q[t.state, t.action])
    T.step(t.state, t.action, rate * (Q[t.state, t.action] - T[t.state, t.action]))


@savar.rule
def maxmin_q(t, A, B):
    """A coin picks a table, which bootstraps from the lesser of the two (Lan et al., 2020).

    The tables meet at Q*, where their minimum has a kink, so there is no limit law.

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.maxmin_q(clock="global")
    """
    target = t.reward + t.discount * np.minimum(A[t.next_state], B[t.next_state]).max()
    if t.pick(2) == 0:
        A.step(t.state, t.action, target - A[t.state, t.action])
    else:
        B.step(t.state, t.action, target - B[t.state, t.action])


@savar.rule
def hysteretic_q(t, Q, *, beta=0.5):
    """Bad news counts only β times as much as good news (Matignon et al., 2007).

    Parameters
    ----------
    beta : float
        β, the weight of a negative δ.

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.hysteretic_q(beta=0.8, sampling=savar.IID())
    """
    difference = t.reward + t.discount * Q.max(t.next_state) - Q[t.state, t.action]
    Q.step(t.state, t.action, difference if difference > 0 else beta * difference)


@savar.rule
def off_policy_td(t, V: savar.StateTable):
    """TD(0) for the target `policy=`, by importance ratios (Precup et al., 2000).

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.off_policy_td(policy=[1, 1, 0])  # an action for each state
    """
    V.step(t.state, t.ratio * (t.reward + t.discount * V[t.next_state] - V[t.state]))


@savar.rule
def gtd2(t, V: savar.StateTable, W: savar.StateTable, *, eta=1.0):
    """Descent on the projected Bellman error, with W ≈ E[δ | x] (Sutton et al., 2009).

    Parameters
    ----------
    eta : float
        W's step, as a multiple of V's.

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.gtd2(eta=2.0, policy=[1, 1, 0])
    """
    difference = t.reward + t.discount * V[t.next_state] - V[t.state]
    V.step(t.state, t.ratio * W[t.state])
    V.step(t.next_state, -t.ratio * t.discount * W[t.state])
    W.step(t.state, eta * (t.ratio * difference - W[t.state]))


@savar.rule
def tdc(t, V: savar.StateTable, W: savar.StateTable, *, eta=1.0):
    """TD(0) with a gradient correction, through W ≈ E[δ | x] (Sutton et al., 2009).

    Parameters
    ----------
    eta : float
        W's step, as a multiple of V's.

    Examples
    --------
    >>> import savar
    >>> rule = savar.rules.tdc(policy=[1, 1, 0], fast={"W": savar.Polynomial(1.0, 0.6)})
    """
    difference = t.reward + t.discount * V[t.next_state] - V[t.state]
    V.step(t.state, t.ratio * difference)
    V.step(t.next_state, -t.ratio * t.discount * W[t.state])
    W.step(t.state, eta * (t.ratio * difference - W[t.state]))


__all__ = [
    "advantage_learning", "differential_q", "gtd2", "hysteretic_q", "maxmin_q", "mellowmax",
    "off_policy_td", "over_relaxed_q", "soft_q", "target_network", "tdc",
]  # fmt: skip
CATALOG = {name.replace("_", "-"): globals()[name] for name in __all__}
