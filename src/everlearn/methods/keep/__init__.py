"""`keep`: a linear fit from sums over the data, which add up exactly."""
