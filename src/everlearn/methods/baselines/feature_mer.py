"""MER on stored features, which go stale as the encoder trains on."""

from everlearn.methods.baselines.mer import Mer


class FeatureMer(Mer):
    stores_features = True
