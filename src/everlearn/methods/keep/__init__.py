"""`keep`: ridge regression or LDA from sufficient statistics, which add up exactly."""
