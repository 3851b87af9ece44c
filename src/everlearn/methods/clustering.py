"""k-means on tensors, seeded from torch's generator."""

import torch
from torch import Tensor


def distinct_rows(points: Tensor) -> int:
    return len({point.numpy().tobytes() for point in points.cpu()})


def k_means(points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The centroids, and each point's. There are fewer where fewer points differ."""
    from sklearn.cluster import KMeans

    seed = int(torch.randint(2**31, ()))
    fitted = KMeans(min(count, distinct_rows(points)), n_init=10, random_state=seed)
    membership = torch.from_numpy(fitted.fit_predict(points.cpu().numpy())).to(points.device)
    return torch.from_numpy(fitted.cluster_centers_).to(points), membership
