// Third part. Accept or reject the group and all its subjects together.
generated quantities {
  accepted = accepts_rng(group_log_ratio + sum(new_log_joint - log_joint));
  if (accepted > 0) {
    effect = new_effect;
    root = new_root;
    z = new_z;
    log_lik = new_log_lik;
    log_joint = new_log_joint;
  }
}
