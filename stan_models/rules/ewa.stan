/**
 * Experience-weighted attraction: the value is a mean in which old outcomes count for less.
 * Camerer and Ho (1999), as in den Ouden et al. (2013).
 */
real rule_step(real goal, real value, real experience, real phi, real rho) {
  return (phi * experience * value + goal) / (rho * experience + 1) - value;
}

real next_experience(real experience, real rho) {
  return rho * experience + 1;
}
