// Subjects given the group: Metropolis-Hastings steps that are reversible under a mixture of
// Student-t distributions (Tran, Pitt and Kohn 2016). A jump draws from the mixture afresh. About
// one step in seven is a short one within a component (Cotter et al. 2013).
generated quantities {
  int n = n_coefficients;
  matrix[n, n] precision = precision_of(root);
  for (s in first:last) {
    if (n_steps[s] == 0) continue;
    vector[n] location = location_of(s, effect, effect_on, regressor, n);
    matrix[n + 1, n] frame = frame_of(gaussian[s], precision, location);
    vector[n] strength = strength_of(gaussian[s], precision, usual_precision);
    vector[n] straight = sheared(z[s], -strength, bounded, shear[s]);
    vector[n] there;
    for (i in 1:n) there[i] = dot_product(frame[i:n, i], straight[i:n]) - frame[n + 1, i];
    vector[n_components[s]] stretch, share;
    real log_target, log_weight;

    // Step 0 weighs the present point.
    for (attempt in 0:n_steps[s]) {
      int jump = 0;
      if (attempt > 0) {
        jump = bernoulli_rng(0.85);
        vector[n] noise;
        for (i in 1:n) noise[i] = normal_rng(0, 1);
        real step_size = jump ? 1 : square(uniform_rng(0.2, 1));
        real reach = step_size / sqrt(gamma_rng(half_power - 0.5 * n * jump, 0.5));
        real kept = sqrt(1 - square(step_size));
        real rest = uniform_rng(0, 1) * (jump ? 1 : sum(share));
        for (k in 1:n_components[s]) {
          real chance = jump ? weight[s, k] : share[k];
          if (0 <= rest && rest < chance) {
            real scale = jump ? reach : reach * sqrt(stretch[k]);
            for (i in 1:n) {
              real x = (1 - kept) * centre[s, k, i] + kept * deviate[s, i];
              for (j in 1:i) x += shape[s, k, i, j] * (scale * noise[j]);
              there[i] = x;
            }
          }
          rest -= chance;
        }
      }

      // A component's quadratic form is linear in the products of the coordinates and of 1.
      vector[n_products] products;
      int m = 0;
      for (i in 1:n) {
        for (j in i:n) products[m + j - i + 1] = there[i] * there[j];
        m += n - i + 2;
        products[m] = there[i];
      }
      products[m + 1] = 1;
      vector[n_components[s]] new_stretch, new_share;
      for (k in 1:n_components[s]) new_stretch[k] = dot_product(form[s, k], products);
      for (k in 1:n_components[s]) {
        real thinning = 1;
        for (i in 1:half_power) thinning *= new_stretch[k];
        new_share[k] = height[s, k] / thinning;
      }
      vector[n] point = sheared(point_at(there, frame), strength, bounded, shear[s]);
      real fit = attempt == 0 ? log_lik[s]
          : score(s, point, input_weights[s], input_like, input_above, prior_kind, prior_numbers);
      real log_prior = 0;
      if (pooled) {
        log_prior = -0.5 * dot_self(whitened(root, point - location));
      } else {
        for (i in 1:n) log_prior += log_prior_at(point[i], prior_kind[i], prior_numbers[i]);
      }
      real new_target = power * fit + prior_power * log_prior;
      real new_weight = new_target - log(sum(new_share));
      wait[s] += attempt > 0;
      if (attempt == 0 ? 1 : accepts_rng(new_weight - log_weight)) {
        deviate[s] = there;
        if (attempt > 0) z[s] = point;
        log_lik[s] = fit;
        log_target = new_target;
        log_weight = new_weight;
        stretch = new_stretch;
        share = new_share;
        if (jump) wait[s] = 0;
      }
    }
    log_joint[s] = log_target - log_volume(frame);
  }
}
