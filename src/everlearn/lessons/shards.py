"""Decoding and encoding a lesson on a cluster's workers, a shard of its inputs at a time."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, islice

from torch import Tensor

from everlearn.data.checks import Outcome
from everlearn.data.sample import Entry, Problem, Source, portable
from everlearn.encoders.assembly import plan_encoder
from everlearn.encoders.encoder import Encoder
from everlearn.encoders.options import EncoderOptions
from everlearn.errors import EverlearnError
from everlearn.lessons.encoding import decoded, encoded
from everlearn.runtime.devices import choose_device
from everlearn.runtime.randomness import PrivateDraws
from everlearn.runtime.workers import Workers
from everlearn.store.records import ModelRecord

_BATCHES_IN_A_SHARD = 4


def encoded_by(
    workers: Workers, source: Source, record: ModelRecord, device: str, batch_size: int
) -> Iterator[Outcome[Tensor]]:
    """Each worker finds `device` for itself, so "auto" may be a GPU on some and a CPU on others."""
    entries = map(portable, source.entries)
    shards = iter(lambda: list(islice(entries, _BATCHES_IN_A_SHARD * batch_size)), [])
    settings = record.model_copy(update={"lessons": (), "targets": {}, "log": ()}).model_dump_json()
    return chain.from_iterable(
        workers.map(partial(_encoded, settings, device, record.column_order), shards)
    )


def _encoded(
    settings: str, device: str, order: Sequence[int], shard: list[Entry]
) -> list[Outcome[Tensor]]:
    encoder = _encoder(settings, device)
    outcomes = encoded(decoded(Source("", None, shard, None), encoder.reader, order), encoder)
    # A view would be sent with the whole of its batch.
    return [each if isinstance(each, Problem) else (each[0], each[1].clone()) for each in outcomes]


@lru_cache(maxsize=1)
def _encoder(settings: str, device: str) -> Encoder:
    record = ModelRecord.model_validate_json(settings)
    options = EncoderOptions.pick(record.options)
    with PrivateDraws(record.seed):
        encoder = Encoder(plan_encoder(record.encoder, record.kind, record.input_width, options))
    if encoder.fingerprint != record.fingerprint:
        raise EverlearnError(f'a worker has other weights under the name "{record.encoder}".')
    return encoder.to(choose_device(device))
