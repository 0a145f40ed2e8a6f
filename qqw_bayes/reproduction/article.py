"""What LaFollette et al. (2025) print, and how they fitted it. Nothing here is our result."""

from dataclasses import dataclass, field

from qqw_bayes.models.model import Model

STUDIES = ("study1", "study2")
FIVE_RULES = ("rw", "rw_decay", "rw_asym", "kalman", "qqw")
# The n of the article's BIC for reports, although its fits leave out the last report.
REPORTS_IN_BIC = 100
ENOUGH_SUBJECTS = 200

# For Study 1 and Study 2.
_REPORT_FIGURES = {
    "weight of r": (0.11, 0.10),
    "weight of Q^2": (-0.24, -0.17),
    "R²": (0.204, 0.196),
    "R² of r - Q alone": (0.144, 0.174),
    "change above the point, outcome 1": (-0.167, -0.085),
    "added below the point, outcome 1": (0.320, 0.223),
    "change above the point, outcome 0": (-0.291, -0.328),
    "added below the point, outcome 0": (0.341, 0.337),
    "% best fitted by qqw, of five rules": (68.35, 64.41),
    "mean of a": (0.21, 0.28),
    "SD of a": (0.18, 0.19),
    "mean of b": (0.45, 0.61),
    "SD of b": (0.46, 0.52),
    "mean exponent": (1.52, 1.43),
    "SD of the exponent": (0.76, 0.81),
    "% with a higher likelihood": (61.1, 77.96),
}
STAKES_STUDY = "kool2017_exp2"
PRINTED = {
    (study, figure): value
    for figure, pair in _REPORT_FIGURES.items()
    for study, value in zip(STUDIES, pair, strict=True)
} | {(STAKES_STUDY, "t, original"): 0.4132, (STAKES_STUDY, "t, qqw"): 2.9303}


def printed_pair(figure: str) -> str:
    """A figure of the two report studies, for a sentence."""
    pair = _REPORT_FIGURES[figure]
    decimals = max(len(str(value).partition(".")[2]) for value in pair)
    return " and ".join(f"{value:.{decimals}f}" for value in pair)


@dataclass(frozen=True)
class Family:
    """The model behind some rows of Table 1, and the formula that those rows call BIC.

    Attributes
    ----------
    n : int
        The n of the penalty k·ln n, whatever a subject's number of trials.
    with_prior, averaged : bool
        Whether the log prior is added to the log-likelihood, and whether subjects are averaged.
    rebuilt : bool
        Whether our quadratic model is the one in the printed column.
    """

    task: str
    original: str
    options: tuple[str, ...]
    n: int
    with_prior: bool = False
    averaged: bool = False
    rebuilt: bool = True
    by: dict[str, str] = field(default_factory=dict)

    def model(self, rule: str, preset: str | None = None) -> Model:
        return Model(rule, self.task, options=self.options, by=self.by, preset=preset)


_KOOL = Family("two_step", "rw", ("weighted", "side"), 200, averaged=True, by={"w": "stake"})
BANDIT = Family("bandit", "rw_asym", ("kernel",), 1, rebuilt=False)
_HARTLEY = Family("two_step", "rw", (), 189, with_prior=True)

# The rule as the article fitted it to choices, which lacks the guard of the built-in qqw.
LITERAL_QQW = "a*r - b*Q^2"
# Each row's family, and the values printed for the original and for the quadratic model.
TABLE_1 = {
    "kool2017_exp1": (_KOOL, 461.35, 458.47),
    "kool2017_exp2": (_KOOL, 474.32, 450.23),
    "lefebvre2017_exp1": (BANDIT, 3857.55, 3806.44),
    "lefebvre2017_exp2": (BANDIT, 2512.77, 2496.62),
    "palminteri2017_exp1": (BANDIT, 3206.48, 3199.18),
    "chambon2020_exp4": (BANDIT, 10987.38, 10997.49),
    "decker2016": (_HARTLEY, 37463.96, 36956.91),
    "potter2017": (_HARTLEY, 25784.64, 25373.13),
    "nussenbaum2020": (_HARTLEY, 63378.57, 62360.65),
}
