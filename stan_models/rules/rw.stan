/**
 * Rescorla-Wagner: the value moves a fixed share of the way to the goal.
 * change = alpha (r - Q). Rescorla and Wagner (1972).
 */
real rule_step(real goal, real value, real alpha) {
  return alpha * (goal - value);
}
