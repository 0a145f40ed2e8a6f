/** The weight of a new outcome against the current estimate. */
real kalman_gain(real variance, real volatility, real omega) {
  return (variance + volatility) / (variance + volatility + omega);
}

/**
 * Volatile Kalman filter: change = gain (r - Q). Piray and Daw (2020).
 * Their step for binary outcomes suits log odds only: on a bounded value it diverges.
 */
real rule_step(real goal, real value, real variance, real volatility, real omega) {
  if (steps_log_odds()) {
    return sqrt(variance + volatility) * (goal - value);
  } else {
    return kalman_gain(variance, volatility, omega) * (goal - value);
  }
}

real next_variance(real variance, real volatility, real omega) {
  return kalman_gain(variance, volatility, omega) * omega;
}

/** Volatility tracks the expected squared change of the hidden state. */
real next_volatility(real change, real variance, real volatility, real omega, real volatility_rate) {
  real surprise = square(change) + kalman_gain(variance, volatility, omega) * (variance - volatility);
  return volatility + volatility_rate * surprise;
}
