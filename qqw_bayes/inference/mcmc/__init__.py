"""The subject-blocked sampler, which docs/sampler.md describes."""
