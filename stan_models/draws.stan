// Draws that need wiener_rng, which our kernel has and Stan has not. Only simulation adds them.
real diffusion_rng(real separation, real delay, real drift, real lapse) {
  real chance = 0.5 * lapse + (1 - lapse) * inv_logit(separation * drift);
  if (uniform_rng(0, chance) < 0.5 * lapse) {
    return exponential_rng(0.5);
  }
  return wiener_rng(separation, delay, 0.5, drift);
}
