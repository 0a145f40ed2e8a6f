/**
 * Rescorla-Wagner with a learning rate that decays exponentially over trials.
 * change = alpha exp(-t / decay_time) (r - Q). As in LaFollette et al. (2025).
 */
real rule_step(real goal, real value, real time, real alpha, real decay_time) {
  return alpha * exp(-time * inv(decay_time)) * (goal - value);
}
