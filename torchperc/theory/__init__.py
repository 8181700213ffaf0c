"""The perceptron's theorems as functions: certificates, bounds, function classes and problems.

Data are (N, features) rows x with (N,) binary labels t. Bounds and certificates are exact.

Example:
    >>> from torchperc import theory
    >>> x = theory.corners(2)
    >>> theory.certify(x, theory.Nested.parse("x1 & x2")(x)).mistake_bound
    51
"""

from torchperc.theory.bounds import (
    largest_nu,
    lnu_bound,
    normalized_winnow_bound,
    novikoff_bound,
    winnow_bound,
)
from torchperc.theory.certificate import Certificate, certify
from torchperc.theory.cube import (
    NESTED_CONSTANT,
    corners,
    count_within,
    exact_error,
    gradual_constant,
)
from torchperc.theory.nested import Nested
from torchperc.theory.observer import MistakeBound
from torchperc.theory.pac import PacResult, pac_learn, pac_sample_size, pac_terms, survival_length
from torchperc.theory.problems import (
    Problem,
    disjunction,
    hard_disjunction,
    hastad,
    odd_max_bit,
    with_margin,
)
from torchperc.theory.streams import HadamardAdversary, Stream, UniformCube, UniformSphere
from torchperc.theory.units import from_threshold_one, margin_lemma, to_threshold_one

__all__ = [
    "NESTED_CONSTANT",
    "Certificate",
    "HadamardAdversary",
    "MistakeBound",
    "Nested",
    "PacResult",
    "Problem",
    "Stream",
    "UniformCube",
    "UniformSphere",
    "certify",
    "corners",
    "count_within",
    "disjunction",
    "exact_error",
    "from_threshold_one",
    "gradual_constant",
    "hard_disjunction",
    "hastad",
    "largest_nu",
    "lnu_bound",
    "margin_lemma",
    "normalized_winnow_bound",
    "novikoff_bound",
    "odd_max_bit",
    "pac_learn",
    "pac_sample_size",
    "pac_terms",
    "survival_length",
    "to_threshold_one",
    "winnow_bound",
    "with_margin",
]
