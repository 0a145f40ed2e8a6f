"""A methods text for a paper. Each clause follows from what ran, and is said once for all fits."""

from collections.abc import Callable, Iterable, Mapping

import pandas as pd

from qqw_bayes.comparison.adequacy import HOW_CHECKED
from qqw_bayes.comparison.criteria import bic_at_mode
from qqw_bayes.comparison.gaps import large_lead
from qqw_bayes.comparison.pointwise import FLAT_WEIGHT
from qqw_bayes.comparison.result import Comparison
from qqw_bayes.comparison.selection import PARTICLES
from qqw_bayes.comparison.wording import TITLES
from qqw_bayes.data.trials import Trials
from qqw_bayes.inference.convergence import MAX_R_HAT, MIN_ESS
from qqw_bayes.inference.display import Block, texts
from qqw_bayes.inference.fit import Fit
from qqw_bayes.models.abstract import AbstractModel
from qqw_bayes.models.description import TOPICS, Topic
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.pages import priors
from qqw_bayes.pages.references import cited_in, citing

SELECTION = (
    "Subjects' marginal likelihoods were estimated by adaptive importance sampling, and entered "
    "random-effects model selection (Stephan et al., 2009) with a flat Dirichlet prior and "
    "protected exceedance probabilities (Rigoux et al., 2014). Its posterior was sampled by "
    f"sequential Monte Carlo (Chopin, 2002) with {PARTICLES:,} particles and a Gibbs step "
    "(Penny et al., 2010)."
)


def data_sentence(trials: Trials) -> str:
    task = f", {TASKS[trials.task].TITLE} task" if trials.task in TASKS else ""
    return f"{_count(len(trials.subjects), 'subject')}, {len(trials.table):,} trials{task}"


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * bool(count != 1)}"


def _joined(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def shared[T](results: Mapping[str, T], say: Callable[[T], Iterable[str]]) -> dict[str, list[str]]:
    """What is said of each result, once each, under the labels that it holds for: "" for all."""
    owners: dict[str, dict[str, None]] = {}
    for label, result in results.items():
        for clause in say(result):
            owners.setdefault(clause, {})[label] = None
    grouped: dict[str, list[str]] = {}
    for clause, labels in owners.items():
        grouped.setdefault("" if len(labels) == len(results) else _joined(labels), []).append(
            clause
        )
    return grouped


def _sentences[T](results: Mapping[str, T], say: Callable[[T], Iterable[str]]) -> list[str]:
    sentences = []
    for labels, clauses in shared(results, say).items():
        if labels:
            sentences.append(f"In {labels}, {'; '.join(clauses)}.")
        else:
            sentences += [f"{clause[0].upper()}{clause[1:]}." for clause in clauses]
    return sentences


def _listing(start: str, fits: Mapping[str, Fit], say: Callable[[Fit], list[str]]) -> list[str]:
    """One sentence that lists what all fits have, and then what only some have."""
    grouped = shared(fits, say)
    common = [" " + _joined(grouped.pop(""))] if "" in grouped else []
    own = [f"in {labels}, {_joined(entries)}" for labels, entries in grouped.items()]
    return [start + ", " * (not common) + "; ".join(common + own) + "."] * bool(common or own)


def models_paragraph(problems: Mapping[str, Problem], topics: Iterable[Topic] = TOPICS) -> str:
    return " ".join(sentence for topic in topics for sentence in _sentences(problems, topic))


def fit_methods(fits: Mapping[str, Fit], comparing: Iterable[str] = ()) -> list[Block]:
    """The methods section for some fits of the same trials."""
    problems = {label: fit.problem for label, fit in fits.items()}
    first = next(iter(problems.values()))
    task = "" if first.task.TITLE == "user-defined" else f" in the {first.task.TITLE} task"
    models = [
        f"We fitted the model{'s' * (len(fits) > 1)} {_joined(fits)} to "
        f"{_count(first.n_obs.sum(), 'response')} of {_count(len(first.subjects), 'subject')}"
        f"{task}.",
        *_sentences(problems, _data),
        first.task.design_sentence(first.rows),
        models_paragraph(problems),
        *_listing("The free parameters were", fits, priors.free_parameters),
        *_listing("The fixed parameters were", fits, priors.fixed_parameters),
    ]
    estimation = [
        *_sentences(fits, _population),
        *_listing("The priors, cut to the parameters' ranges, were", fits, priors.priors),
        *_listing("The priors of the SDs between subjects were", fits, priors.spread_priors),
        *_listing("The priors of effects, per unit, were", fits, priors.effect_priors),
        *_sentences(fits, _algorithm),
        *_sentences(fits, _effort),
        *_convergence(fits),
        *_sentences(fits, _derived),
        software(*(fit.versions for fit in fits.values())),
    ]
    paragraphs = [" ".join(filter(None, own)) for own in (models, estimation, comparing)]
    programs = [
        Block(
            "code",
            f"The Stan program of {label}, for one subject",
            _program(fit.model, fit.trials),
            folded=True,
        )
        for label, fit in fits.items()
    ]
    said = [paragraph for paragraph in paragraphs if paragraph]
    return [*texts("text", said), *references(" ".join(said)), *programs]


def _program(model: AbstractModel, trials: Trials) -> str:
    return model.source.text if isinstance(model, ProgramModel) else model.stan_code("none", trials)


def _data(problem: Problem) -> Iterable[str]:
    trials = problem.trials
    for source in citing(trials.notes):
        yield f"the data are those of a published study ({source})"
    if silent := len(trials.subjects) - len(problem.subjects):
        yield f"we left out {_count(silent, 'further subject')} with no response to score"
    total = trials.table["subject"].isin(problem.subjects).sum()
    if unused := total - problem.n_rows.sum():
        why = "incomplete or in the burn-in" if problem.model.burn_in else "incomplete"
        yield f"we left out {unused:,} of {total:,} trials as {why}, for scoring and for learning"
    if problem.model.rule:
        low, high = trials.outcome_range
        yield f"outcomes were coded from {low:g} to {high:g}"


def _population(fit: Fit) -> Iterable[str]:
    design = fit.problem.design
    if fit.pooling != "hierarchical":
        yield "each subject was fitted alone"
        return
    yield (
        "the fit was hierarchical: subjects' parameters were normally distributed on their link "
        "scales (the logit between two bounds, the log beyond one), and a parameter's prior was "
        "that of the group's median"
    )
    if design.correlated:
        which = "sessions" if fit.model.retest else "parameters"
        yield f"correlations between {which} had an LKJ({design.lkj_shape:g}) prior"
    elif len(design.owners) > 1:
        yield "parameters were independent over subjects"


def _algorithm(fit: Fit) -> Iterable[str]:
    if fit.method == "mle":
        yield "the likelihood was maximised by BFGS"
    elif fit.method == "map":
        yield "the posterior mode was found by BFGS, on the scales on which the priors are written"
    elif fit.settings["sampler"] == "nuts":
        yield (
            "the posterior was sampled with Stan's No-U-Turn sampler, at a target acceptance rate "
            f"of {fit.settings['target_accept']:g}"
        )
    elif "subject_steps" not in fit.settings:
        yield "the posterior was sampled by MCMC, with a block for each subject"
    else:
        group = ", and interweaves centred and non-centred updates of the group (Yu & Meng, 2011)"
        yield (
            "the posterior was sampled by MCMC, which updates each subject by Metropolis-Hastings "
            "with mixture proposals (Tran et al., 2016)" + group * (fit.pooling == "hierarchical")
        )


def _effort(fit: Fit) -> Iterable[str]:
    if fit.method != "mcmc":
        starts = fit.settings.get("starts") or "several"
        yield f"each search began from {starts} starting points (seed {fit.seed})"
        return
    chains, draws = fit.draws.z.shape[:2]
    yield f"we kept {draws:,} draws from each of {chains} chains after warm-up (seed {fit.seed})"


def _convergence(fits: Mapping[str, Fit]) -> list[str]:
    sampled = {label: fit for label, fit in fits.items() if fit.method == "mcmc"}
    if not sampled:
        return _sentences(fits, _failures)
    checks = pd.concat(fit.diagnostics for fit in sampled.values())
    return [
        f"We required, for every parameter, an R-hat of at most {MAX_R_HAT} and bulk and tail "
        f"effective sample sizes of at least {MIN_ESS} (Vehtari et al., 2021). The largest R-hat "
        f"was {checks['r_hat'].max():.3f}, and the smallest effective sample size "
        f"{checks[['ess_bulk', 'ess_tail']].min(axis=None):,.0f}.",
        *_sentences(fits, _failures),
    ]


def _failures(fit: Fit) -> Iterable[str]:
    checks = fit.diagnostics
    if fit.method == "mcmc":
        if (diverging := fit.draws.stats.get("diverging")) is not None:
            yield f"the sampler made {_count(int(diverging.sum()), 'divergent transition')}"
        if not fit.converged:
            yield "the chains did NOT converge"
        return
    if failed := checks.loc[~checks["ok"], "subject"].nunique():
        yield f"the search did NOT converge for {_count(failed, 'subject')}"
    if bound := checks.loc[checks["on_bound"], "subject"].nunique():
        yield f"an estimate lay at the end of its range for {_count(bound, 'subject')}"


def _derived(fit: Fit) -> Iterable[str]:
    if not fit.expressions:
        return
    named = (k if k == x.strip() else f"{k} = {x.strip()}" for k, x in fit.expressions.items())
    where = "in each posterior draw" if fit.method == "mcmc" else "from each subject's estimates"
    group = ", and for the group from its medians" * (fit.pooling == "hierarchical")
    yield f"we computed {_joined(named)} {where}{group}"


def how_compared(result: Comparison) -> list[str]:
    title = TITLES[result.criterion]
    sentences = [f"We ranked the models by {title}.", *_criteria(result)]
    units = "subjects" if len(result.subjects) > 1 else "trials"
    if units == "subjects" or result.scores.by_trial:
        sentences.append(
            f"A lead in {title} counted as clear if it was at least "
            f"{large_lead(result.criterion):g} and its 95% interval, from the standard error over "
            f"{units}, excluded 0."
        )
    if test := result.perseveration:
        sentences.append(
            "Perseveration can pass for a learning rule (Sugawara & Katahira, 2021), and a score "
            f"test of a choice kernel found {'some' if test.found else 'none'} beyond {test.model}."
        )
    if added := [label for label in result.every_fit if label not in result.fits]:
        sentences.append(
            f"So we added {_joined(added)} to the planned models, and concluded from the refits."
        )
    return sentences + _how_judged(result)


def _criteria(result: Comparison) -> Iterable[str]:
    fits, criteria = result.every_fit, result.scores.criteria
    if "elpd_loo_subject" in criteria:
        yield (
            "Subject LOO is the log predictive density of each subject, left out in turn. Its "
            "parameters were integrated out by adaptive importance sampling, and the group's draws "
            "were reweighted to leave it out, with moment matching where the weights were uneven."
        )
        if unpooled := [label for label, fit in fits.items() if fit.pooling == "none"]:
            yield f"In {_joined(unpooled)}, the priors took the place of the group."
    if "elpd_loo" in criteria:
        yield (
            "Trial LOO and WAIC (Vehtari et al., 2017) predict one trial that is left out of a "
            "known subject. Weights were Pareto-smoothed (Vehtari et al., 2024) for every trial on "
            f"which one exceeded {FLAT_WEIGHT:g} times their mean."
        )
    if "bic" in criteria:
        at_mode = [label for label, fit in fits.items() if bic_at_mode(fit)]
        but = f" or, in {_joined(at_mode)}, posterior mode" if at_mode else ""
        yield f"BIC and AIC were taken at each subject's maximum likelihood{but}, and summed."


def _how_judged(result: Comparison) -> list[str]:
    label, best = next(iter(result.every_fit.items()))
    criteria, checked = result.scores.criteria, [HOW_CHECKED] * (result.misses is not None)
    if result.chance is None:
        return [f"The leading model was {label}.", *checked] if checked else []
    if result.chance.probability is None:
        how = "the share of the variance of reports within subjects that it expected"
    elif not best.model.reads_times and {"elpd_loo", "elpd_loo_subject"} & {*criteria}:
        held_out = TITLES["elpd_loo" if "elpd_loo" in criteria else "elpd_loo_subject"]
        how = f"McFadden's pseudo-R² against guessing, from its {held_out}"
    else:
        how = (
            "McFadden's pseudo-R² against guessing, from the log-likelihood of the choices less "
            "one for each parameter of each subject"
        )
    return [f"The fit of the leading model, {label}, was measured by {how}.", *checked]


def software(*versions: Mapping[str, str]) -> str:
    used = dict.fromkeys(
        found if name == "engine" else f"{name} {found}"
        for own in versions
        for name, found in own.items()
    )
    return f"Likelihoods were written in Stan. Software: {', '.join(used)}."


def references(text: str) -> list[Block]:
    """The works that a text cites."""
    cited = cited_in(text)
    return [Block("heading", "References"), Block("list", content=cited)] if cited else []
