"""What holds for every file that users write or keep: text stays text, and size has a limit."""

import os
from pathlib import Path

import pytest

from drainproof import BadInput
from drainproof.backends.housekeeping.ledger import Ledger
from drainproof.backends.profile import Profile
from drainproof.csi import third_party
from drainproof.history import file
from drainproof.history.file import History
from drainproof.judging import rules
from drainproof.judging.results import Run
from drainproof.rehearse import fleet

TYPED = [
    "yes",
    "No",
    "off",
    "True",
    "1.10",
    "010",
    "3",
    "null",
    "~",
    "2024-01-01",
    "1e3",
    "0x1F",
    "1:30",
    "=",
]


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "given.yaml").write_text(text)
        return tmp_path / "given.yaml"

    return write


@pytest.mark.parametrize("text", TYPED)
def test_text_stays_as_it_was_typed(written, text):
    pair = f"{{{text}: {text} }}"

    kinds = fleet.Fleet.load(written(f"nodes: [{{name: {text} , meta: {pair}, drivers: [{text} ]}}]"))
    plugin = third_party.load(written(f"command: [sh, {text} ]\nenv: {pair}\nvolume: {{parameters: {pair}}}"))
    profile = Profile.load(str(written(f"client_config: {{client: {{meta: {pair}}}}}")))

    (node,) = fleet.nodes_of(kinds, [])
    assert (node.Name, node.Meta, list(node.Drivers)) == (text, {text: text}, [text])
    assert plugin.command[1] == text
    assert plugin.env == plugin.volume.for_nomad({})["Parameters"] == {text: text}
    assert profile.client_config["client"]["meta"] == {text: text}


def test_what_is_not_text_is_still_read_as_yaml_has_it(written):
    text = "consul: yes\ndev: off\nclients: 3\nservers: null\n"
    text += "client_config: {client: {no_host_uuid: on, cpu: 5}}"

    profile = Profile.load(str(written(text)))

    assert (profile.consul, profile.dev, profile.clients, profile.servers) == (True, False, 3, 1)
    assert profile.client_config == {"client": {"no_host_uuid": True, "cpu": 5}}
    assert fleet.Fleet.load(written("nodes:\n- datacenter:\n  cpu: ~")).nodes == (fleet.Kind(),)


@pytest.mark.parametrize(
    ("load", "limit"),
    [
        (History.load, "1 GiB"),
        (lambda path: Run.load(path.parent), "512 MiB"),
        (lambda path: Ledger(path, -1).read(), "16 MiB"),
        (lambda path: rules.load([path]), "1 MiB"),
    ],
    ids=["history", "results", "ledger", "rules"],
)
def test_a_huge_file_is_refused(tmp_path, load, limit):
    (path := tmp_path / "results.json").touch()
    os.truncate(path, 3 * 1024**3)  # it takes no room

    with pytest.raises(BadInput, match=f"larger than the limit of {limit}"):
        load(path)


def test_a_history_whose_line_never_ends_is_refused():
    with pytest.raises(BadInput, match="a line is longer than the limit of 64 MiB"):
        History.load(Path("/dev/zero"))


def test_a_history_may_be_as_large_as_the_limit(monkeypatch):
    path = Path(__file__).parent / "histories/paced.jsonl"
    monkeypatch.setattr(file, "MAX_BYTES", path.stat().st_size)

    assert History.load(path).records
