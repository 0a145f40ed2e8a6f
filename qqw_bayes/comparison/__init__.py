"""Compare fitted models: `compare` ranks them, and `prevalence` says how common each is.

- Which fits may be compared: `comparable`.
- Each subject's figures: `criteria` and `pointwise` for BIC, AIC, trial LOO and WAIC. `evidence`
  integrates their parameters out, with `importance`, `modes`, `proposal`, `populations` and
  `moment_matching`.
- From figures to a verdict: `ranking` and `gaps`, then `perseveration` and `adequacy`. For the
  models' frequencies, `selection` and `memberships`.
- What users see: `result`, `display`, `conclusions` and `wording`.
"""
