"""The parts of a reproduction, in the article's order, and what is left out of it."""

from qqw_bayes.reproduction import (
    bic,
    changes,
    equations,
    exponent,
    hierarchical,
    one_subject,
    stable_point,
    stakes,
    table1,
)

PARTS = {
    "equations": equations.PART,
    "changes": changes.PART,
    "stable_point": stable_point.PART,
    "one_subject": one_subject.PART,
    "bic": bic.PART,
    "exponent": exponent.PART,
    "table1": table1.PART,
    "stakes": stakes.PART,
    "loo_reports": hierarchical.REPORTS,
    "loo_bandits": hierarchical.CHOICES,
}
# The first claim of each of these is a main one of the article.
HEADLINES = ("equations", "bic", "table1")

NOT_REBUILT = (
    "In the four bandit rows of Table 1, the article's quadratic model has six parameters: the "
    "choice trace C of each option also changes quadratically, by τa·[chosen] − τb·C². In the "
    "authors' code the beta(1.1, 1.1) prior counts twice for each of a and b, τb has a normal(0, "
    "1) prior, and τa and the trace's weight have none. We fit the five-parameter model, which "
    "differs from the original in its learning rule alone.",
    "The authors' repository has no code for Kool's first experiment. Our quadratic model there "
    "follows that of the second, and sees outcomes divided by 9, the most points.",
    "The optimisers and their starts are ours, and the authors' saved estimates are not used. "
    "Where a likelihood has several modes, we may end on another one. Values that diverge are "
    "ruled out.",
    "The prior and bounds of the free exponent, and the subject in the article's example, are not "
    "known.",
    "The article's simulations of equation recovery use no data, and are not repeated here; "
    "qb.discovery.recover_equation runs them.",
    "There are no hierarchical fits of rw_decay, kalman or the five two-step datasets, which "
    "would take several times as long as all the rest. qb.fit and qb.compare run them.",
)
