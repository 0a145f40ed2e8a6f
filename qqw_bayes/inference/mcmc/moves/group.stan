// The group given the subjects, by Metropolis within Gibbs.
generated quantities {
  int n = n_coefficients;

  // The effects: their normal conditional under normal priors, corrected for the real ones.
  matrix[n, n] precision = precision_of(root);
  matrix[n_effects + 1, n_effects] regression;
  matrix[n_effects, n_effects] prior_precision = rep_matrix(0, n_effects, n_effects);
  vector[n_effects] noise;
  for (k in 1:n_effects) {
    for (j in 1:k) regression[k, j] = precision[effect_on[k], effect_on[j]] * dot_product(regressor[k], regressor[j]);
    real pull = 0;
    for (i in 1:n) pull += precision[effect_on[k], i] * dot_product(regressor[k], to_vector(z[:, i]));
    regression[n_effects + 1, k] = pull;
    prior_precision[k, k] = effect_precision[k];
    noise[k] = normal_rng(0, 1);
  }
  vector[n_effects] drawn = point_at(noise, frame_of(regression, prior_precision, effect_mean));
  real log_ratio = 0;
  for (k in 1:n_effects) {
    for (side in 0:1) {
      real x = side ? drawn[k] : effect[k];
      real excess = log_prior_at(x, prior_kind[k], prior_numbers[k]);
      log_ratio += (2 * side - 1) * (excess + 0.5 * effect_precision[k] * square(x - effect_mean[k]));
    }
  }
  if (accepts_rng(log_ratio)) effect = drawn;

  // The root: scale a column, or add a later one to it. Each amount is drawn from its conditional
  // under a flat prior (Liu and Sabatti 2000), and corrected for the real one.
  matrix[n, n] squares = rep_matrix(0, n, n);
  for (s in 1:n_subjects) {
    vector[n] x = whitened(root, z[s] - location_of(s, effect, effect_on, regressor, n));
    for (i in 1:n) for (j in 1:n) squares[i, j] += x[i] * x[j];
  }
  real log_prior = log_root_prior(root, block_size, lkj_shape, prior_kind, prior_numbers);
  for (j in 1:n) {
    int n_entries = block_size - (j - 1) % block_size;
    for (i in j:j + n_entries - 1) {
      real amount = i == j ? sqrt(squares[j, j] / gamma_rng(0.5 * n_subjects, 0.5)) - 1
          : normal_rng(squares[i, j] / squares[j, j], inv_sqrt(squares[j, j]));
      matrix[n, n] changed = root;
      for (k in i:n) changed[k, j] += amount * root[k, i];
      real new_log_prior = log_root_prior(changed, block_size, lkj_shape, prior_kind, prior_numbers);
      real log_jacobian = i == j ? n_entries * log1p(amount) : 0;
      if (accepts_rng(new_log_prior - log_prior + log_jacobian)) {
        root = changed;
        log_prior = new_log_prior;
        real undo = i == j ? amount / (1 + amount) : amount;
        for (k in 1:n) squares[i, k] -= undo * squares[j, k];
        for (k in 1:n) squares[k, i] -= undo * squares[k, j];
      }
    }
  }
}
