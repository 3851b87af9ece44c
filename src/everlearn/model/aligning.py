"""Whether two models can be merged, and the second one's ledger in the first one's terms."""

from everlearn.data.tables.sheets import column_name
from everlearn.errors import EverlearnError
from everlearn.methods.keep.memory.ledger import Ledger
from everlearn.methods.keep.memory.merging import reordered
from everlearn.methods.validation import ADJUSTABLE
from everlearn.model.model import Model
from everlearn.remedies import to

# What two models must share, as users know it.
_SHARED = {
    "task": "task",
    "kind": "kind of input",
    "input_width": "number of features",
    "fingerprint": "encoder's weights",
    "preprocessing": "preprocessing",
}
_FREE_OPTIONS = {"separate", "forget_room", "bfloat16", "revision", *ADJUSTABLE}


def aligned(model: Model, other: Model, number: int) -> Ledger:
    """The other's ledger, with its features and scores matched by name."""
    ledger, ours, theirs = other.require_ledger("be merged"), model.record, other.record
    layout, free = model.additive.layout, set(_FREE_OPTIONS)
    differences = [
        what for key, what in _SHARED.items() if getattr(ours, key) != getattr(theirs, key)
    ]
    places = []
    for what, key in (("feature columns", "columns"), ("scores", "score_columns")):
        wanted, given = (list(map(column_name, getattr(record, key))) for record in (ours, theirs))
        if odd := sorted({*wanted} ^ {*given}):
            differences.append(f'{what} (only one has "{odd[0]}")')
        else:
            places.append(list(map(given.index, wanted)))
    # The third edition of a descriptor begins with the second.
    versions = [record.options["descriptor_version"] for record in (ours, theirs)]
    is_compatible = (
        min(versions) > 1 and layout.leading_width == other.additive.layout.leading_width
    )
    if is_compatible and (not model.additive.hides_rows or not ledger.sums):
        free.add("descriptor_version")
    readers = [record.options["reader_version"] for record in (ours, theirs)]
    if min(readers) > 1 and ours.kind in ("features", "image"):
        free.add("reader_version")
    if not ledger.sums or not (
        layout.expansion.products or other.additive.layout.expansion.products
    ):
        free.add("products")
    # As they are in force, since an earlier model's record lacks the later options.
    own, others = (m.record.options | m.encoder.options.model_dump() for m in (model, other))
    options = [
        f"option {key} ({value} and {others.get(key)})"
        for key, value in own.items()
        if key not in free and value != others.get(key)
    ]
    differences += [", ".join(options)] if options else []
    is_in_order = all(each == sorted(each) for each in places)
    are_columns = layout.leading_width == len(ours.columns) and not len(model.encoder.backbone)
    if not differences and places[0] != sorted(places[0]) and not are_columns:
        differences.append("order of columns, on which their encoder depends")
    if differences:
        can_shed = ours.kind == "features" and any(
            "products" in d or "descriptor" in d for d in differences
        )
        raise EverlearnError(
            f"models 1 and {number} cannot be merged: they differ in their {differences[0]}.",
            *[to("bring the older one up to date", "forget", products=True)] * can_shed,
        )
    if model.additive.hides_rows and ledger.sums and not other.additive.hides_rows:
        raise EverlearnError(
            f"model {number} holds sums that may give its rows back.",
            to("remove those from it first", "forget", products=True),
        )
    if is_in_order:
        return ledger
    features = places[0] if are_columns else list(range(layout.leading_width))
    scores = places[1] or list(range(model.task.score_count))
    return reordered(ledger, features, scores, layout.expansion)
