"""An encoder: stages run in order, split where training begins."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn

from everlearn.encoders.adapters import Adapter
from everlearn.encoders.assembly import EncoderPlan
from everlearn.encoders.backbone import Block
from everlearn.encoders.data_parallel import SummedGradient, divided, process_count
from everlearn.encoders.fingerprint import fingerprint_of, names_by_content
from everlearn.encoders.lora import LowRank
from everlearn.encoders.neck import Standardise
from everlearn.encoders.options import ADAPTED
from everlearn.encoders.precision import run_pretrained
from everlearn.encoders.readers import PixelReader
from everlearn.encoders.vit import ClassToken
from everlearn.encoders.weights import SubstitutedWeights, unflattened
from everlearn.errors import EverlearnError
from everlearn.runtime.devices import batch_multiple
from everlearn.store.tensors import Stored, stored


class Encoder(Stored):
    """`stem` is the frozen part, whose output can be cached; `forward` runs the rest.

    It is always in evaluation mode: no dropout, and batch statistics as pretrained. Running it
    changes nothing in it, so threads may share one.
    """

    neck: nn.ModuleList = stored("neck")
    adapters: nn.ModuleList = stored("adapters")

    def __init__(self, plan: EncoderPlan, prompted: bool = False) -> None:
        """A `prompted` encoder is split before its first block, where prompts join the tokens."""
        super().__init__()
        self.register_buffer("_here", torch.zeros(0), persistent=False)
        self.reader, self.blocks, self.options = plan.reader, plan.blocks, plan.options
        self.parts, self.main_part, self.width = plan.parts, plan.main_part, sum(plan.parts)
        self.plain_width, self.tuned_on = self.width - plan.random_width, dict(plan.tuned_on)
        self.kernel_parts, self.extension_parts = plan.kernel_parts, plan.extension_parts
        # A measurement may need all its digits.
        self.precision = plan.options.bfloat16 if isinstance(plan.reader, PixelReader) else None
        self.backbone, self.neck = nn.ModuleList(plan.backbone), nn.ModuleList(plan.neck)
        self.adapters, self._stages = nn.ModuleList(), [*plan.backbone, *plan.neck]
        self._weight_names = names_by_content(self.backbone)
        self.fingerprint = fingerprint_of(self._weight_names.values())
        self.requires_grad_(False).eval()
        first_trained = self.blocks[0].stage if prompted and self.blocks else len(self._stages)
        # Standardising is fitted to the lessons, so its output cannot be cached beforehand.
        fitted = [i for i, stage in enumerate(self._stages) if isinstance(stage, Standardise)]
        self.split = min(self._unfreeze(), first_trained, *fitted)
        self._trainable = [name for name, each in self.named_parameters() if each.requires_grad]

    @property
    def device(self) -> torch.device:
        return self.get_buffer("_here").device

    @property
    def batch_size(self) -> int:
        """How many inputs to encode together when nothing is being trained."""
        return self.reader.batch_size * batch_multiple(self.device) * process_count()

    @property
    def is_plain_transformer(self) -> bool:
        """On images, with a class token, and with projections that hooks can reach."""
        return bool(self.backbone) and isinstance(self.backbone[-1], ClassToken)

    @property
    def caches_stem(self) -> bool:
        """Not where each step draws a new view, nor where it would only make pixels larger."""
        return self.split > 0 and not self.options.augment

    @torch.no_grad()
    def stem(self, batch: Tensor, augment: bool = False) -> Tensor:
        """From a batch as the reader decoded it to the input of `forward`."""
        if pinned := self.device.type == "cuda" and batch.is_cpu:
            batch = batch.pin_memory()
        batch = batch.to(self.device, non_blocking=pinned)
        view = self.reader.view(batch, augment and bool(self.options.augment))
        return divided(partial(self._run, first=0, stop=self.split), view) if self.split else view

    def prepare(self, batch: Tensor) -> Tensor:
        """As much of the stem as is cached."""
        return self.stem(batch) if self.caches_stem else batch

    def resume(self, prepared: Tensor, augment: bool = False) -> Tensor:
        """The rest of the stem, so that `resume(prepare(batch))` is always `stem(batch)`."""
        return prepared.to(self.device) if self.caches_stem else self.stem(prepared, augment)

    def forward(self, inputs: Tensor, stop: int | None = None) -> Tensor:
        """From the stem's output to features (n, width), or to the input of the stage `stop`."""
        if process_count() == 1 or not self._trainable:
            return self._run(inputs, self.split, stop or len(self._stages))
        return self._substituted(SummedGradient.apply(self.vector()), inputs, stop)

    @torch.no_grad()
    def forward_with(self, vector: Tensor, inputs: Tensor, stop: int | None = None) -> Tensor:
        """What `forward` would give with these trainable weights."""
        return self._substituted(vector, inputs, stop)

    @torch.no_grad()
    def fit_scale(self, batches: Iterable[Tensor], first: bool = True) -> None:
        for number, stage in enumerate(self._stages):
            if isinstance(stage, Standardise):
                fit = stage.fit if first else stage.settle_constants
                fit(self._run(batch, self.split, number) for batch in batches)

    @property
    def trained_blocks(self) -> list[Block]:
        """Those from the first that trains to the end."""
        return [block for block in self.blocks if block.stage >= self.split and self._trainable]

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: self.get_parameter(name) for name in self._trainable}

    def vector(self) -> Tensor:
        """All trainable weights end to end, with gradients."""
        parts = [weight.flatten() for weight in self.trainable().values()]
        return torch.cat(parts) if parts else torch.zeros(0, device=self.device)

    @torch.no_grad()
    def load_vector(self, vector: Tensor) -> None:
        for weight, value in unflattened(vector, [*self.trainable().values()]):
            weight.copy_(value)

    def tuned_weights(self) -> dict[str, Tensor]:
        """The pretrained tensors that train, under names that outlive a library's renaming."""
        weights = self.backbone.named_parameters()
        return {self._weight_names[name]: each for name, each in weights if each.requires_grad}

    def _substituted(self, vector: Tensor, inputs: Tensor, stop: int | None) -> Tensor:
        with SubstitutedWeights(unflattened(vector, [*self.trainable().values()])):
            return divided(
                partial(self._run, first=self.split, stop=stop or len(self._stages)), inputs
            )

    def _unfreeze(self) -> int:
        """Returns the first stage that trains."""
        depth, count, blocks = self.options.depth, self.options.blocks or 1, self.blocks
        if depth == "lora" and not self.is_plain_transformer:
            raise EverlearnError(
                "depth=lora, which inflora uses, needs images and a vision transformer of the kind "
                "of ViT, DINOv2 or CLIP."
            )
        if depth == "frozen" or not blocks:
            return len(self._stages)
        chosen = blocks[-count:]
        if depth in ADAPTED:
            chosen = blocks[:count] if self.options.adapters_at == "first" else chosen
            kind = LowRank if depth == "lora" else Adapter
            self.adapters.extend(kind(block, self.options.adapter_width) for block in chosen)
            return chosen[0].stage
        first = 0 if depth == "all" else chosen[0].stage
        nn.ModuleList(self._stages[first:]).requires_grad_(True)
        return first

    def _run(self, hidden: Tensor, first: int, stop: int) -> Tensor:
        boundary = max(first, min(stop, len(self.backbone)))
        if stages := self._stages[first:boundary]:
            hidden = run_pretrained(stages, hidden, self.precision, trains=first >= self.split)
        return nn.Sequential(*self._stages[boundary:stop])(hidden.float())
