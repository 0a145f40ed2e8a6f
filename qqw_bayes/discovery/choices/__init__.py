"""Search a library of terms on the likelihood of bandit choices."""
