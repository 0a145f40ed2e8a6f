/** Turn a decay towards zero from either side, and stop it there, so that no value diverges. */
real guard(real decay, real value) {
  return 0.5 * (abs(value + decay) - abs(value - decay));
}

real positive_part(real x) {
  return x < 0 ? 0 : x;
}

/** Unlike fmax and fmin, these are undefined if either number is. */
real max_of(real x, real y) {
  return y + positive_part(x - y);
}

real min_of(real x, real y) {
  return y - positive_part(y - x);
}

/** The density of x, if the logit of its share of the way from low to high is normal. */
real logit_normal_lpdf(real x, real mu, real sigma, real low, real high) {
  real share = (x - low) / (high - low);
  return normal_lpdf(logit(share) | mu, sigma) - log((x - low) * (1 - share));
}

/**
 * The density of a choice and its time. A diffusion with unit noise starts midway between two
 * bounds, and `drift` is towards the one that it reached (Ratcliff 1978). A share of responses are
 * contaminants: guesses whose times are exponential with a mean of 2 seconds.
 */
real diffusion_density(real rt, real separation, real delay, real drift, real lapse) {
  real density = 0.25 * lapse * exp(-0.5 * rt);
  if (rt > delay) {
    density += (1 - lapse) * exp(wiener_lpdf(rt | separation, delay, 0.5, drift));
  }
  return density;
}

/** The time of a choice, given that choice. */
real diffusion_lpdf(real rt, real separation, real delay, real drift, real lapse) {
  real chance = 0.5 * lapse + (1 - lapse) * inv_logit(separation * drift);
  return log(diffusion_density(rt, separation, delay, drift, lapse) / chance);
}
