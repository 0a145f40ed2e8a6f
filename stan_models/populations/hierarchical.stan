// A group of subjects, whose coefficients are normal on the link scale.
functions {
  /** From the link scale to a parameter's own: none (0), a lower (1), an upper (2) or two bounds. */
  real constrain(real z, int link, real low, real high) {
    if (link == 0) {
      return z;
    } else if (link == 1) {
      return low + exp(z);
    } else if (link == 2) {
      return high - exp(-z);
    }
    return low + (high - low) * inv_logit(z);
  }

  /** The log prior of a value on the link scale, with the Jacobian that this scale needs. */
  real log_prior_of(real z, int link, real low, real high, int family, real one, real two, row_vector bends) {
    if (family == 0) {
      return normal_lpdf(z | one, two);
    } else if (family == 7) {
      // Straight lines through a table, with a weight after each knot.
      real total = one + two * z;
      for (k in 1:size(bends) %/% 2) {
        total += bends[2 * k] * abs(z - bends[2 * k - 1]);
      }
      return total;
    }
    real x = constrain(z, link, low, high);
    real log_slope = link == 1 ? z : link == 2 ? -z : 0;
    if (link == 3) {
      log_slope = log(high - low) + log_inv_logit(z) + log_inv_logit(-z);
    }
    if (family == 1) {
      return log_slope + normal_lpdf(x | one, two);
    } else if (family == 2) {
      return log_slope + lognormal_lpdf(x | one, two);
    } else if (family == 3) {
      return log_slope + beta_lpdf(x | one, two);
    } else if (family == 4) {
      return log_slope + gamma_lpdf(x | one, two);
    } else if (family == 5) {
      return log_slope + exponential_lpdf(x | one);
    }
    return log_slope - log(two - one);
  }
}
data {
  int<lower=1> n_subjects;

  // A subject's coefficients are its free parameters, once for each condition or slope. Its inputs
  // are the values that the parameters take, and each is a weighted sum of coefficients.
  int<lower=1> n_coefficients;
  int<lower=1> n_inputs;
  array[n_subjects] matrix[n_inputs, n_coefficients] input_weights;
  array[n_inputs] int input_like;  // the coefficient whose bounds an input has
  array[n_inputs] int input_above;  // the input that it exceeds, or 0

  // The group's mean is a sum of effects, of which the first n_coefficients are intercepts.
  int<lower=n_coefficients> n_effects;
  array[n_effects] int effect_on;
  array[n_effects] vector[n_subjects] regressor;

  // The priors of the effects, and then of the spreads.
  array[n_effects + n_coefficients] int prior_link;
  array[n_effects + n_coefficients] real prior_low;
  array[n_effects + n_coefficients] real prior_high;
  array[n_effects + n_coefficients] int prior_family;
  array[n_effects + n_coefficients] real prior_one;
  array[n_effects + n_coefficients] real prior_two;
  int<lower=2> n_bend_numbers;
  array[n_effects + n_coefficients] row_vector[n_bend_numbers] prior_bends;

  // A hint of each coefficient's likelihood from a pilot fit, as a normal in natural form. It sets
  // how far each subject is centred and does not change the posterior. Zeros mean non-centred.
  array[n_coefficients] vector<lower=0>[n_subjects] hint_precision;
  array[n_coefficients] vector[n_subjects] hint_shift;

  // Coefficients are correlated within consecutive blocks: one of all, or one for each parameter.
  int<lower=0, upper=1> correlated;
  int<lower=0> n_blocks;
  int<lower=1> block_size;
  real<lower=0> lkj_shape;
}
parameters {
  vector[n_effects] effect;
  vector[n_coefficients] log_spread;
  array[n_coefficients] vector[n_subjects] standardised;
  array[n_blocks] cholesky_factor_corr[block_size] correlation_root;
}
transformed parameters {
  matrix[n_subjects, n_coefficients] location = rep_matrix(0, n_subjects, n_coefficients);
  matrix[n_subjects, n_coefficients] width;
  matrix[n_subjects, n_coefficients] z;  // subjects' coefficients, on the link scale
  for (k in 1:n_effects) {
    location[:, effect_on[k]] += effect[k] * regressor[k];
  }
  for (k in 1:n_coefficients) {
    real precision = exp(-2 * log_spread[k]);
    width[:, k] = inv(sqrt(hint_precision[k] + precision));
    z[:, k] = width[:, k] .* (standardised[k] + width[:, k] .* (hint_shift[k] + precision * location[:, k]));
  }
}
model {
  vector[n_effects + n_coefficients] group = append_row(effect, log_spread);
  for (k in 1:n_effects + n_coefficients) {
    target += log_prior_of(group[k], prior_link[k], prior_low[k], prior_high[k], prior_family[k], prior_one[k], prior_two[k], prior_bends[k]);
  }

  matrix[n_subjects, n_coefficients] deviation = diag_post_multiply(z - location, exp(-log_spread));
  target += sum(log(width)) - n_subjects * sum(log_spread);
  if (correlated) {
    for (k in 1:n_blocks) {
      matrix[block_size, n_subjects] own = deviation[:, (k - 1) * block_size + 1:k * block_size]';
      target += lkj_corr_cholesky_lpdf(correlation_root[k] | lkj_shape);
      target += -n_subjects * sum(log(diagonal(correlation_root[k])));
      target += -0.5 * dot_self(to_vector(mdivide_left_tri_low(correlation_root[k], own)));
    }
  } else {
    target += -0.5 * dot_self(to_vector(deviation));
  }

  for (subject in 1:n_subjects) {
    vector[n_inputs] inputs = input_weights[subject] * z[subject]';
    for (k in 1:n_inputs) {
      inputs[k] = constrain(inputs[k], prior_link[input_like[k]], prior_low[input_like[k]], prior_high[input_like[k]]);
      if (input_above[k] > 0) {
        inputs[k] += inputs[input_above[k]];
      }
    }
    // The subject's program goes here.
    target += 0;
  }
}
