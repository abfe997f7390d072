"""Profiles as people write them, rightly and wrongly. Nothing here starts an agent."""

import pytest

from drainproof import BadInput
from drainproof.backends.profile import Profile
from drainproof.support import userfiles


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "profile.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Profile.load(str(path))

    return load


def test_the_bundled_profiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "default").write_text("clients: 9")

    assert Profile.load("default") == Profile()
    assert Profile.load("DEV").dev
    assert Profile.load("ha").servers == 3
    with pytest.raises(BadInput, match="unknown profile 'secrue': did you mean 'secure'"):
        Profile.load("secrue")
    with pytest.raises(BadInput, match=r"there is no profile file at mine\.yaml"):
        Profile.load("mine.yaml")


@pytest.mark.parametrize(
    "content",
    [
        b"clients: 3\r\nacl: true\r\n",
        b"clients: 3\racl: true\r",
        "clients: 3\nacl: true".encode("utf-8-sig"),
        "clients: 3\r\nacl: true".encode("utf-16"),
        "---\nClients: '3'\nACL: Yes\nserver-config:\ndrivers: raw_exec\n",
        "\ufeffclients: 3\nacl: true".encode("utf-16-be"),
        '{"version": 1, "clients": 3, "acl": true}',
    ],
)
def test_the_same_profile_however_it_is_saved(load, content):
    assert load(content) == Profile(clients=3, acl=True)


def test_numbers_in_agent_settings_keep_their_meaning(load):
    profile = load("client_config: {client: {reserved: {a: 99.5, b: 1.10, c: 0123, d: 2024-01-02, e: 7}}}")

    expected = {"a": 99.5, "b": "1.10", "c": "0123", "d": "2024-01-02", "e": 7}
    assert profile.client_config["client"]["reserved"] == expected


def aliases(first, each, levels):
    lines = [f"  a0: &a0 {first}"]
    lines += [f"  a{n + 1}: &a{n + 1} {each.replace('*', f'*a{n}')}" for n in range(levels)]
    return "\n".join(["server_config:", *lines])


WRONG = {
    "unknown key 'cleints': did you mean 'clients'": "cleints: 3",
    "unknown key 'zzz': choose from version, servers": "zzz: 3",
    "line 2: the key 'clients' is given twice": "clients: 1\nclients: 2",
    "the key 'servers' is given twice": "servers: 1\nServers: 3",
    "`clients` must be between 1 and 32, not 33": "clients: 33",
    "`servers` must be between 1 and 7, not 0": "servers: 0",
    "exactly one server": "dev: true\nservers: 3",
    "Expected `int`.*`clients`": "clients: many",
    "Expected `int`, got `float`": "clients: 2.5",
    "format version is 2": "version: 2\nwhat_is_new: 1",
    "it is empty": "# nothing\n",
    "expected `key: value` lines": "- clients",
    r"line 2: not valid YAML: found character '\\t'": "clients: 1\n\tservers: 1",
    "line 2: not valid YAML": "clients:\xa01\nservers: 1",
    "line 2: 'maybe' is not true or false": "clients: 1\nacl: !!bool maybe",
    "expected a scalar node": "clients: !!int [1]",
    "expected a mapping node, but found sequence": "client_config: !!map [1]",
    "expected a mapping node, but found scalar": "drivers: !!set raw_exec",
    "unhashable key": "client_config: {[a]: 1}",
    "not valid YAML": 'drivers: "\\UFFFFFFFF"',
    "special characters are not allowed": "clients: 1\x00",
    "not valid YAML: could not determine a constructor": "clients: !!python/name:os.getcwd ''",
    "line 2: this is not UTF-8": b"clients: 1\n# caf\xe9",
    "larger than the limit of 256 KiB": "#" * (userfiles.MAX_BYTES + 1),
    "deeper than the limit of 12": "server_config: " + "[" * 5000,
    "deeper than the limit of 12 levels": aliases("1", "[[[*]]]", 10),
    "more than the limit of 20000 values": aliases("[]", "[*, *, *, *, *, *, *, *, *]", 8),
    "aliases make it larger than": aliases("x" * 100_000, "[*, *]", 3),
    "contains itself": "server_config: &a {b: *a}",
    "`bind_addr` is drainproof's to set": "server_config: {bind_addr: 127.0.0.2}",
    "`client.servers` is drainproof's to set": "client_config: {client: {Servers: []}}",
    "fingerprint.denylist` is": "client_config: {client: {options: {fingerprint.denylist: ''}}}",
    "`client.options` must be a block": "client_config: {client: {options: null}}",
    "`client` must be a block": "client_config: {client: [{node_class: a}]}",
    "`plugin.raw_exec` must be a block": "client_config: {plugin: {raw_exec: true}}",
    "`client.max_kill_timeout` must be a duration": "client_config: {client: {max_kill_timeout: long}}",
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_profile_is_named_with_its_flaw(load, message):
    with pytest.raises(BadInput, match=rf"profile\.yaml.*{message}"):
        load(WRONG[message])


def test_the_deepest_profile_that_is_allowed(load):
    def nested(levels):
        return "client_config: " + "{a: " * (levels - 1) + "1" + "}" * (levels - 1)

    assert load(nested(userfiles.MAX_DEPTH)).client_config
    with pytest.raises(BadInput, match="deeper than the limit"):
        load(nested(userfiles.MAX_DEPTH + 1))
