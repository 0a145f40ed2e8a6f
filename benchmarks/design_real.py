"""Two questions of published studies, each answered by one fit with default settings.

    python benchmarks/design_real.py [TABLE ...]

Each fit is kept in results/, so an interrupted run resumes.
"""

import sys

from measuring import RESULTS, TIDY, stopwatch

import qqw_bayes as qb

STAKES = (["rw+weighted+side", "qqw+weighted+side"], {"w": "~ stake"}, {"stake": [1, 5]})
ANALYSES = {
    "nussenbaum2020": (["rw"], {"beta_mb": "~ age"}, {"age": [10, 20]}),
    "kool2017_exp1": STAKES,
    "kool2017_exp2": STAKES,
}

if __name__ == "__main__":
    RESULTS.mkdir(exist_ok=True)
    for name in sys.argv[1:] or ANALYSES:
        models, formulas, levels = ANALYSES[name]
        for model in models:
            path = RESULTS / f"{name}-{model}.nc"
            if not path.exists():
                with stopwatch() as taken:
                    fit = qb.fit(TIDY / f"{name}.csv", model, formulas=formulas, seed=1)
                fit.save(path)
                print(f"{taken['cpu']:.0f} CPU s")
            fit = qb.load(path)
            tables = fit.effects, fit.medians(levels), fit.contrasts(levels)
            print(f"{name}, {model}: {fit.verdict}")
            print(*(table.round(3).to_string() for table in tables), "", sep="\n", flush=True)
