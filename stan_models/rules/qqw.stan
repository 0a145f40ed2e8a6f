/**
 * Quadratic Q-Weighted rule: the goal is weighted by a, and the value decays with its square.
 * change = a r - b Q^2. LaFollette et al. (2025).
 */
real rule_step(real goal, real value, real a, real b) {
  return a * goal - guard(b * square(value), value);
}
