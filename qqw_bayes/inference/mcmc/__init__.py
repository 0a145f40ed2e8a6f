"""The subject-blocked sampler, which docs/contributing/sampler.md describes."""
