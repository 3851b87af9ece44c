"""DualPrompt (Wang et al., 2022): a general prefix in early blocks, a lesson's expert in later."""

import torch
from torch import Tensor, nn

from everlearn.encoders.encoder import Encoder
from everlearn.lessons.lesson import Lesson
from everlearn.methods.baselines.options import DualPromptOptions
from everlearn.methods.baselines.prompted import Prompted, cosines, uniform
from everlearn.methods.memory import appended
from everlearn.store.tensors import buffer, stored

_GENERAL_BLOCKS, _EXPERT_BLOCKS = 2, 3


class DualPrompt(Prompted[DualPromptOptions]):
    general: nn.Parameter = stored("general")
    expert: nn.Parameter = stored("expert")
    key: nn.Parameter = stored("key")
    experts: Tensor = buffer("experts", 0)
    keys: Tensor = buffer("keys", 0)

    def __init__(self, encoder: Encoder, options: DualPromptOptions) -> None:
        super().__init__(encoder, options)
        self.general = uniform(_GENERAL_BLOCKS, 2 * options.prompt_length, encoder.width)
        # These two carry on from lesson to lesson, and a copy is filed after each.
        self.expert = uniform(_EXPERT_BLOCKS, 2 * options.prompt_length, encoder.width)
        self.key = uniform(1, encoder.width)

    @torch.no_grad()
    def begin_lesson(self, lesson: Lesson) -> None:
        # Started at random, a key would need thousands of steps to reach its images.
        self.key.copy_(torch.nn.functional.normalize(lesson.features()).mean(0))
        super().begin_lesson(lesson)

    def prompted_features(self, tokens: Tensor, queries: Tensor, learning: bool) -> Tensor:
        expert = self.expert if learning else self.experts[cosines(queries, self.keys).argmax(1)]
        parts = [part.expand(len(tokens), -1, -1, -1) for part in (self.general, expert)]
        prefixes = torch.cat(parts, dim=1)[:, : self.prompting.block_count].unbind(1)
        return self.prompting.with_prefixes(tokens, dict(enumerate(prefixes)))

    def penalty(self, queries: Tensor) -> Tensor:
        return self.options.key_weight * (1 - cosines(queries, self.key)).mean()

    def end_lesson(self, lesson: Lesson) -> None:
        self.experts = appended(self.experts, self.expert[None])
        self.keys = appended(self.keys, self.key)

    def remembered(self) -> dict[str, int]:
        return {"expert_prompts": len(self.experts)}
