"""Models that the field knows by name, hBayesDM's among them, as a rule and options in a task."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from qqw_bayes.models.parameters import Parameter, rate
from qqw_bayes.models.tasks.bandit.environment import Bandit
from qqw_bayes.models.tasks.environment import Environment
from qqw_bayes.models.tasks.options import positive, weight


@dataclass(frozen=True)
class Alias:
    """A named model.

    Attributes
    ----------
    task, rule : str
        A task of either kind, and a rule with its options, if the program takes one.
    parameters : tuple of Parameter
    held : mapping
        What stands for each name or expression in the program, in terms of those parameters.
        ``change.alpha`` is ``alpha`` in the statement that declares ``change`` alone.
    program : str, optional
        Its file, if that is not the task's.
    environment : optional
        In a built-in task, its usual experiment.
    blocks, contexts : bool
        In a built-in task, whether each block, and each ``cond`` or ``pair``, has its own values.
    needs : mapping
        Parameters that act only on the trials that a column marks.
    """

    task: str
    rule: str
    citation: str
    parameters: tuple[Parameter, ...]
    held: Mapping[str, str] = field(default_factory=dict)
    program: str | None = None
    environment: Environment | None = None
    blocks: bool = False
    contexts: bool = False
    needs: Mapping[str, str] = field(default_factory=dict)

    def but(self, *parameters: Parameter, without: str = "", **held: str) -> Alias:
        """The same with more parameters, without some others, and with more held."""
        kept = (x for x in self.parameters if x.name not in without.split())
        return replace(self, parameters=(*kept, *parameters), held={**self.held, **held})


def _up_to(name: str, meaning: str, upper: float, typical: float) -> Parameter:
    return Parameter(name, meaning, 0, upper, typical, 1.2, knee=typical / 3)


def _beta(name: str, upper: float, typical: float = 2) -> Parameter:
    return _up_to(name, "inverse temperature", upper, typical)


def _fixed(name: str, meaning: str, value: float) -> Parameter:
    return replace(positive(name, meaning, value), value=value)


_A, _XI = rate("A", "learning rate"), rate("xi", "probability of a guess", 0.05)
_REW, _PUN = rate("Arew", "learning rate for gains"), rate("Apun", "learning rate for losses")
_POS, _NEG = rate("alpha_pos", "rate after good news"), rate("alpha_neg", "rate after bad news")
_SIGN = "((outcome[t] > 0) - (outcome[t] < 0))"
_WINS_OR_LOSES = Bandit(reverse_every=25, outcomes=(-1, 1))
_THREE_PAIRS = Bandit([[0.8, 0.2], [0.7, 0.3], [0.6, 0.4]])

_DELTA = Alias(
    "bandit", "rw", "Rescorla & Wagner, 1972", (_A, _beta("tau", 5)), {"alpha": "A", "beta": "tau"},
    environment=_WINS_OR_LOSES,
)  # fmt: skip
_SENSITIVITIES = _up_to("R", "weight of gains", 30, 5), _up_to("P", "weight of losses", 30, 5)
_4PAR = Alias(
    "gain_loss", "rw", "Seymour et al., 2012", (_REW, _PUN, *_SENSITIVITIES),
    {
        "gain_change.alpha": "Arew", "loss_change.alpha": "Apun",
        "forgetting_rate": "Arew", "loss_forgetting_rate": "Apun",
        "beta * (gain_value - loss_weight * loss_value)": "R * gain_value - P * loss_value",
    },
)  # fmt: skip
_LAPSE = replace(_4PAR.but(_XI, lapse="xi"), citation="Aylward et al., 2019")
_KALMAN = Alias(
    "exploration", "", "Daw et al., 2006",
    (
        rate("lambda", "share of a mean's distance from theta that lasts a trial", 0.9),
        _up_to("theta", "centre of the drift", 100, 50), _beta("beta", 1, 0.1),
        _up_to("mu0", "starting mean", 100, 50), _up_to("s0", "starting SD", 15, 5),
        _up_to("sD", "SD of the drift", 15, 3),
    ),
    {
        "retention": "lambda", "centre": "theta", "w_v": "beta", "start": "mu0", "var_noise": "16",
        "var1": "square(s0)", "var2": "square(s0)", "var_drift": "square(sD)", "fresh[t]": "t == 1",
    },
)  # fmt: skip

_REVERSAL = Alias(
    "bandit", "rw", "den Ouden et al., 2013", (_beta("beta", 10),), {"outcome[t]": _SIGN},
    environment=_WINS_OR_LOSES,
)  # fmt: skip
_RP = _REVERSAL.but(_REW, _PUN, alpha="outcome[t] > 0 ? Arew : Apun")
_WOA = replace(_REVERSAL, rule="rw+fictive", citation="Gläscher et al., 2009").but(
    rate("eta", "learning rate"), alpha="eta"
)
_RP_WOA = replace(_WOA, rule="rw_asym+fictive+confirmation").but(
    replace(_POS, name="eta_pos"), replace(_NEG, name="eta_neg"),
    without="eta", alpha_pos="eta_pos", alpha_neg="eta_neg",
)  # fmt: skip
_INDECISION = weight("alpha", "lead of option 1 at which both are as likely", 0.5)
_FICTITIOUS = _WOA.but(_INDECISION, bias="-beta * alpha")

_GO = Alias(
    "go_no_go", "rw", "Guitart-Masip et al., 2012",
    (_XI, rate("ep", "learning rate"), positive("rho", "weight of outcomes", 4)),
    {"lapse": "xi", "alpha": "ep", "beta": "rho"},
)  # fmt: skip
_GO_BIAS = _GO.but(weight("b", "extra utility of pressing"), bias="b")
_PAVLOVIAN = _GO_BIAS.but(weight("pi", "weight of the cue's own value"), pavlovian_weight="pi")

_OFFERS = {name: name for name in ("offered", "n_offered", "option1", "option2")}
_SELECTION = Alias(
    "bandit", "rw", "Frank et al., 2007", (rate("alpha", "learning rate"), _beta("beta", 10)),
    _OFFERS, environment=_THREE_PAIRS,
)  # fmt: skip

_PVL = Alias(
    "iowa", "rw", "Ahn et al., 2008",
    (
        _A, _up_to("alpha", "power of an amount in its utility", 2, 0.5),
        _up_to("cons", "consistency of choice", 5, 1), _up_to("lambda", "weight of losses", 10, 1),
    ),
    {"alpha": "A", "curvature": "alpha", "beta": "3 ^ cons - 1", "loss_weight": "lambda"},
)  # fmt: skip
_PVL_DECAY = replace(_PVL, rule="linear", citation="Ahn et al., 2014").but(
    rate("A", "share of a value that lasts a trial", 0.6),
    without="A", a="1", b="1 - A", forgetting_rate="1 - A",
)  # fmt: skip
_VPP = replace(_PVL, citation="Worthy et al., 2013").but(
    weight("epP", "pull after a gain"), weight("epN", "pull after a loss"),
    rate("K", "share of the pull that lasts a trial", 0.5), rate("w", "weight of values", 0.5),
    trace_retention="K", gain_pull="epP", loss_pull="epN",
    **{"beta * value + pull": "(3 ^ cons - 1) * (w * value + (1 - w) * pull)"},
)  # fmt: skip
_ORL = Alias(
    "iowa", "", "Haines et al., 2018",
    (
        _REW, _PUN, _up_to("K", "decay of the pull of a choice", 5, 0.7),
        weight("betaF", "weight of the frequency of gains", 2),
        weight("betaP", "pull of a choice", 2),
    ),
    program="iowa_orl",
)  # fmt: skip

_TWO_STEP = Alias(
    "two_step", "rw", "Daw et al., 2011",
    (
        rate("a1", "learning rate of the first stage"),
        positive("beta1", "its inverse temperature", 3),
        rate("a2", "learning rate of the second stage"),
        positive("beta2", "its inverse temperature", 3),
        _up_to("pi", "pull of the last first choice", 5, 0.5), rate("w", "weight of planning", 0.5),
        rate("lambda", "credit to the first choice", 0.5),
    ),
    {
        "first_change.alpha": "a1", "second_change.alpha": "a2", "stickiness": "pi",
        "beta_mb": "beta1 * w", "beta_mf": "beta1 * (1 - w)",
        "eligibility * second_change": "lambda * a1 * (outcome[t] - reached - second_change)",
    },
)  # fmt: skip
_PAR6 = _TWO_STEP.but(without="lambda", **{"lambda": "1"})

_AVERSIVE = Alias(
    "aversive", "rw", "Browning et al., 2015",
    (_A, _beta("beta", 20, 0.1), _up_to("gamma", "stretch of a risk around 0.5", 10, 1)),
    {"alpha": "A", "risk_stretch": "gamma", "q0": "0.5"},
)  # fmt: skip

_DIFFUSION = Alias(
    "bandit", "rw+ddm", "Pedersen et al., 2017",
    (
        positive("a", "distance between the bounds", 1.5, 0.5),
        Parameter("tau", "time outside the decision, in seconds", 0.1, math.inf, 0.3),
    ),
    {"separation": "a", "delay": "tau", "q0": "0.5", "tau.upper": "min(rt)"},
    environment=_THREE_PAIRS, contexts=True,
)  # fmt: skip
_SLOPE = weight("v", "drift for each unit of value", 3)
_RLDDM = _DIFFUSION.but(_SLOPE, rate("alpha", "learning rate", 0.1), beta="v")

HBAYESDM = {
    "bandit2arm_delta": _DELTA,
    "banditNarm_delta": replace(
        _DELTA, environment=Bandit(options=4, drift=0.05, outcomes=(-1, 1))
    ),
    "banditNarm_4par": _4PAR,
    "banditNarm_lapse": _LAPSE,
    "banditNarm_2par_lapse": _LAPSE.but(without="R P", R="1", P="1"),
    "banditNarm_singleA_lapse": _LAPSE.but(_A, without="Arew Apun", Arew="A", Apun="A"),
    "banditNarm_lapse_decay": _LAPSE.but(
        rate("d", "decay of the other options' values", 0.1),
        forgetting_rate="d",
        loss_forgetting_rate="d",
    ),
    "banditNarm_kalman_filter": _KALMAN,
    "prl_ewa": replace(_REVERSAL, rule="ewa").but(
        rate("phi", "share of old outcomes' weight that lasts", 0.6),
        rate("rho", "share of experience that lasts", 0.5),
    ),
    "prl_rp": _RP,
    "prl_rp_multipleB": replace(_RP, blocks=True),
    "prl_fictitious": _FICTITIOUS,
    "prl_fictitious_multipleB": replace(_FICTITIOUS, blocks=True),
    "prl_fictitious_woa": _WOA,
    "prl_fictitious_rp": _RP_WOA.but(_INDECISION, bias="-beta * alpha"),
    "prl_fictitious_rp_woa": _RP_WOA,
    "gng_m1": _GO,
    "gng_m2": _GO_BIAS,
    "gng_m3": _PAVLOVIAN,
    "gng_m4": replace(_PAVLOVIAN, citation="Cavanagh et al., 2013").but(
        positive("rhoRew", "weight of gains", 4),
        positive("rhoPun", "weight of losses", 4),
        without="rho",
        beta="1",
        **{"outcome[t] < 0 ? loss_weight : 1": "outcome[t] < 0 ? rhoPun : rhoRew"},
    ),
    "pst_Q": _SELECTION,
    "pst_gainloss_Q": replace(_SELECTION, rule="rw_asym").but(_POS, _NEG, without="alpha"),
    "igt_pvl_delta": _PVL,
    "igt_pvl_decay": _PVL_DECAY,
    "igt_vpp": _VPP,
    "igt_orl": _ORL,
    "ts_par4": _PAR6.but(
        rate("a", "learning rate"),
        positive("beta", "inverse temperature", 3),
        without="a1 a2 beta1 beta2",
        **{"a1": "a", "a2": "a", "beta1": "beta", "beta2": "beta"},
    ),
    "ts_par6": _PAR6,
    "ts_par7": _TWO_STEP,
    "alt_delta": _AVERSIVE,
    "alt_gamma": replace(_AVERSIVE, rule="rw+apart").but(q0="0"),
    "hgf_ibrb": Alias(
        "prediction",
        "",
        "Mathys et al., 2011",
        (
            _up_to("kappa", "coupling of the levels", 2, 1),
            Parameter("omega2", "log volatility of the second level", -10, 0, -4, 0.7),
            Parameter("omega3", "log volatility of the third level", -15, 0, -7, 0.7),
            _beta("zeta", 2, 1),
        ),
    ),
    "wcs_sql": Alias(
        "card_sorting",
        "",
        "Bishara et al., 2010",
        (
            rate("r", "shift of attention after a right choice", 0.7),
            rate("p", "shift of attention after a wrong one", 0.5),
            _up_to("d", "consistency of choice", 5, 1),
        ),
    ),
    "pstRT_ddm": _DIFFUSION.but(
        *(weight(f"d{k}", f"drift in pair {k}") for k in (1, 2, 3)),
        bias="{d1, d2, d3}[context[t]]",
        **{"beta * outcome_scale * value": "rep_vector(0, n_options)"},
    ),
    "pstRT_rlddm1": _RLDDM,
    "pstRT_rlddm6": replace(_RLDDM, rule="rw_asym+ddm").but(
        Parameter("bp", "power of the trial in that distance", -0.3, 0.3, 0, 1),
        _POS,
        _NEG,
        without="alpha",
        separation="a * (iter[t] / 10.0) ^ bp",
    ),
}

ALIASES = HBAYESDM | {
    "confirmation": Alias(
        "bandit",
        "rw_asym+confirmation",
        "Palminteri et al., 2017",
        (
            rate("alpha_con", "rate for news that confirms the choice"),
            rate("alpha_dis", "rate for news that does not"),
            rate("alpha_forced", "rate on forced trials"),
            positive("beta", "inverse temperature", 3),
        ),
        {
            "alpha_pos": "forced[t] ? alpha_forced : alpha_con",
            "alpha_neg": "forced[t] ? alpha_forced : alpha_dis",
            "forced": "forced",
            "outcome_unchosen_missing": "outcome_unchosen_missing",
        },
        environment=Bandit([0.75, 0.25], contexts=4, outcomes=(-1, 1), unchosen_feedback=True),
        blocks=True,
        contexts=True,
        needs={"alpha_forced": "forced"},
    ),
    "kalman_exploration": Alias(
        "exploration",
        "+probit",
        "Gershman, 2018",
        (
            weight("w_v", "weight of the lead in value", 0.3),
            weight("w_ru", "directed exploration: weight of the lead in uncertainty", 0.3),
            weight("w_tu", "random exploration: weight of the lead over the total uncertainty"),
            _fixed("var1", "starting variance of the first option's mean", 100),
            _fixed("var2", "starting variance of the second's", 100),
            _fixed("var_noise", "variance of a reward", 10),
        ),
    ),
    "pearce_hall_scr": Alias(
        "conditioning",
        "pearce_hall+associability",
        "Li et al., 2011",
        (
            rate("kappa", "learning rate at an associability of 1", 0.5),
            rate("eta", "learning rate of the associability"),
            rate("v0", "starting value", 0.5, value=0.5),
            rate("a0", "starting associability", 0.8, value=1),
            weight("b0", "response to a cue of no value"),
            weight("b_v", "response to a cue's value"),
            weight("b_a", "response to its associability"),
            positive("sigma", "SD of the response", 0.25),
        ),
        {"q0": "v0", "associability0": "a0", "baseline": "b0", "value_weight": "b_v"}
        | {"attention_weight": "b_a"},
    ),
    "rlwm": Alias(
        "working_memory",
        "rw",
        "Collins & Frank, 2012",
        (
            rate("alpha", "learning rate", 0.03),
            Parameter("stick", "extra value of the last action", -1, 1, 0, 0.2, link_unit=0.2),
            rate("rho", "weight of working memory within its capacity", 0.8),
            rate("forget", "share of a memory that is lost on each trial", 0.15),
            replace(_XI, name="epsilon"),
            rate("bias_wm", "share of an error that memory takes in", 0.5),
            rate("bias_rl", "share of an error that slow learning takes in", 0.5, value=0),
            Parameter("K", "stimuli that working memory holds", 2, 5, 3.5),
        ),
        {"stickiness": "stick", "reliance": "rho", "fading": "forget", "lapse": "epsilon"}
        | {"error_memory": "bias_wm", "error_learning": "bias_rl", "capacity": "K"}
        | {"q0": "1.0 / 3", "beta": "25"},
    ),
}
