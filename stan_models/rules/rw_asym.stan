/**
 * Rescorla-Wagner with one rate for good news and another for bad news.
 * change = alpha_pos (r - Q) if r > Q, else alpha_neg (r - Q). Frank et al. (2007).
 */
real rule_step(real goal, real value, real alpha_pos, real alpha_neg) {
  real prediction_error = goal - value;
  return (prediction_error > 0 ? alpha_pos : alpha_neg) * prediction_error;
}
