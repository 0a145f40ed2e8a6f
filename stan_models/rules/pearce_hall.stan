/**
 * Rescorla-Wagner at a rate that follows recent surprise: change = kappa A (r - Q).
 * Pearce and Hall (1980), in the hybrid form of Li et al. (2011).
 */
real rule_step(real goal, real value, real associability, real kappa) {
  return kappa * associability * (goal - value);
}

real next_associability(real goal, real value, real associability, real eta) {
  return associability + eta * (abs(goal - value) - associability);
}
