"""The limit law of the error when optimal actions tie. numba loads only once a law is sampled."""

from savar.theory.ties.law import HarmlessTies, TiedLaw
from savar.theory.ties.structure import ties_matter

__all__ = ["HarmlessTies", "TiedLaw", "ties_matter"]
