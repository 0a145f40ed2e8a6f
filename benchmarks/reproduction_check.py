"""Hold the tables of a full `qqw reproduce` against an independent implementation's values.

    python benchmarks/reproduction_check.py DIR

Exits with 1 if any figure is outside its tolerance.
"""

import sys
from pathlib import Path

import pandas as pd

# The best known summed log-likelihoods, for Studies 1 and 2.
LOG_LIK = {
    "published_method": {
        "rw": (13803.8, 7314.1),
        "rw_decay": (13863.2, 6872.4),
        "rw_asym": (17747.7, 9029.7),
        "kalman": (15607.8, 8789.4),
        "qqw": (17040.4, 8022.7),
    },
    "published_probability_scale": {
        "rw": (15365.8, 8071.1),
        "rw_decay": (12345.1, 5490.2),
        "rw_asym": (19926.1, 10214.7),
        "kalman": (15800.4, 8896.4),
        "qqw": (19278.3, 9296.0),
    },
    "fair_iid": {
        "rw": (17449, 9520),
        "qqw": (21475, 10743),
        "linear": (21621, 11364),
        "rw_asym": (21487, 11342),
        "rw+gain+bias": (24133, 13147),
    },
    "fair_default": {
        "rw": (24152, 12945),
        "qqw": (25891, 13610),
        "linear": (25714, 13604),
        "rw_asym": (25603, 13565),
        "rw+gain+bias": (27096, 14511),
    },
}
# These likelihoods have many modes, so a share of the sum is allowed.
MULTIMODAL = {"rw": 0.03, "kalman": 0.03, "rw_decay": 0.05}
# With its tolerance: the original and the literal qqw by the article's formula, and the lead of
# qqw under the published priors. Kool 1's reference for the literal rule is on unscaled points.
TABLE_1 = {
    "kool2017_exp1": ((231.22, 0.1), None, (-48, 40)),
    "kool2017_exp2": ((474.34, 0.1), (474.76, 0.7), (-185, 50)),
    "lefebvre2017_exp1": ((3858.24, 2), (3869.16, 2), (-16, 4)),
    "lefebvre2017_exp2": ((2513.32, 2), (2557.25, 2), (-44, 4)),
    "palminteri2017_exp1": ((3205.31, 2), (3222.82, 2), (-18, 4)),
    "chambon2020_exp4": ((10987.39, 2), (10995.05, 2), (-7, 4)),
    "decker2016": ((36954.44, 10), (37462.66, 10), (-633, 15)),
    "potter2017": ((25373.08, 10), (25783.49, 10), (-487, 15)),
    "nussenbaum2020": ((62358.05, 10), (63375.08, 10), (-1279, 15)),
}


def checks(folder):
    def column(table, name, *index):
        return pd.read_csv(folder / "tables" / f"{table}.csv", index_col=list(index))[name]

    log_lik = column("bic_models", "log_lik", "dataset", "method", "model")
    for method, models in LOG_LIK.items():
        for model, pair in models.items():
            for study, known, usual in zip(("study1", "study2"), pair, (25, 2), strict=True):
                ours = log_lik[study, method, model]
                if method.startswith("fair"):  # a higher maximum is a better one
                    ok = ours > 0.995 * known
                else:
                    ok = abs(ours - known) <= (MULTIMODAL.get(model, 0) * known or usual)
                yield f"{study} {method} {model}", ours, known, ok
    as_printed = column("table1_figures", "published_method", "dataset", "figure")
    leads = column("table1_leads", "qqw_lead", "dataset", "method")
    for dataset, references in TABLE_1.items():
        found = {role: as_printed[dataset, role] for role in ("original", "qqw")}
        found["lead"] = leads[dataset, "fair_map"]
        for (name, ours), known in zip(found.items(), references, strict=True):
            if known:
                yield f"{dataset} {name}", ours, known[0], abs(ours - known[0]) <= known[1]
    t = column("stakes_figures", "published_method", "figure")["t, qqw"]
    yield "stakes t, qqw", t, 2.94, 2.3 < t < 3.5


if __name__ == "__main__":
    table = pd.DataFrame(checks(Path(sys.argv[1])), columns=["figure", "ours", "reference", "ok"])
    print(table.to_string(index=False, float_format="{:.2f}".format))
    print(f"{table['ok'].sum()} of {len(table)} are within their tolerance.")
    sys.exit(not table["ok"].all())
