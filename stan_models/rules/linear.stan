/**
 * The linear rival of the Q-Weighted rule: as many parameters, and no square.
 * change = a r - b Q. A linear operator of Bush and Mosteller (1951).
 */
real rule_step(real goal, real value, real a, real b) {
  return a * goal - b * value;
}
