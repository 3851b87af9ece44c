"""Who can open a model, and what happens where a file cannot be written or deleted."""

import errno
import os
import stat
import sys
import tempfile
from pathlib import Path

import pytest
from synthetic import files_of, labelled_features, scored_features, write_feature_table

from everlearn import EverlearnError, Learner

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
LESSONS = [scored_features(12, seed=seed) for seed in range(3)]


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


@pytest.fixture(params=[0o022, 0o002, 0o000])
def any_umask(request):
    before = os.umask(request.param)
    yield
    os.umask(before)


@pytest.mark.usefixtures("any_umask")
def test_a_new_model_is_its_owners_alone(tmp_path):
    (tmp_path / "made").mkdir(0o755)
    for folder in (tmp_path / "new" / "model", tmp_path / "made"):
        Learner().learn(LESSONS[0]).learn(LESSONS[1]).save(folder)
        assert (stat.S_IMODE(folder.stat().st_mode), modes(folder)) == (0o700, {0o600})


def test_a_model_that_its_owner_has_opened_to_others_stays_open(tmp_path):
    Learner().learn(LESSONS[0]).save(folder := tmp_path / "model")
    for path in (folder, *folder.iterdir()):
        path.chmod(0o755 if path.is_dir() else 0o644)
    Learner.load(folder).learn(LESSONS[1]).save(folder)
    assert modes(folder) == {0o644}


@pytest.mark.parametrize("mode", [0o2770, 0o770, 0o777])
@pytest.mark.parametrize("inside", ["", "model"])
def test_several_accounts_can_teach_in_a_groups_folder(mode, inside, in_child):
    if os.geteuid() != 0:
        pytest.skip("only root can act as other accounts")
    group = 4242

    def teach_as(account, folder):
        os.setgroups([group])
        os.setegid(account)
        os.seteuid(account)
        learner = Learner.load(folder) if (folder / "manifest.json").exists() else Learner()
        learner.learn(LESSONS[account % 3]).save(folder)
        return len(Learner.load(folder).info()["lessons"])

    Learner().learn(LESSONS[0]).info()  # imports what the accounts may not be able to read
    with tempfile.TemporaryDirectory(dir="/tmp") as shared:
        os.chown(shared, 0, group)
        Path(shared).chmod(mode)
        folder = Path(shared, inside)
        taught = [in_child(lambda a=account: teach_as(a, folder)) for account in (5001, 5002)]
        assert taught == [1, 2]
        if mode != 0o777:
            assert modes(folder) == {0o660}


def test_a_withdrawal_fails_until_its_files_are_gone(tmp_path, monkeypatch, everlearn):
    learner = Learner().learn(labelled_features(["a", "b"]))
    learner.learn(labelled_features(["secret"])).save(tmp_path)
    before, unlink = files_of(tmp_path), Path.unlink

    def held_open(path, missing_ok=False):
        if path.name.startswith("state-"):
            raise OSError(errno.EBUSY, "Device or resource busy")
        unlink(path, missing_ok)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", held_open)
        refusal = everlearn("forget", tmp_path, "lesson-2", status=2).err
    assert "still holds it and cannot be deleted" in refusal
    (named,) = [name for name in before if name in refusal]
    Learner.load(tmp_path).save(tmp_path)
    assert named not in files_of(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        ["predict", "model", "rows.csv", "--output", "out.csv"],
        ["explain", "model", "rows.csv", "--output", "out.html"],
        ["report", "model", "--output", "out.html"],
    ],
)
def test_a_full_disk_leaves_an_earlier_output_whole(command, tmp_path, monkeypatch, everlearn):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.chdir(tmp_path)
    Learner().learn(write_feature_table(Path("rows.csv"), *LESSONS[0])).save("model")
    (output := Path(command[-1])).write_text("earlier")
    output.chmod(0o640)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in everlearn(*command, status=2).err
    assert output.read_text() == "earlier"
    everlearn(*command)
    assert len(output.read_text()) > 100
    assert stat.S_IMODE(output.stat().st_mode) == 0o640
    assert {path.name for path in Path().iterdir()} == {"model", "rows.csv", output.name}


def test_a_refused_first_lesson_leaves_no_folder(tmp_path):
    with pytest.raises(EverlearnError, match="no lesson yet"):
        Learner().save(tmp_path / "model")
    assert not (tmp_path / "model").exists()
