"""An encoder: stages run in order, split where training begins."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from everlearn.encoders.adapters import Adapter
from everlearn.encoders.backbone import Block
from everlearn.encoders.neck import Standardise
from everlearn.encoders.options import EncoderOptions
from everlearn.encoders.precision import Arithmetic, choose_arithmetic, computing_in
from everlearn.encoders.readers import PixelReader, Reader
from everlearn.encoders.sharing import SummedGradient, divided
from everlearn.store.tensors import Stored, stored


class Encoder(Stored):
    """`stem` is the frozen part, whose output can be cached; `forward` runs the rest.

    It is always in evaluation mode: no dropout, and batch statistics as pretrained.
    """

    neck: nn.ModuleList = stored("neck")
    adapters: nn.ModuleList = stored("adapters")

    def __init__(
        self,
        reader: Reader,
        backbone: Sequence[nn.Module],
        neck: Sequence[nn.Module],
        blocks: Sequence[Block],
        width: int,
        options: EncoderOptions,
        parts: Sequence[int] = (),
    ) -> None:
        """`parts` are the widths of the descriptors that the features consist of."""
        super().__init__()
        self.parts = parts
        self.register_buffer("_here", torch.zeros(0), persistent=False)
        self.reader, self.blocks, self.width, self.options = reader, blocks, width, options
        self.backbone, self.neck = nn.ModuleList(backbone), nn.ModuleList(neck)
        self.adapters = nn.ModuleList()
        self._stages = [*backbone, *neck]
        self._weight_names = _names_by_content(self.backbone)
        self.requires_grad_(False)
        first_trained = self._unfreeze(blocks)
        # Standardising is fitted to the first lesson, so its output cannot be cached beforehand.
        self._standardise_at = next(
            (i for i, stage in enumerate(self._stages) if isinstance(stage, Standardise)),
            len(self._stages),
        )
        self.split = min(first_trained, self._standardise_at)
        self._in_lesson, self._processes = False, 1
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.get_buffer("_here").device

    @property
    def batch_size(self) -> int:
        return self.reader.batch_size * self._processes

    @property
    def fingerprint(self) -> str | None:
        """Identifies the pretrained weights, whatever their file or their keys are called."""
        names = " ".join(sorted(self._weight_names.values()))
        return hashlib.sha256(names.encode()).hexdigest() if names else None

    @property
    def arithmetic(self) -> str:
        """What makes the features of a lesson here."""
        trains = self.split < len(self.backbone)
        return f"{self._arithmetic(trains, trains)} on {self.device.type}"

    @contextmanager
    def in_lesson(self) -> Iterator[None]:
        self._in_lesson = True
        try:
            yield
        finally:
            self._in_lesson = False

    @contextmanager
    def shared(self, processes: int) -> Iterator[None]:
        """Meanwhile, this many processes make the same calls, and each does a share of the rows."""
        self._processes = processes
        try:
            yield
        finally:
            self._processes = 1

    @torch.no_grad()
    def stem(self, batch: Tensor, augment: bool = False) -> Tensor:
        if pinned := self.device.type == "cuda" and batch.is_cpu:
            batch = batch.pin_memory()
        view = self.reader.view(batch.to(self.device, non_blocking=pinned), augment)
        frozen = partial(self._run, first=0, stop=self.split)
        return divided(frozen, view) if self._processes > 1 and self.split else frozen(view)

    def prepare(self, batch: Tensor) -> Tensor:
        """As much of the stem as can be kept: none of it, where each step draws a new view."""
        return batch if self.options.augment else self.stem(batch)

    def resume(self, prepared: Tensor, augment: bool = False) -> Tensor:
        """The rest of the stem."""
        return self.stem(prepared, augment) if self.options.augment else prepared.to(self.device)

    def forward(self, inputs: Tensor, whole: bool = False) -> Tensor:
        if whole or self._processes == 1 or not self.trainable():
            return self._run(inputs, self.split, len(self._stages))
        return self._with_weights(SummedGradient.apply(self.vector()), inputs)

    @torch.no_grad()
    def fit_scale(self, batches: Iterable[Tensor]) -> None:
        for stage in self.neck:
            if isinstance(stage, Standardise):
                stage.fit(self._run(batch, self.split, self._standardise_at) for batch in batches)

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def vector(self) -> Tensor:
        """All trainable weights end to end, with gradients."""
        parts = [weight.flatten() for weight in self.trainable().values()]
        return torch.cat(parts) if parts else torch.zeros(0, device=self.device)

    @torch.no_grad()
    def as_of(self, vector: Tensor, inputs: Tensor) -> Tensor:
        """The features that the encoder would give with these trainable weights."""
        return self._with_weights(vector, inputs)

    @torch.no_grad()
    def load_vector(self, vector: Tensor) -> None:
        for name, part in self._named_parts(vector).items():
            self.get_parameter(name).copy_(part)

    def tuned_weights(self) -> dict[str, Tensor]:
        """The pretrained tensors that train, under names that outlive a library's renaming."""
        return {
            self._weight_names[name]: weight
            for name, weight in self.backbone.named_parameters()
            if weight.requires_grad
        }

    def _with_weights(self, vector: Tensor, inputs: Tensor) -> Tensor:
        def run(rows: Tensor) -> Tensor:
            return torch.func.functional_call(self, self._named_parts(vector), (rows, True))

        return divided(run, inputs) if self._processes > 1 else run(inputs)

    def _named_parts(self, vector: Tensor) -> dict[str, Tensor]:
        weights = self.trainable()
        parts = vector.split([weight.numel() for weight in weights.values()]) if weights else ()
        return {
            name: part.view_as(weight)
            for (name, weight), part in zip(weights.items(), parts, strict=True)
        }

    def _unfreeze(self, blocks: Sequence[Block]) -> int:
        depth, count = self.options.depth, self.options.blocks or 1
        if depth == "frozen" or not blocks:
            return len(self._stages)
        if depth == "adapters":
            chosen = blocks[:count] if self.options.adapters_at == "first" else blocks[-count:]
            self.adapters.extend(Adapter(block, self.options.adapter_width) for block in chosen)
            return chosen[0].stage
        first = 0 if depth == "all" else blocks[-count:][0].stage
        for stage in self._stages[first:]:
            stage.requires_grad_(True)
        return first

    def _arithmetic(self, in_training: bool, with_gradients: bool) -> Arithmetic:
        if not isinstance(self.reader, PixelReader):  # a measurement may need all its digits
            return "float32"
        when = self.options.bfloat16
        reduced = when == "always" or (when == "training" and in_training)
        return choose_arithmetic(self.device, reduced, with_gradients)

    def _run(self, hidden: Tensor, first: int, stop: int) -> Tensor:
        boundary = max(first, min(stop, len(self.backbone)))
        if boundary > first:
            in_training = self._in_lesson and first >= self.split
            arithmetic = self._arithmetic(in_training, torch.is_grad_enabled())
            # With so few digits, a row's rounding could depend on how many came with it.
            alone = arithmetic == "bfloat16" and hidden.is_cpu and not in_training
            pretrained = nn.Sequential(*self._stages[first:boundary])
            with computing_in(arithmetic, hidden.device):
                hidden = torch.cat([*map(pretrained, hidden.split(1) if alone else [hidden])])
        hidden = hidden.float()
        for stage in self._stages[boundary:stop]:
            hidden = stage(hidden)
        return hidden


def _names_by_content(backbone: nn.Module) -> dict[str, str]:
    seen: Counter[str] = Counter()
    names = {}
    for name, tensor in backbone.state_dict().items():
        if tensor.is_floating_point():
            digest = hashlib.sha256(tensor.contiguous().numpy().tobytes()).hexdigest()[:16]
            names[name] = f"{digest}-{seen[digest]}"
            seen[digest] += 1
    return names
