"""Write a result as one HTML file."""

import os
from collections.abc import Callable
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from qqw_bayes import __version__
from qqw_bayes.comparison.result import Comparison
from qqw_bayes.data.write import atomic_path, expand_home, refuse_existing
from qqw_bayes.discovery.result import Discovery
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.fit import Fit
from qqw_bayes.pages.blocks import Page, page_html
from qqw_bayes.pages.discovery import discovery_page
from qqw_bayes.pages.fits import comparison_page, fit_page
from qqw_bayes.pages.methods import fit_methods, how_compared
from qqw_bayes.pages.recovery import calibration_page, recovery_page
from qqw_bayes.pages.reproduction import reproduction_page
from qqw_bayes.recovery.calibration import Calibration
from qqw_bayes.recovery.result import Recovery
from qqw_bayes.reproduction.result import Reproduction

_PAGES: dict[type, Callable[..., Page]] = {
    Fit: fit_page,
    Comparison: comparison_page,
    Discovery: discovery_page,
    Recovery: recovery_page,
    Calibration: calibration_page,
    Reproduction: reproduction_page,
}


def report(result: object, path: str | os.PathLike[str], force: bool = False) -> Path:
    """Write a page with the conclusion, diagnostics, estimates, predictive checks and methods.

    The page holds its own figures, runs no script and fetches nothing.

    Parameters
    ----------
    result : Fit, Comparison, Discovery, Recovery, Calibration or Reproduction
    path : path
        The file, or an existing folder for ``report.html``.
    force : bool
        Whether a page that qqw-bayes wrote, and that is unchanged since, may be replaced.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> import tempfile, qqw_bayes as qb
    >>> fit = qb.fit(qb.simulate("wsls", "bandit", subjects=3, trials=20, seed=1), "wsls", "mle")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report(fit, folder).name
    'report.html'
    """
    path = expand_home(path)
    path = path / "report.html" if path.is_dir() else path
    refuse_existing([path], force=force, kind="page")
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    templates.globals["page_html"] = page_html
    html = templates.get_template("page.html").render(page=_page(result), version=__version__)
    with atomic_path(path, force=force, kind="page") as draft:
        draft.write_text(html, encoding="utf-8")
    return path


def methods_text(result: object) -> str:
    """What was done, in words for a paper's methods section, and then the works that it cites.

    The text follows from the model that ran: its rule and any guard or clipping, starting values,
    options, formulas, bounds and priors, the sampler or optimiser, diagnostics and software.
    A classic model is named and cited, and a program of your own is named, so give their Stan code
    in a supplement. The page that `report` writes has this text and that code.

    Parameters
    ----------
    result : Fit, Comparison, Discovery, Recovery, Calibration or Reproduction

    Returns
    -------
    str
        Paragraphs with blank lines between them, and under "References" one work to a line.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> fit = qb.fit(qb.simulate("qqw", "bandit", subjects=3, seed=1), "qqw", "mle", seed=1)
    >>> print(methods_text(fit))  # doctest: +ELLIPSIS
    We fitted the model qqw to ... responses of 3 subjects in the bandit task...
    """
    if isinstance(result, Fit):
        blocks = fit_methods({result.model.name: result})
    elif isinstance(result, Comparison):
        blocks = fit_methods(result.every_fit, how_compared(result))
    else:
        blocks = _page(result).sections["Methods"]
    worded = (block for block in blocks if block.kind in ("text", "heading", "list"))
    return "\n\n".join(block.text or "\n".join(block.content) for block in worded)


def _page(result: object) -> Page:
    for kind, make in _PAGES.items():
        if isinstance(result, kind):
            return make(result)
    raise QqwError(
        "Give the result of fit, compare, discover, recover, calibrate or reproduce, not a "
        f"{type(result).__name__}."
    )
