/**
 * The Q-Weighted rule with any power.
 * change = a r - b Q^exponent. LaFollette et al. (2025).
 */
real rule_step(real goal, real value, real a, real b, real exponent) {
  return a * goal - guard(b * abs(value) ^ exponent, value);
}
