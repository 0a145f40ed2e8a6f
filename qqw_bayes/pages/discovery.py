"""The page for a discovery."""

from importlib.metadata import version

from qqw_bayes import plots
from qqw_bayes.comparison.gaps import LARGE
from qqw_bayes.discovery.choices.search import WINSORISED
from qqw_bayes.discovery.choices.studies import power_studies
from qqw_bayes.discovery.result import Discovery, ReportDiscovery
from qqw_bayes.inference.display import Block, table, texts
from qqw_bayes.pages.blocks import Page, figure
from qqw_bayes.pages.methods import data_sentence, references, software

_REPORT_TERMS = (
    "The evidence on each term. Inclusion is its share of bootstrap resamples; iv is its weight "
    "freed of report noise by instruments; null is how often linear learners give as much. The "
    "verdict rests on the refits below."
)
_CHOICE_TERMS = (
    "The evidence on each term. Its weight is the group's median, and its lead is what it adds to "
    "the score. Inclusion is its share of bootstrap resamples; null_inclusion is how often it "
    "passes in studies simulated without it, and power how often in those with it, at at_weight."
)


def discovery_page(result: Discovery) -> Page:
    main, *further = result.conclusion
    if isinstance(result, ReportDiscovery):
        terms, paragraph = _REPORT_TERMS, _methods(result)
        caption = "The change in reports against the earlier report, with what the rules predict."
        first_check = [figure(caption, plots.changes, result)]
        search = {"Diagnostics": _diagnostics(result), "The sparse equation": _sparse(result)}
    else:
        terms, paragraph, first_check = _CHOICE_TERMS, _choice_methods(result), []
        search = {"The search": _search(result)}
    repeats = figure(
        "The real responses against repeats of the experiment by the supported model.",
        plots.predictive,
        result.fits[result.model.name],
    )
    return Page(
        "Discovery of a learning rule",
        data_sentence(result.trials),
        {
            "Conclusion": [
                Block("lead", main),
                *texts("text", further),
                table(result.terms, terms),
            ],
            **search,
            "Estimates": _estimates(result),
            "Predictive checks": [*first_check, repeats],
            "Methods": [Block("text", paragraph), *references(paragraph)],
        },
    )


def _search(result: Discovery) -> list[Block]:
    evidence = (
        "Each term's lead in the data and in simulated studies. To pass, it must be to the right "
        "of the line, and beyond its standard error."
    )
    return [
        figure("What more terms gain.", plots.sparsity_path, result),
        figure(evidence, plots.term_evidence, result),
        table(result.path, "The best model of each size", folded=True),
        table(result.refits, "Every model that was tried", folded=True),
        *texts("note", result.notes),
    ]


def _diagnostics(result: ReportDiscovery) -> list[Block]:
    failed = [f"{name}: {fit.verdict}" for name, fit in result.fits.items() if not fit.converged]
    refits = (
        "Each model as one of the hidden belief. The score charges 1 per parameter and subject."
    )
    nulls = (
        "Studies simulated from each fitted model: how often they give the same sparse equation."
    )
    return [
        *texts("alarm", failed),
        table(result.refits.drop(columns="equation"), refits),
        table(result.tests, "Each challenger against each rival", folded=True),
        table(result.nulls, nulls),
        figure("The weight of Q^2 in the data and in those studies.", plots.term_evidence, result),
        *texts("note", [note for note in result.notes if note not in failed]),
    ]


def _sparse(result: ReportDiscovery) -> list[Block]:
    enough = result.enough_subjects
    size = f"Samples of {enough} or more" if enough else "No smaller samples of these"
    blocks = [
        Block(
            "text",
            f"The change in Q is {result.sparse_fit}, with an R² of {result.r2:.3f}, and "
            f"{result.r2_held_out:.3f} on subjects held out. Mirrored reports and outcomes give "
            f"{result.mirror_equation}. {size} subjects give the same terms in 95% of draws.",
        ),
        figure("What more terms gain, and what fewer subjects lose.", plots.sparsity_path, result),
        table(result.path, "The best equation of each size", folded=True),
        table(result.inclusion, "Every term in the bootstrap", folded=True),
        table(result.sample_size, "How many subjects are enough", folded=True),
    ]
    for frame, caption in (
        (result.stable_point, "The stable point and the crossing point of the sparse equation"),
        (result.stable_point_test, "The mixed-effects test around the stable point"),
    ):
        if frame is not None:
            blocks.append(table(frame, caption, folded=True))
    return blocks


def _estimates(result: Discovery) -> list[Block]:
    name = result.model.name
    kind = "maximum-likelihood" if result.fits[name].method == "mle" else "MAP"
    return [
        table(result.fits[name].overview(), f"{name}: subjects' {kind} estimates"),
        figure(f"Each subject's estimates under {name}.", plots.subjects, result.fits[name]),
    ]


def _choice_methods(result: Discovery) -> str:
    settings = result.settings
    return (
        f"We searched {len(settings['library'])} terms ({', '.join(settings['library'])}) for the "
        f"structure of the learning rule behind {settings['rows']:,} choices of "
        f"{settings['subjects']:,} subjects. From Rescorla-Wagner, terms were added, "
        f"dropped or swapped one at a time, over {len(result.refits)} models. Each subject had "
        "their own weights, from a correlated normal group that was fitted by "
        "expectation-maximisation (Huys et al., 2011) with adaptive importance sampling (Cappé et "
        "al., 2008). A model's score was its log evidence, less one for each of the group's "
        f"parameters. One model beat another if it led by at least {LARGE:g} and in a one-sided t "
        f"test across subjects at the 5% level, with the largest {WINSORISED:.0%} of leads "
        "winsorised. Among the models that beat each tried model with only some of their terms, we "
        "kept the one with the fewest learning terms that the best did not beat. Inclusion comes "
        f"from choosing again among these models in {settings['resamples']:,} bootstrap resamples "
        f"of the subjects. Each supported term was tested again in {settings['simulations']} "
        "studies simulated without it on the same design, and each other term in "
        f"{power_studies(settings['simulations'])} that had it. The seed was {settings['seed']}. "
        f"{software(result.fits[result.model.name].versions)}"
    )


def _methods(result: ReportDiscovery) -> str:
    settings, fit = result.settings, result.fits[result.model.name]
    return (
        f"We regressed {settings['rows']:,} changes in the reports of {settings['subjects']:,} "
        f"subjects on {len(settings['library'])} terms ({', '.join(settings['library'])}) by "
        "sparse identification of nonlinear dynamics (Brunton et al., 2016), after LaFollette et "
        f"al., 2025, with the {settings['recipe']} recipe and a ridge penalty of "
        f"{settings['ridge']:g}. Intervals come from {settings['resamples']:,} bootstrap resamples "
        "of the subjects. Because noisy reports bias this regression, the equations and the "
        "standard linear rules were fitted again as models of a hidden belief, by each subject's "
        f"maximum likelihood without priors ({fit.settings['starts']} starts), and "
        f"{settings['simulations']} studies were simulated from each fitted linear rule. The seed "
        f"was {settings['seed']}. {software(fit.versions, {'pysindy': version('pysindy')})}"
    )
