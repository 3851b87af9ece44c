"""S-Prompts (Wang et al., 2022): a prompt and a head per lesson, found again by centroids."""

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines.options import SPromptsOptions
from everlearn.methods.baselines.prompted import Prompted, uniform
from everlearn.methods.clustering import k_means
from everlearn.methods.memory import appended
from everlearn.store.tensors import buffer, stored


class SPrompts(Prompted[SPromptsOptions]):
    prompt: Tensor = stored("prompt")
    prompts: Tensor = buffer("prompts", 0)
    centroids: Tensor = buffer("centroids", 0)
    centroid_lessons: Tensor = buffer("centroid_lessons", 0)
    nodes: Tensor = buffer("nodes", 0)
    """The rows of every lesson's head, each with its bias last."""
    node_lessons: Tensor = buffer("node_lessons", 0)
    node_classes: Tensor = buffer("node_classes", 0)

    def __init__(self, encoder: Encoder, options: SPromptsOptions) -> None:
        super().__init__(encoder, options)
        self.prompt = uniform(options.prompt_length, encoder.width)

    def begin_lesson(self, lesson: Lesson) -> None:
        self.prompt.data.copy_(uniform(*self.prompt.shape, reach=self.options.prompt_reach))
        super().begin_lesson(lesson)

    def prompted_features(self, tokens: Tensor, queries: Tensor, learning: bool) -> Tensor:
        prompts = self.prompt if learning else self.prompts[self._lessons_of(queries)]
        return self.prompting.with_tokens(tokens, prompts.expand(len(tokens), -1, -1))

    def end_lesson(self, lesson: Lesson) -> None:
        number, head = len(self.prompts), self.head
        centroids, _ = k_means(functional.normalize(self.queries), self.options.centroids)
        self.prompts = appended(self.prompts, self.prompt[None])
        self.centroids = appended(self.centroids, centroids)
        self.centroid_lessons = appended(
            self.centroid_lessons, torch.full((len(centroids),), number)
        )
        self.nodes = appended(self.nodes, torch.column_stack([head.weight, head.bias])[head.taught])
        self.node_lessons = appended(self.node_lessons, torch.full_like(head.taught, number))
        self.node_classes = appended(self.node_classes, head.taught)

    def features_given(self, tokens: Tensor, queries: Tensor) -> Tensor:
        """With the query, which also chooses the head."""
        return torch.cat([super().features_given(tokens, queries), queries], dim=1)

    def predict_from_features(self, features: Tensor) -> Tensor:
        features, queries = features.chunk(2, dim=1)
        logits = functional.linear(features, self.nodes[:, :-1], self.nodes[:, -1])
        others = self.node_lessons != self._lessons_of(queries)[:, None]
        shares = logits.masked_fill(others, -torch.inf).softmax(1)
        by_class = shares.new_zeros(len(queries), self.head.class_count)
        return by_class.index_add(1, self.node_classes, shares)

    def remembered(self) -> dict[str, int]:
        return {"prompts": len(self.prompts), "centroids": len(self.centroids)}

    def _lessons_of(self, queries: Tensor) -> Tensor:
        distances = torch.cdist(functional.normalize(queries), self.centroids, p=1)
        return self.centroid_lessons[distances.argmin(1)]
