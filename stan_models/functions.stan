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
