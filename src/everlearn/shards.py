"""Decoding and encoding a lesson on a cluster's workers, a shard of its inputs at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, islice

import torch
from torch import Tensor

from everlearn.data.checks import read_each
from everlearn.data.sample import Entry, Problem, Source, portable
from everlearn.devices import choose_device, seeded
from everlearn.encoders.assembly import build_encoder
from everlearn.encoders.encoder import Encoder
from everlearn.encoders.options import EncoderOptions
from everlearn.errors import EverlearnError
from everlearn.examples import Read, read_of
from everlearn.parallel import ONE_TASK_AT_A_TIME, Workers
from everlearn.store.records import ModelRecord

_BATCHES_IN_A_SHARD = 4


def encoded_by(
    workers: Workers, source: Source, record: ModelRecord, batch_size: int
) -> Iterator[Read | Problem]:
    entries = map(portable, source.entries)
    shards = iter(lambda: list(islice(entries, _BATCHES_IN_A_SHARD * batch_size)), [])
    settings = record.model_copy(update={"lessons": (), "targets": {}}).model_dump_json()
    return chain.from_iterable(workers.map(partial(_encoded, settings), shards))


def _encoded(settings: str, shard: list[Entry]) -> list[Read | Problem]:
    with ONE_TASK_AT_A_TIME:
        encoder = _encoder(settings)
        outcomes = list(map(read_of, read_each(Source("", None, shard, None), encoder.reader.read)))
        good = [outcome.tensor for outcome in outcomes if isinstance(outcome, Read)]
        batches = torch.stack(good).split(encoder.reader.batch_size) if good else ()
        stems: Iterator[Tensor] = chain.from_iterable(encoder.stem(b).cpu() for b in batches)
        # A view would be sent with the whole of its batch.
        return [
            replace(o, tensor=next(stems).clone()) if isinstance(o, Read) else o for o in outcomes
        ]


@lru_cache(maxsize=1)
def _encoder(settings: str) -> Encoder:
    record = ModelRecord.model_validate_json(settings)
    options = EncoderOptions.pick(record.options)
    with seeded(record.seed):
        encoder = build_encoder(
            record.encoder, record.kind, record.input_width, options, record.seed
        )
    if encoder.fingerprint != record.fingerprint:
        raise EverlearnError(f'a worker has other weights under the name "{record.encoder}".')
    return encoder.to(choose_device("auto"))
