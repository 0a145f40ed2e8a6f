// One chain's state, and what its moves share. Subjects' coefficients z are on the link scale, and
// normal around a sum of effects, with the covariance root * root'.
functions {
  #include links

  /** One subject's model, which is compiled apart. */
  real log_likelihood(int subject, vector inputs);

  /** A prior's kind is its link and family, and its numbers are its bounds and arguments. */
  real log_prior_at(real z, array[] int kind, row_vector numbers) {
    return log_prior_of(z, kind[1], numbers[1], numbers[2], kind[2], numbers[3], numbers[4], numbers[5:]);
  }

  real score(int subject, vector z, matrix weights, array[] int like, array[] int above,
             array[,] int kind, matrix numbers) {
    vector[rows(weights)] inputs;
    for (k in 1:rows(weights)) {
      real linked = dot_product(weights[k], z);
      inputs[k] = constrain(linked, kind[like[k], 1], numbers[like[k], 1], numbers[like[k], 2]);
      if (above[k] > 0) inputs[k] += inputs[above[k]];
    }
    return log_likelihood(subject, inputs);
  }

  vector location_of(int subject, vector effect, array[] int on, array[] vector regressor, int n) {
    vector[n] location = rep_vector(0, n);
    for (k in 1:size(on)) location[on[k]] += effect[k] * regressor[k, subject];
    return location;
  }

  /** The solution of factor * x = y, for a lower triangular matrix. */
  vector whitened(matrix factor, vector y) {
    vector[size(y)] x;
    for (i in 1:size(y)) {
      real rest = y[i];
      for (j in 1:i - 1) rest -= factor[i, j] * x[j];
      x[i] = rest / factor[i, i];
    }
    return x;
  }

  matrix precision_of(matrix root) {
    int n = rows(root);
    matrix[n, n] columns, precision;
    for (i in 1:n) {
      vector[n] axis = rep_vector(0, n);
      axis[i] = 1;
      columns[i] = whitened(root, axis)';
    }
    for (i in 1:n) for (j in 1:n) precision[i, j] = dot_product(columns[i], columns[j]);
    return precision;
  }

  // The frame of a normal posterior: the Cholesky factor of its precision, above its whitened mean.
  // The likelihood has its precision above its precision times its mean.
  matrix frame_of(matrix likelihood, matrix prior_precision, vector prior_mean) {
    int n = size(prior_mean);
    matrix[n + 1, n] frame;
    for (j in 1:n) {
      real scale;
      for (i in j:n + 1) {
        real rest = likelihood[i, j] + (i > n ? dot_product(prior_precision[j], prior_mean) : prior_precision[i, j]);
        for (k in 1:j - 1) rest -= frame[i, k] * frame[j, k];
        if (i == j) scale = inv_sqrt(rest);
        frame[i, j] = rest * scale;
      }
    }
    return frame;
  }

  /** The point at a deviate in a frame. A standard normal deviate gives a draw of its posterior. */
  vector point_at(vector deviate, matrix frame) {
    int n = size(deviate);
    vector[n] z;
    for (back in 1:n) {
      int i = n + 1 - back;
      real rest = deviate[i] + frame[n + 1, i];
      for (j in i + 1:n) rest -= frame[j, i] * z[j];
      z[i] = rest / frame[i, i];
    }
    return z;
  }

  /** How much of its shear each coefficient gets. It fades in a group that is unusually narrow. */
  vector strength_of(matrix gaussian, matrix precision, vector usual) {
    vector[size(usual)] strength;
    for (i in 1:size(usual)) strength[i] = fmin((gaussian[i, i] + usual[i]) / (gaussian[i, i] + precision[i, i]), 1);
    return strength;
  }

  /** Bend a point, or with a negative strength straighten it. A shear keeps volumes; see fit_shears. */
  vector sheared(vector z, vector strength, array[] int bounded, matrix shear) {
    int n = size(z);
    vector[n] moved = z;
    for (k in 1:size(bounded)) {
      real height = sqrt(4 + square(z[bounded[k]])) - shear[k, n + 1] - shear[k, n + 2] * z[bounded[k]];
      for (i in 1:n) moved[i] += strength[i] * shear[k, i] * height;
    }
    return moved;
  }

  real log_volume(matrix factor) {
    real volume = 1;
    for (i in 1:cols(factor)) volume *= factor[i, i];
    return log(volume);
  }

  /** The priors of the SDs and LKJ's of each block's correlations, as a density over the root. */
  real log_root_prior(matrix root, int block_size, real shape, array[,] int kind, matrix numbers) {
    real total = 0;
    for (i in 1:rows(root)) {
      int k = rows(numbers) - rows(root) + i;
      real log_sd = 0.5 * log(dot_self(root[i]));
      real power = block_size + 2 * shape - 2;
      total += log_prior_at(log_sd, kind[k], numbers[k]) - (power + 1) * log_sd;
      total += (power - (i - 1) % block_size) * log(root[i, i]);
    }
    return total;
  }

  /** The Metropolis decision, for which NaN is a rejection. */
  int accepts_rng(real log_ratio) {
    return log(uniform_rng(0, 1)) < log_ratio;
  }
}
data {
  // The model, as in populations/hierarchical.stan. The effects' priors come before the SDs'.
  int n_subjects, n_coefficients, n_inputs, n_effects, n_priors, n_numbers, block_size;
  array[n_subjects] matrix[n_inputs, n_coefficients] input_weights;
  array[n_inputs] int input_like, input_above;
  array[n_effects] int effect_on;
  array[n_effects] vector[n_subjects] regressor;
  array[n_priors, 2] int prior_kind;
  matrix[n_priors, n_numbers] prior_numbers;
  vector[n_effects] effect_mean, effect_precision;  // normals that are close to those priors
  real lkj_shape;
  int pooled;  // if not, the intercepts' priors are each subject's own
  real power, prior_power;  // of a subject's likelihood and prior: 1, except in parts of warm-up

  // Tuning, which changes the speed of mixing and never the posterior.
  int first, last;  // the subjects of this call
  int n_gaussian_rows, n_bounded, n_shear_columns, n_slots, n_products, half_power, n_coordinates;
  array[n_subjects] matrix[n_gaussian_rows, n_coefficients] gaussian;  // normals close to the likelihoods
  vector[n_coefficients] usual_precision;
  array[n_bounded] int bounded;
  array[n_subjects] matrix[n_bounded, n_shear_columns] shear;
  array[n_subjects] int n_steps, n_components;
  array[n_subjects] vector[n_slots] weight, height;
  array[n_subjects, n_slots] vector[n_coefficients] centre;
  array[n_subjects, n_slots] matrix[n_coefficients, n_coefficients] shape;
  array[n_subjects, n_slots] vector[n_products] form;
  vector[n_coordinates] group_centre, axis_step;
  matrix[n_coordinates, n_coordinates] group_shape, group_inverse_shape;
  real group_step;
}
generated quantities {
  // The chain's state, with each subject's deviate in its frame and its log density there.
  vector[n_effects] effect;
  matrix[n_coefficients, n_coefficients] root;
  array[n_subjects] vector[n_coefficients] z, deviate;
  vector[n_subjects] log_lik, log_joint;

  // A proposal for all of it, and the group's part of its log acceptance ratio.
  vector[n_effects] new_effect;
  matrix[n_coefficients, n_coefficients] new_root;
  array[n_subjects] vector[n_coefficients] new_z;
  vector[n_subjects] new_log_lik, new_log_joint;
  real group_log_ratio;

  // For tuning: steps since each subject's last jump, and the group's point and last decision.
  vector[n_subjects] wait;
  vector[n_coordinates] coordinates;
  real accepted;
}
