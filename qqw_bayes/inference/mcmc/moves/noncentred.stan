// Second part. Each subject keeps its deviate in its frame, so that it follows the group as far as
// its data let it: a partially non-centred update (Papaspiliopoulos, Roberts and Skold 2007).
generated quantities {
  int n = n_coefficients;
  matrix[n, n] precision = precision_of(new_root);
  for (s in first:last) {
    vector[n] location = location_of(s, new_effect, effect_on, regressor, n);
    matrix[n + 1, n] frame = frame_of(gaussian[s], precision, location);
    vector[n] strength = strength_of(gaussian[s], precision, usual_precision);
    new_z[s] = sheared(point_at(deviate[s], frame), strength, bounded, shear[s]);
    new_log_lik[s] = score(s, new_z[s], input_weights[s], input_like, input_above, prior_kind, prior_numbers);
    real log_prior = -0.5 * dot_self(whitened(new_root, new_z[s] - location));
    new_log_joint[s] = new_log_lik[s] + log_prior - log_volume(frame);
  }
}
