"""One Avalanche strategy on a plan of lessons. Runs in Avalanche's environment, without everlearn.

It gets everlearn's network, crops, optimiser, masked loss and weights of the penalties.
"""

import json
import sys
import time
from pathlib import Path
from statistics import fmean

import torch
from avalanche.benchmarks import benchmark_from_datasets
from avalanche.benchmarks.utils import DataAttribute, TaskAwareClassificationDataset
from avalanche.training import EWC, LwF, StreamingLDA, SynapticIntelligence
from avalanche.training.plugins import EvaluationPlugin
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from transformers import AutoModel

SIZE, WIDTH, CLASSES, BATCH, EPOCHS = 56, 384, 10, 24, 5


class Files(Dataset):
    def __init__(self, rows: list[tuple[str, int]], augment: bool) -> None:
        self.paths, self.targets = map(list, zip(*rows, strict=True))
        crop = [transforms.RandomResizedCrop(SIZE, (0.6, 1))] if augment else []
        scaling = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        self.transform = transforms.Compose(
            [transforms.Resize((SIZE, SIZE)), *crop, transforms.ToTensor(), scaling]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.open(self.paths[row]).convert("RGB")), self.targets[row]

    def for_avalanche(self) -> TaskAwareClassificationDataset:
        tasks = DataAttribute([0] * len(self), "targets_task_labels", use_in_getitem=True)
        attributes = [DataAttribute(self.targets, "targets"), tasks]
        return TaskAwareClassificationDataset([self], data_attributes=attributes)


class Adapted(nn.Module):
    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.attention = attention
        self.adapter = nn.Sequential(nn.Linear(WIDTH, 5), nn.GELU(), nn.Linear(5, WIDTH))
        for weight in self.adapter[2].parameters():
            nn.init.zeros_(weight)

    def forward(self, hidden: torch.Tensor, *others: object, **named: object) -> object:
        output = self.attention(hidden, *others, **named)
        if isinstance(output, tuple):
            return output[0] + self.adapter(hidden), *output[1:]
        return output + self.adapter(hidden)


class Features(nn.Module):
    def __init__(self, adapted: list[int]) -> None:
        super().__init__()
        self.network = AutoModel.from_pretrained("facebook/dinov2-small").requires_grad_(False)
        for layer in (self.network.encoder.layer[number] for number in adapted):
            layer.attention = Adapted(layer.attention)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.network(pixels).pooler_output


def build(name: str, adapted: list[int]) -> object:
    shared = {"train_mb_size": BATCH, "evaluator": EvaluationPlugin()}
    if name == "slda":
        return StreamingLDA(Features([]), nn.CrossEntropyLoss(), WIDTH, CLASSES, **shared)

    def masked_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        taught = torch.tensor([label for _, label in lessons[strategy.clock.train_exp_counter][0]])
        absent = ~torch.isin(torch.arange(CLASSES), taught)
        return nn.functional.cross_entropy(logits.masked_fill(absent, -1e9), labels)

    model = nn.Sequential(Features(adapted), nn.Linear(WIDTH, CLASSES))
    optimiser = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 1e-3)
    kind, own = {
        "ewc": (EWC, {"ewc_lambda": 10, "mode": "online", "decay_factor": 1}),
        "lwf": (LwF, {"alpha": 0.3, "temperature": 2}),
        "si": (SynapticIntelligence, {"si_lambda": 2500, "eps": 0.1}),
    }[name]
    strategy = kind(
        model=model, optimizer=optimiser, criterion=masked_loss, train_epochs=EPOCHS, **own | shared
    )
    return strategy


name, adapted, lessons = json.loads(Path(sys.argv[1]).read_text())
torch.manual_seed(0)
started = time.perf_counter()
strategy = build(name, adapted)
augment = name != "slda" and 0 in adapted
sets = [Files(rows, augment).for_avalanche() for rows, _ in lessons]
for experience in benchmark_from_datasets(train=sets).train_stream:
    strategy.train(experience)

accuracies = []
with torch.no_grad():
    for _, rows in lessons:
        strategy.mbatch = [*next(iter(DataLoader(Files(rows, False), len(rows)))), 0]
        accuracies.append(float((strategy.forward().argmax(1) == strategy.mb_y).float().mean()))
print(json.dumps([time.perf_counter() - started, fmean(accuracies)]))
