"""The HTTP interface, on a real server on loopback."""

import json
import logging
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import httpx
import numpy as np
import pytest
from bodies import cycles, squatting
from browsing import npy
from recordings import movement, write_openpose
from synthetic import (
    files_of,
    labelled_features,
    scored_features,
    visits,
    write_feature_table,
    write_image_folder,
    write_visits,
)

from everlearn import Learner
from everlearn.data.limits import Limit
from everlearn.motion.joints import SKELETONS
from everlearn.serve import jobs
from everlearn.serve import uploads as receiving
from everlearn.store.folder import exclusive


def sent(*paths, under=None):
    return [("files", (p.relative_to(under or p.parent).as_posix(), p.read_bytes())) for p in paths]


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def ended(client, started):
    def status():
        found = client.get(f"/api/jobs/{started.json()['id']}").json()
        return found["state"] not in ("waiting", "running") and found

    assert started.status_code == 202, started.text
    return until(status)


def teach(client, files, **fields):
    return ended(client, client.post("/api/lessons", files=files, data=fields))


def lessons(client):
    return [row["n"] for row in client.get("/api/model").json()["lessons"]]


@pytest.fixture
def week(tmp_path):
    def write(number, count=12):
        return write_feature_table(
            tmp_path / f"week{number}.csv", *scored_features(count, seed=number)
        )

    return write


@pytest.fixture
def client(serve, week, tmp_path):
    Learner().learn(week(1)).save(tmp_path / "model")
    return serve()


@pytest.fixture
def gate(monkeypatch):
    """Holds every lesson once it has been read, until `set`."""
    gate, note = threading.Event(), jobs.Job.note_progress

    def held(job, activity, done, total):
        note(job, activity, done, total)
        if activity == "Reading" and done == total:
            gate.wait(120)

    monkeypatch.setattr(jobs.Job, "note_progress", held)
    yield gate
    gate.set()


def test_it_answers_as_the_library_does(serve, shallow_vit, tmp_path, everlearn, uploads):
    client = serve(shallow_vit)
    assert client.get("/api/model").status_code == 404
    pictures = sorted(write_image_folder(tmp_path / "week", ["red", "green"]).rglob("*.png"))
    assert teach(client, sent(*pictures, under=tmp_path))["state"] == "done"
    assert client.get("/api/model").json() == everlearn("info", tmp_path / "model", "--json").json()
    learner, asked = Learner.load(tmp_path / "model"), pictures[::-3]
    wanted = [asdict(each) | {"input": "image.png"} for each in learner.predict(asked)]
    alike = [("files", ("image.png", path.read_bytes())) for path in asked]
    assert client.post("/api/predict", files=alike).json() == wanted
    assert [row["label"] for row in wanted] == ["red", "red", "green"]
    (explained,) = client.post("/api/explain", files=alike[:1]).json()
    assert explained["reasons"] == learner.explain(asked[0])[0]["reasons"]
    assert "<h1>" in client.get("/api/report").text
    assert not uploads()


def test_openapi_describes_every_request(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {"model", "predict", "explain", "lessons", "forget", "merge"} <= {p[5:] for p in paths}
    form = paths["/api/lessons"]["post"]["requestBody"]["content"]["multipart/form-data"]
    assert {"files", "check", "subject_column"} <= form["schema"]["properties"].keys()


def test_the_old_model_answers_until_the_new_one_is_saved(client, week, gate):
    def predicted():
        return client.post("/api/predict", files=sent(week(9, 2))).json()

    old, started = predicted(), client.post("/api/lessons", files=sent(week(2)))
    until(lambda: client.get(f"/api/jobs/{started.json()['id']}").json()["done"] == 12)
    assert predicted() == old
    gate.set()
    assert ended(client, started)["state"] == "done"
    assert predicted() != old


def test_no_answer_comes_from_a_half_taught_model(client, week, tmp_path):
    asked, seen, wanted = sent(probe := week(9, 1)), set(), set()
    with ThreadPoolExecutor(3) as pool:
        for number in (2, 3, 4):
            wanted.add(Learner.load(tmp_path / "model").predict(probe)[0].score)
            lesson = pool.submit(teach, client, sent(week(number)))
            while not lesson.done():
                seen |= {
                    r.json()[0]["score"]
                    for r in pool.map(lambda _: client.post("/api/predict", files=asked), "ab")
                }
    assert len(seen) > 1
    assert seen <= {*wanted, Learner.load(tmp_path / "model").predict(probe)[0].score}


def test_jobs_can_be_cancelled_and_a_full_queue_says_so(client, week, gate, uploads, tmp_path):
    before = files_of(tmp_path / "model")
    *started, refused = (client.post("/api/lessons", files=sent(week(n))) for n in range(2, 7))
    assert (refused.status_code, len(uploads())) == (503, 4)
    assert "the queue is full" in refused.json()["detail"]
    for each in started:
        client.delete(f"/api/jobs/{each.json()['id']}")
    gate.set()
    assert {ended(client, each)["state"] for each in started} == {"cancelled"}
    assert (files_of(tmp_path / "model"), uploads()) == (before, [])
    assert teach(client, sent(week(7)))["state"] == "done"


def test_a_checked_lesson_waits_for_its_commit_without_its_files(client, tmp_path, uploads):
    features, scores = scored_features(30, seed=2)
    scores[3] = -999
    table = write_feature_table(tmp_path / "slip.csv", features, scores)
    stopped = teach(client, sent(table), check=True)
    assert (stopped["state"], lessons(client), uploads()) == ("failed", [12], [])
    assert [(each["code"], each["rows"]) for each in stopped["findings"]] == [("missing-code", [5])]
    assert "accept" not in stopped["error"]
    status = teach(client, sent(table), check=True, **stopped["ways_on"][0]["fields"])
    assert (status["state"], lessons(client), uploads()) == ("checked", [12], [])
    assert status["warnings"][0].startswith("slip.csv, row 5")
    client.post(f"/api/jobs/{status['id']}/commit").raise_for_status()
    assert lessons(client) == [12, 30]


def test_a_scale_is_set_and_cleared(client):
    for scale in ("0..100", None):
        changed = client.post("/api/set", json={"scale": scale}).json()
        assert changed["model"]["options"]["scale"] == scale
    assert client.post("/api/set", json={"passing": "good"}).status_code == 400


def test_the_command_line_is_picked_up_and_never_overwritten(client, week, tmp_path, everlearn):
    waiting = teach(client, sent(week(2)), check=True)
    everlearn("learn", tmp_path / "model", week(3, 11))
    assert "has changed" in client.post(f"/api/jobs/{waiting['id']}/commit").json()["detail"]
    assert lessons(client) == [12, 11]
    client.post("/api/undo").raise_for_status()
    assert lessons(client) == [12]


def test_cancelling_twice_frees_one_place(client, week, gate):
    started = [client.post("/api/lessons", files=sent(week(n))) for n in range(2, 6)]
    for _ in range(3):
        client.delete(f"/api/jobs/{started[-1].json()['id']}")
    later = [client.post("/api/lessons", files=sent(week(n))).status_code for n in (6, 7)]
    assert later == [202, 503]
    gate.set()


@pytest.mark.parametrize("path", ["undo", "forget", "rename", "correct", "merge", "lessons"])
def test_a_change_that_was_planned_on_an_earlier_state_is_refused(
    path, client, week, tmp_path, everlearn
):
    planned = {"state": client.get("/api/model").json()["state"]}
    everlearn("learn", tmp_path / "model", week(2))
    Learner().learn(week(3)).save(tmp_path / "other")
    before = files_of(tmp_path / "model")
    request = {
        "undo": {"json": planned},
        "forget": {"json": planned | {"lesson": "lesson-1"}},
        "rename": {"json": planned | {"old": "a", "new": "b"}},
        "correct": {"json": planned | {"targets": {"a": 1}}},
        "merge": {"data": planned, "files": sent(*(tmp_path / "other").iterdir(), under=tmp_path)},
        "lessons": {"data": planned, "files": sent(week(3))},
    }[path]
    reply = client.post(f"/api/{path}", **request)
    if path == "lessons":
        assert "has changed" in ended(client, reply)["error"]
    else:
        assert (reply.status_code, "has changed" in reply.json()["detail"]) == (409, True)
    assert files_of(tmp_path / "model") == before
    now = {"state": client.get("/api/model").json()["state"]}
    client.post("/api/undo", json=now).raise_for_status()
    assert lessons(client) == [12]


def test_an_empty_list_withdraws_nothing(client, week):
    teach(client, sent(week(2)))
    client.post("/api/forget", json={"lesson": "lesson-1", "subject": []}).raise_for_status()
    assert lessons(client) == [12, 12]


def test_any_change_is_checked_in_numbers_and_committed_once(client, week, tmp_path):
    Learner().learn(week(3, 20), name="May", site="south").save(tmp_path / "other")
    files = sent(*(tmp_path / "other").iterdir(), under=tmp_path)
    merge = ended(client, client.post("/api/merge", files=files, data={"check": True}))
    assert ['Examples in the lesson "May" from south', "none", "20"] in merge["result"][
        "differences"
    ]
    assert lessons(client) == [12]
    replies = [client.post(f"/api/jobs/{merge['id']}/commit").json() for _ in range(2)]
    assert (replies, lessons(client)) == ([merge["result"]] * 2, [12, 20])
    forget = ended(client, client.post("/api/forget", json={"lesson": "May", "check": True}))
    assert ["Examples in all", "32", "12"] in forget["result"]["differences"]
    assert (forget["result"]["is_permanent"], lessons(client)) == (True, [12, 20])


def test_undoing_the_first_lesson_leaves_no_model(client):
    undo = ended(client, client.post("/api/undo", json={"check": True}))
    assert lessons(client) == [12]
    client.post(f"/api/jobs/{undo['id']}/commit").raise_for_status()
    assert client.get("/api/summary").json()["state"] == "none"


def test_a_merge_takes_one_model_and_not_all_under_a_folder(client, week, tmp_path):
    for number in (2, 3):
        Learner().learn(week(number)).save(tmp_path / f"all/site{number}")
    reply = client.post("/api/merge", files=sent(*tmp_path.glob("all/*/*"), under=tmp_path))
    assert "several models" in reply.json()["detail"]
    assert lessons(client) == [12]


def test_one_value_does_not_correct_the_first_of_several_scores(serve, tmp_path):
    data = visits(24)
    table = write_visits(tmp_path / "t.csv", data | {"form": data["score"] / 10})
    client = serve()
    teach(client, sent(table), separate="sample", target_column=["score", "form"])
    refusal = client.post("/api/correct", json={"targets": {data["id"][1]: 5}})
    assert "which score" in refusal.json()["detail"]
    client.post("/api/correct", json={"targets": {data["id"][1]: [None, 5]}}).raise_for_status()


def test_every_file_gets_an_answer_or_an_error(client, week):
    good, answers = npy(scored_features(1)[0][0]), "input,score,unfamiliar\nold.npy,3,false\n"
    named = {"aux.npy": good, "notes.txt": "Tuesday", "answers.csv": answers, "bad.npy": b"?"}
    files = [("files", each) for each in named.items()]
    rows = client.post("/api/predict", files=files).json()
    assert {row["input"]: "error" in row for row in rows} == {
        "aux.npy": False,
        "notes.txt": True,
        "answers.csv": True,
        "bad.npy": True,
    }
    assert [row["score"] is None for row in rows] == ["error" in row for row in rows]


def test_a_path_means_the_file_that_it_names_or_that_the_sender_says(client, tmp_path):
    one, other = scored_features(2)[0]
    wanted = [each.score for each in Learner.load(tmp_path / "model").predict([one, other])]
    files = [("files", ("a.npy", npy(one))), ("files", ("0/a.npy", npy(other)))]

    def scores(cells, **fields):
        table = ("files", ("list.csv", "\n".join(["path", *cells])))
        rows = client.post(
            "/api/predict", files=[table, *files], data=fields | {"table": "list.csv"}
        )
        return [row["score"] for row in rows.json()]

    assert scores(["a.npy", "0/a.npy"]) == pytest.approx(wanted)
    paths = json.dumps({"anna": "0/a.npy", "ben": "a.npy", "eve": "../.lock"})
    assert scores(["anna", "ben", "a.npy", "eve"], paths=paths) == [
        *map(pytest.approx, wanted[::-1]),
        *[None] * 2,
    ]


def test_dropped_files_are_sorted_and_their_counts_add_up(serve, tmp_path):
    pictures = sorted(write_image_folder(tmp_path / "week", ["red", "green"], 2).rglob("*.png"))
    others = {"week/notes.txt": "Tuesday", "week/marks.csv": "Photo;label\nx/1.png;red\n2.png;\n"}
    files = sent(*pictures, under=tmp_path) + [("files", each) for each in others.items()]
    fields = {"with_targets": True, "task": "label"}
    found = serve().post("/api/contents", files=files, data=fields).json()
    labels = {each["files"][0]: each["values"]["targets"] for each in found["inputs"]}
    assert labels == {number: [path.parent.name] for number, path in enumerate(pictures)}
    assert [each["file"] for each in (*found["left_out"], *found["tables"])] == [4, 5]
    rows = [
        (each["row"], each["path"], bool(each["fault"])) for each in found["tables"][0]["entries"]
    ]
    assert rows == [(2, "x/1.png", False), (3, "2.png", True)]


@pytest.mark.parametrize("axes", [[0, 1, 2], [0, 2, 1]])
def test_a_skeleton_is_previewed_upright_with_its_limbs(axes, serve):
    files = [("files", ("squat.npy", npy(squatting(cycles(1))[..., axes])))]
    (preview,) = serve().post("/api/previews", files=files).json()
    joint, standing = SKELETONS["coco"].index, np.array(preview["joints"][0])
    assert np.diff(standing[[*map(joint, ["nose", "left hip", "left ankle"])], 1]).min() > 200
    assert [joint("left hip"), joint("left knee")] in preview["bones"]
    assert {*np.ravel(preview["bones"])} == {*range(17)}
    assert (preview["end"], preview["in_seconds"]) == (40, False)


def test_the_browsers_ticket_gives_the_token_once(serve):
    client = serve(ticket="once")
    del client.headers["Authorization"]
    places = [client.get(f"/?{q}").headers.get("location") for q in ("wrong", "once", "once")]
    assert places == [None, "/#token=secret", None]


def test_every_edit(serve, tmp_path):
    client, data = serve(), visits(24)
    data["label"] = np.where(data.pop("score") > 50, "high", "low")
    teach(client, sent(write_visits(tmp_path / "north.csv", data)), separate="sample")
    south = Learner(options={"separate": "sample"}).learn(
        write_visits(
            tmp_path / "south.csv", {k: v[:5] for k, v in data.items()} | {"x": data["x"][:5] + 1}
        ),
        site="south",
    )
    south.save(tmp_path / "other")
    for path, fields in (
        ("forget", {"subject": "person-0"}),
        ("correct", {"targets": {data["id"][1]: "middling"}}),
        ("rename", {"old": "low", "new": "poor"}),
    ):
        client.post(f"/api/{path}", json=fields).raise_for_status()
    assert sorted(client.get("/api/model").json()["classes"]) == ["high", "middling", "poor"]
    client.post(
        "/api/merge", files=sent(*(tmp_path / "other").iterdir(), under=tmp_path)
    ).raise_for_status()
    assert lessons(client) == [21, 5]
    assert client.get("/api/model").json() == Learner.load(tmp_path / "model").info()


def test_errors_are_the_librarys_own_and_no_log_names_a_file(client, capfd, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [logging.StreamHandler()])
    bad = [("files", ("patient-7.npy", b"not an array"))]
    refusal = client.post("/api/explain", files=bad)
    assert refusal.status_code == 400
    assert refusal.json()["detail"].startswith("patient-7.npy: it cannot be read")
    good = [("files", ("patient-8.npy", npy(scored_features(1)[0][0])))]
    skipped = client.post("/api/predict", files=bad + good, data={"skip_bad": True})
    assert "patient-7.npy" in skipped.headers["Everlearn-Warnings"]
    assert (
        'no lesson named "x"' in client.post("/api/forget", json={"lesson": "x"}).json()["detail"]
    )
    monkeypatch.setattr(Learner, "predict_rows", lambda _, inputs, *more, **__: {}[str(inputs)])
    assert client.post("/api/predict", files=good).status_code == 500
    logged = "".join(capfd.readouterr())
    assert "KeyError" in logged
    assert "patient" not in logged


@pytest.mark.parametrize(
    "name", ["../a.npy", "/a.npy", "b/../../a.npy", "b\\..\\..\\a.npy", "C:a.npy"]
)
def test_a_files_name_cannot_leave_its_folder(name, client, uploads, tmp_path):
    refusal = client.post("/api/predict", files=[("files", (name, npy(np.ones(3))))])
    assert "cannot be the name of a file" in refusal.json()["detail"]
    assert not [*uploads(), *tmp_path.rglob("a.npy")]


def test_no_request_can_name_a_path_on_the_server(client, tmp_path, week):
    np.save(private := tmp_path / "private.npy", row := scored_features(1)[0][0])

    def refusal(path):
        table = [("files", ("list.csv", f"path\n{path}\n"))]
        return client.post("/api/predict", files=table).json()[0]["error"]

    for path in (private, "../../../private.npy", f"/data/local-files/?d=../../../{private.name}"):
        assert "there is no such file" in refusal(path)
    np.savez(arrays := tmp_path / "list.npz", x=[str(private)])
    assert "must be numbers" in client.post("/api/predict", files=sent(arrays)).json()[0]["error"]
    refused = client.post("/api/lessons", files=sent(week(2)), data={"encoder": str(tmp_path)})
    assert 'the field "encoder" is refused' in refused.json()["detail"]
    both = [
        ("files", ("list.csv", "path\nD:\\old\\a.npy\nother/a.npy\n")),
        ("files", ("a.npy", npy(row))),
    ]
    rows = client.post("/api/predict", files=both).json()
    assert "a.npy may be D:/old/a.npy or other/a.npy" in rows[0]["error"]


def test_openposes_files_are_one_input(serve, tmp_path):
    folders = [write_openpose(tmp_path / f"take{size}", movement(size, 5)) for size in (1, 2)]
    Learner().learn(folders, [1.0, 2.0]).save(tmp_path / "model")
    rows = serve().post(
        "/api/predict", files=sent(*sorted(tmp_path.glob("take*/*")), under=tmp_path)
    )
    assert [row["input"] for row in rows.json()] == ["take1", "take2"]


@pytest.mark.parametrize(("limit", "most"), [("FILES", 2), ("BYTES", 1000)])
def test_an_upload_past_a_limit_is_refused(limit, most, client, week, uploads, monkeypatch):
    monkeypatch.setattr(receiving, limit, Limit(most, limit.lower()))
    request = client.build_request("POST", "/api/predict", files=sent(week(2), week(3), week(4)))
    headers = {"Content-Type": request.headers["Content-Type"]}
    for body in (request.read(), iter([request.read()])):  # the second does not state its length
        refusal = client.post("/api/predict", content=body, headers=headers)
        assert (refusal.status_code, uploads()) == (413, [])
        assert f"limit of {most:,} {limit.lower()}" in refusal.json()["detail"]


def test_an_upload_that_breaks_off_leaves_nothing(client, week, uploads):
    request = client.build_request("POST", "/api/lessons", files=sent(week(2), week(3)))
    kind, start = request.headers["Content-Type"], request.read()[:-200]
    assert (
        "cut off" in client.post("/api/lessons", content=start, headers={"Content-Type": kind}).text
    )
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        head = "POST /api/lessons HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Authorization: {client.headers['Authorization']}\r\n"
        head += f"Content-Type: {kind}\r\nContent-Length: 99999\r\n\r\n"
        connection.sendall(head.encode() + start)
        until(uploads)
    until(lambda: not uploads())
    assert lessons(client) == [12]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
    ],
)
def test_foreign_hosts_and_origins_are_refused(headers, status, client):
    assert client.get("/api/model", headers=headers).status_code == status


def test_a_token_guards_every_request_of_the_interface(serve):
    client = serve(token="right", names=["Clinic.example"])
    del client.headers["Authorization"]
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method in methods:
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                assert client.request(method, path, headers=headers).status_code == 401
    headers = {"Authorization": "Bearer right", "Host": "clinic.example"}
    assert client.get("/api/summary", headers=headers).json()["model"] is None


def test_the_review_puts_doubtful_and_unfamiliar_inputs_first(serve, tmp_path, everlearn):
    inputs, labels = labelled_features(["a", "b"], each=20)
    Learner().learn(inputs[1:-1], labels[1:-1]).save(tmp_path / "model")
    named = {
        "sure": inputs[0],
        "plain": inputs[-1],
        "between": (inputs[0] + inputs[-1]) / 2,
        "strange": 9 * inputs[0],
    }
    for name, row in named.items():
        np.save(tmp_path / name, row)
    client, files = serve(), [tmp_path / f"{name}.npy" for name in named]
    order = [
        row["input"]
        for row in ended(client, client.post("/api/reviews", files=sent(*files)))["result"]
    ]
    assert sorted(order[:2]) == ["between.npy", "strange.npy"]
    assert (
        re.findall(r"\w+\.npy", everlearn("predict", tmp_path / "model", *files, "--review").out)
        == order
    )


def test_the_command_needs_its_token_on_loopback_and_a_kill_loses_nothing(
    serve, week, tmp_path, uploads, everlearn
):
    Learner().learn(week(1)).save(model := tmp_path / "model")
    command = ["serve", model, "--port", "0", "--no-browser"]
    with subprocess.Popen(
        [sys.executable, "-m", "everlearn", *command], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address, token = re.search(
                r"(http://127\.0\.0\.1\S+)#token=(\S+)", server.stdout.readline()
            ).groups()
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                assert client.get("/api/model").status_code == 401
                assert everlearn("token", "--port", client.base_url.port).out == f"{token}\n"
                (kept,) = (tmp_path / "settings").rglob("*.token")
                assert kept.stat().st_mode & 0o077 == 0
                client.headers["Authorization"] = f"Bearer {token}"
                with exclusive(model):  # so that the lesson is still under way
                    client.post("/api/lessons", files=sent(week(2))).raise_for_status()
                    serve()
                    server.kill()
                    server.wait()
        finally:
            server.kill()
    assert len(uploads()) == 1
    assert (lessons(serve()), uploads()) == ([12], [])


def test_a_port_in_use_or_a_folder_of_other_things_is_named(everlearn, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            "another --port" in everlearn("serve", tmp_path / "new", "--port", port, status=2).err
        )
    (tmp_path / "notes.txt").touch()
    assert "not an everlearn model" in everlearn("serve", tmp_path, status=2).err
