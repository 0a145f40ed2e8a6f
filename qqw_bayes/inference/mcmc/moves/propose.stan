// The group with its subjects, first of three parts. Propose a group by a Crank-Nicolson step
// around a Student-t (Cotter et al. 2013). Its coordinates are the effects, and for each row of the
// root the square root of its SD and the inverse tanh of its partial correlations.
generated quantities {
  int n = n_coefficients;
  real log_jacobian = 0;
  int k = n_effects;
  coordinates[1:n_effects] = effect;
  for (i in 1:n) {
    real rest = sqrt(dot_self(root[i]));
    k += 1;
    coordinates[k] = sqrt(rest);
    log_jacobian -= 0.5 * log(rest);
    for (j in i - (i - 1) % block_size:i - 1) {
      rest = sqrt(dot_self(root[i, j + 1:i]));
      k += 1;
      coordinates[k] = log((root[i, j] + sqrt(square(root[i, j]) + square(rest))) / rest);
      log_jacobian -= log(rest);
    }
  }

  vector[n_coordinates] here, there, proposed;
  for (i in 1:n_coordinates) here[i] = dot_product(group_inverse_shape[i], coordinates - group_centre);
  real freedom = 10;
  real half = 0.5 * (freedom + n_coordinates);
  real scale = sqrt((freedom + dot_self(here)) / gamma_rng(half, 0.5));
  real jitter = group_step * uniform_rng(0.3, 1.3);
  for (i in 1:n_coordinates) {
    real step_size = fmin(jitter * axis_step[i], 1);
    there[i] = normal_rng(sqrt(1 - square(step_size)) * here[i], step_size * scale);
  }
  for (i in 1:n_coordinates) proposed[i] = group_centre[i] + dot_product(group_shape[i], there);

  k = n_effects;
  new_effect = proposed[1:n_effects];
  for (i in 1:n) {
    k += 1;
    real rest = square(proposed[k]);
    log_jacobian += log(proposed[k]);  // NaN for a negative coordinate
    for (j in i - (i - 1) % block_size:i - 1) {
      k += 1;
      real growth = exp(proposed[k]);
      rest /= 0.5 * (growth + inv(growth));
      new_root[i, j] = rest * 0.5 * (growth - inv(growth));
      log_jacobian += log(rest);
    }
    new_root[i, i] = rest;
  }

  group_log_ratio = log_jacobian + half * log((freedom + dot_self(there)) / (freedom + dot_self(here)));
  for (side in 0:1) {
    matrix[n, n] own = root;
    if (side) own = new_root;
    real total = log_root_prior(own, block_size, lkj_shape, prior_kind, prior_numbers);
    for (i in 1:n_effects) total += log_prior_at(side ? new_effect[i] : effect[i], prior_kind[i], prior_numbers[i]);
    group_log_ratio += (2 * side - 1) * (total - n_subjects * log_volume(own));
  }
}
