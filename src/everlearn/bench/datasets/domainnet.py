"""DomainNet (Peng et al., 2019). Labels come from the lists, as a domain may lack a class."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from everlearn.bench.collection import Listing
from everlearn.bench.datasets.layout import SPLITS, choose, find, frames_in, reading, search
from everlearn.data.sample import Entry, Problem, Sample

_DOMAINS = ("clipart", "infograph", "painting", "quickdraw", "real", "sketch")


def read(root: Path, parts: Sequence[str]) -> Listing:
    domains = choose(parts, _DOMAINS, _DOMAINS)
    names: dict[int, str] = {}
    has_lists = search(root, f"{domains[0]}_train.txt")
    if not has_lists and (moved := _split_folder(root, "train", domains[0])):
        train, test = (_from_folders(moved.with_name(split), domains) for split in SPLITS)
        return Listing(str(root), "label", train, test, domains=domains)
    train, test = (
        [entry for domain in domains for entry in _from_list(root, domain, split, names)]
        for split in SPLITS
    )
    classes = [names[number] for number in sorted(names)]
    return Listing(str(root), "label", train, test, list(dict.fromkeys(classes)), domains)


def _split_folder(root: Path, split: str, domain: str) -> Path | None:
    """One of DomainNet's classes is called "train" too, but it holds no domains."""
    found = search(root, split)
    return found if found and (found / domain).is_dir() else None


def _from_list(root: Path, domain: str, split: str, names: dict[int, str]) -> Iterator[Entry]:
    path = find(root, f"{domain}_{split}.txt")
    # ICON's program moves the images to train/domain and test/domain.
    folder = find(_split_folder(root, split, domain) or root, domain)
    with reading(path):
        lines = path.read_text("utf-8-sig").splitlines()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        name, _, label = line.strip().rpartition(" ")
        place, pieces = f"{path}, line {number}", name.split("/")
        if len(pieces) != 3 or pieces[0] != domain or not label.isdecimal():
            yield Problem(name, place, f'it is not of the form "{domain}/class/file label"')
        elif (known := names.setdefault(int(label), pieces[1])) != pieces[1]:
            yield Problem(name, place, f"label {label} is {known} elsewhere, but {pieces[1]} here")
        else:
            yield Sample(name, place, folder / pieces[1] / pieces[2], known, domain)


def _from_folders(split: Path, domains: Sequence[str]) -> list[Entry]:
    return [
        Sample(f"{domain}/{folder.name}/{path.name}", str(path), path, folder.name, domain)
        for domain in domains
        for folder in sorted(find(split, domain).iterdir())
        for path in frames_in(folder)
    ]
