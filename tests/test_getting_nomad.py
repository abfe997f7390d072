"""What `--nomad` takes, and the cache. Both download sources are a server of the test's own."""

import base64
import codecs
import hashlib
import io
import json
import platform
import random
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import rattler
from openpgp import composed

from drainproof.errors import BadInput
from drainproof.nomad.builds import build, downloads, signatures
from drainproof.support import places

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
SUBDIR = str(rattler.Subdir.current())
RESOLVE = """
import sys
from drainproof.nomad.builds import build
from drainproof.nomad.builds import downloads
from drainproof.nomad.builds import signatures
signatures.FINGERPRINT, downloads.HASHICORP_KEY = sys.argv[2:]
print(build.resolve(sys.argv[1]).sha256)
"""
SUMS, KEY = "/official/1.9.7/nomad_1.9.7_SHA256SUMS", "/official/pgp-key.txt"


class Signer:
    """Like HashiCorp, it signs with a subkey."""

    def __init__(self):
        kind = composed.KeyType.ed25519_legacy()
        subkey = composed.SubkeyParamsBuilder().key_type(kind).can_sign(True).build()
        primary = composed.SecretKeyParamsBuilder().key_type(kind).can_certify(True).primary_user_id("Maker")
        self._secret = primary.subkey(subkey).generate()
        self.key = self._secret.to_public_key()
        self.published = self.key.to_armored().encode()

    def sign(self, data):
        sign = composed.DetachedSignature.sign_binary_data
        return sign(random.SystemRandom(), self._secret.secret_subkeys[0], None, "sha256", data).to_bytes()


MAKER, FORGER = Signer(), Signer()


def script(version):
    return f"#!/bin/sh\necho 'Nomad v{version}'\n".encode()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def program(folder, body):
    path = folder / "nomad"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.files.get(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        if body and self.command == "GET":
            self.server.sent.append(self.path)
            self.wfile.write(body[:10])
            if self.path.endswith(".zip"):
                self.server.midway.set()
                self.server.go_on.wait()
            self.wfile.write(body[10:])

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Files)
        self.files, self.sent = {KEY: MAKER.published}, []
        self.midway, self.go_on = threading.Event(), threading.Event()
        self.go_on.set()

    def handle_error(self, *_):
        """A client that was killed is no error here."""

    def publish_official(self, version, *, member="nomad", checksum=None):
        archive, name = io.BytesIO(), f"nomad_{version}_{platform.system().lower()}_{ARCH}.zip"
        with zipfile.ZipFile(archive, "w") as file:
            file.writestr(member, script(version))
        sums = (
            f"{'1' * 64}  nomad_{version}_plan9_mips.zip\n{checksum or sha256(archive.getvalue())}  {name}\n"
        )
        self.files[f"/official/{version}/{name}"] = archive.getvalue()
        self.files[f"/official/{version}/nomad_{version}_SHA256SUMS"] = sums.encode()
        self.files[f"/official/{version}/nomad_{version}_SHA256SUMS.sig"] = MAKER.sign(sums.encode())

    def publish_conda(self, *versions):
        packages = {}
        for version in versions:
            archive, name = io.BytesIO(), f"nomad-{version}-0.tar.bz2"
            with tarfile.open(fileobj=archive, mode="w:bz2") as file:
                member = tarfile.TarInfo("bin/nomad")
                member.size = len(script(version))
                file.addfile(member, io.BytesIO(script(version)))
            self.files[f"/conda/{SUBDIR}/{name}"] = archive.getvalue()
            packages[name] = {"name": "nomad", "version": version, "build": "0", "build_number": 0}
            packages[name] |= {"depends": [], "subdir": SUBDIR, "sha256": sha256(archive.getvalue())}
        index = {"info": {"subdir": SUBDIR}, "packages": packages}
        self.files[f"/conda/{SUBDIR}/repodata.json"] = json.dumps(index).encode()


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    with Mirror() as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("DRAINPROOF_HASHICORP_MIRROR", f"{address}/official/")
        monkeypatch.setenv("DRAINPROOF_CONDA_CHANNEL", f"{address}/conda")
        monkeypatch.setenv("DRAINPROOF_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(signatures, "FINGERPRINT", MAKER.key.fingerprint.upper())
        monkeypatch.setattr(downloads, "HASHICORP_KEY", f"{address}/maker/pgp-key.txt")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.go_on.set()
        server.shutdown()


@pytest.mark.parametrize("spec", ["1.9.7", "v1.9.7", "V1.9.7", " 1.9.7 "])
def test_a_version_comes_from_conda_with_progress(mirror, spec, capsys):
    mirror.publish_conda("1.9.7", "1.11.3")

    found = build.resolve(spec)

    assert (found.version, found.sha256) == ("1.9.7", sha256(script("1.9.7")))
    assert "Downloading nomad-1.9.7-0.tar.bz2: 100%" in capsys.readouterr().err
    assert build.cached_releases() == ["conda-forge-1.9.7"]


@pytest.mark.parametrize("spec", ["9.9.9", "1.11"])
def test_an_unknown_version_lists_those_that_exist_in_order(mirror, spec):
    mirror.publish_conda("1.11.3", "0.12", "1.9.7")

    with pytest.raises(BadInput, match=rf"no Nomad {spec}\. It has: 0\.12, 1\.9\.7, 1\.11\.3\."):
        build.resolve(spec)
    assert build.cached_releases() == []


def test_a_conda_package_that_was_tampered_with_is_refused(mirror):
    mirror.publish_conda("1.9.7")
    mirror.files[f"/conda/{SUBDIR}/nomad-1.9.7-0.tar.bz2"] += b"!"

    with pytest.raises(BadInput, match="does not match the known hash"):
        build.resolve("1.9.7")


def test_what_is_cached_needs_no_server(mirror):
    mirror.publish_conda("1.9.7")
    mirror.publish_official("1.9.7")
    first = [build.resolve("1.9.7"), build.resolve("hashicorp:1.9.7")]
    mirror.files.clear()

    assert [build.resolve("1.9.7"), build.resolve("hashicorp:1.9.7")] == first
    with pytest.raises(BadInput, match=r"1\.5\.0|not in the cache"):
        build.resolve("1.5.0")


@pytest.mark.parametrize(
    ("spec", "version"), [("HashiCorp:v1.9.7", "1.9.7"), ("hashicorp:1.9.7+ent", "1.9.7+ent")]
)
def test_an_official_release(mirror, spec, version):
    mirror.publish_official(version)

    assert build.resolve(spec).version == version


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ({"checksum": "0" * 64}, "known hash: expected 0000"),
        ({"member": "README"}, "with a nomad binary in it"),
    ],
)
def test_a_flawed_official_release_is_refused_and_not_cached(mirror, flaw, message):
    mirror.publish_official("1.9.7", **flaw)

    with pytest.raises(BadInput, match=message):
        build.resolve("hashicorp:1.9.7")
    assert build.cached_releases() == []


@pytest.mark.parametrize(
    ("spec", "message"),
    [("hashicorp:9.9.9", "is there such a release"), ("hashicorp:../x", "is not a Nomad version")],
)
def test_an_official_release_that_does_not_exist(spec, message):
    with pytest.raises(BadInput, match=message):
        build.resolve(spec)


def armoured(packets):
    fence = b"-----%s PGP PUBLIC KEY BLOCK-----\n"
    return fence % b"BEGIN" + b"\n" + base64.encodebytes(packets) + fence % b"END"


def with_the_forgers_subkey(*, bound):
    whole, subkey = FORGER.key.to_bytes(), FORGER.key.public_subkeys[0].key.to_bytes()
    return armoured(MAKER.key.to_bytes() + (whole[whole.index(subkey) :] if bound else subkey))


NOT_THEIRS = "SHA256SUMS.sig is not HashiCorp's signature of nomad_1.9.7_SHA256SUMS"
FORGED = {f"{SUMS}.sig": lambda files: FORGER.sign(files[SUMS])}
FORGERIES = {
    "no signature": ({f"{SUMS}.sig": lambda _: None}, "nothing is run without HashiCorp's signature"),
    "an empty signature": ({f"{SUMS}.sig": lambda _: b""}, NOT_THEIRS),
    "a page for a signature": ({f"{SUMS}.sig": lambda _: b"<html>Sign in</html>"}, NOT_THEIRS),
    "altered checksums": ({SUMS: lambda files: files[SUMS].replace(b"1111", b"2222")}, NOT_THEIRS),
    "another signer": (FORGED, NOT_THEIRS),
    "another key": (
        FORGED | {KEY: lambda _: FORGER.published},
        f"holds the key {FORGER.key.fingerprint.upper()}",
    ),
    "a second key": (
        FORGED | {KEY: lambda _: armoured(MAKER.key.to_bytes() + FORGER.key.to_bytes())},
        NOT_THEIRS,
    ),
    "a grafted subkey": (FORGED | {KEY: lambda _: with_the_forgers_subkey(bound=True)}, "not a sound"),
    "a loose subkey": (FORGED | {KEY: lambda _: with_the_forgers_subkey(bound=False)}, NOT_THEIRS),
    "a page for a key": (
        {KEY: lambda _: b"<html>\xff</html>"},
        "pgp-key.txt is not a sound OpenPGP public key",
    ),
    "no key": ({KEY: lambda _: None}, "cannot be checked without HashiCorp's key"),
}


@pytest.mark.parametrize(("changes", "message"), FORGERIES.values(), ids=FORGERIES)
def test_a_release_that_the_maker_did_not_sign_is_not_even_downloaded(mirror, changes, message):
    mirror.publish_official("1.9.7")
    mirror.files |= {path: change(mirror.files) for path, change in changes.items()}

    with pytest.raises(BadInput, match=message):
        build.resolve("hashicorp:1.9.7")
    assert (build.cached_releases(), [path for path in mirror.sent if path.endswith(".zip")]) == ([], [])


def test_the_key_comes_from_its_maker_if_the_mirror_lacks_it_and_may_be_saved_on_windows(mirror):
    mirror.publish_official("1.9.7")
    mirror.files["/maker/pgp-key.txt"] = codecs.BOM_UTF8 + mirror.files.pop(KEY).replace(b"\n", b"\r\n")

    assert build.resolve("hashicorp:1.9.7").version == "1.9.7"


@pytest.fixture
def gpg():
    """GnuPG, in a home of its own. It can extend and revoke a key."""
    if not shutil.which("gpg"):
        pytest.skip("needs gpg")
    with tempfile.TemporaryDirectory() as home:  # a short path, for its agent's socket

        def run(*arguments, year=2021, typed=b""):
            fixed = ["--homedir", home, "--batch", "--passphrase=", f"--faked-system-time={year}0101T000000!"]
            return subprocess.check_output(["gpg", *fixed, *arguments], input=typed)

        run.home = Path(home)
        yield run
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


def test_an_old_release_outlives_an_extension_of_the_key_but_not_its_revocation(mirror, gpg, monkeypatch):
    gpg("--quick-generate-key", "Maker", "ed25519", "cert", "2y")
    fingerprint = re.findall(r"fpr:+(\w+)", gpg("--list-keys", "--with-colons").decode())[0]
    gpg("--quick-add-key", fingerprint, "rsa2048", "sign", "2y")
    monkeypatch.setattr(signatures, "FINGERPRINT", fingerprint)
    mirror.publish_official("1.9.7")
    mirror.files[f"{SUMS}.sig"] = gpg("--detach-sign", typed=mirror.files[SUMS])

    def fetch():
        shutil.rmtree(places.cache_dir(), ignore_errors=True)
        mirror.files[KEY] = gpg("--export", "--armor", "--export-options=export-minimal", year=2022)
        return build.resolve("hashicorp:1.9.7").version

    for subkeys in [], ["*"]:
        gpg("--quick-set-expire", fingerprint, "50y", *subkeys, year=2022)
    assert fetch() == "1.9.7"

    gpg("--command-fd=0", "--edit-key", fingerprint, year=2022, typed=b"key 1\nrevkey\ny\n1\n\ny\nsave\n")
    with pytest.raises(BadInput, match="revoked the key that signed"):
        fetch()

    revocation = (gpg.home / "openpgp-revocs.d" / f"{fingerprint}.rev").read_bytes()
    gpg("--import", year=2022, typed=revocation.replace(b":-----", b"-----"))
    with pytest.raises(BadInput, match="revoked its key"):
        fetch()


def test_consul_needs_a_signature_too(mirror):
    mirror.files["/official/consul/1.7.3/consul_1.7.3_SHA256SUMS"] = b"sums"
    mirror.files["/official/consul/1.7.3/consul_1.7.3_SHA256SUMS.sig"] = FORGER.sign(b"sums")

    with pytest.raises(BadInput, match="not HashiCorp's signature of consul_"):
        build.resolve("hashicorp:1.7.3", "Consul")


def test_a_binary_that_was_cached_on_a_checksum_alone_is_never_run(mirror, tmp_path, capsys):
    (old := tmp_path / "cache/nomad/hashicorp-1.9.7").mkdir(parents=True)
    program(old, f"touch {tmp_path}/ran; echo 'Nomad v1.9.7'")

    with pytest.raises(BadInput, match="cannot download"):
        build.resolve("hashicorp:1.9.7")
    assert f"no signature was checked for the one in {old}" in capsys.readouterr().err

    mirror.publish_official("1.9.7")
    assert build.resolve("hashicorp:1.9.7").sha256 == sha256(script("1.9.7"))
    assert not (tmp_path / "ran").exists()


def fetcher(spec):
    command = [sys.executable, "-c", RESOLVE, spec, signatures.FINGERPRINT, downloads.HASHICORP_KEY]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_parallel_fetches_survive_the_death_of_the_first_and_download_once_more(mirror):
    mirror.publish_official("1.9.7")
    mirror.go_on.clear()
    with fetcher("hashicorp:1.9.7") as first:
        assert mirror.midway.wait(60)
        others = [fetcher("hashicorp:1.9.7") for _ in range(3)]
        first.kill()
    assert build.cached_releases() == []

    mirror.go_on.set()

    assert {other.communicate()[0].strip() for other in others} == {sha256(script("1.9.7"))}
    assert sum(path.endswith(".zip") for path in mirror.sent) == 2


def test_a_path_and_the_default(tmp_path, monkeypatch):
    path = program(tmp_path, "echo 'Nomad v1.12.0-dev (abc+CHANGES)'")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert build.resolve(build.default_spec()).version == "1.12.0-dev"
    assert build.resolve("nomad").path == path

    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    assert build.default_spec() == build.PINNED


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("echo 'Terraform v1.9.7'", "printed 'Terraform v1.9.7'"),
        ("echo 'Nomad Pack v0.1.0'", "printed 'Nomad Pack"),
        ("yes", "printed 'y'"),
        ("sleep 600 & wait", "printed nothing within"),
    ],
)
def test_a_program_that_is_not_nomad(tmp_path, monkeypatch, body, message):
    if "sleep" in body:
        monkeypatch.setattr(build, "_PATIENCE", 0.2)
    with pytest.raises(BadInput, match=f"is not Nomad: `version` {message}"):
        build.resolve(program(tmp_path, body))


def test_a_path_that_is_no_program(tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    with pytest.raises(BadInput, match="cannot be run"):
        build.resolve(str(tmp_path / "notes.txt"))
    for spec in tmp_path, tmp_path / "missing", "~nobody-has-this-name/nomad", "":
        with pytest.raises(BadInput, match="there is no file at"):
            build.resolve(str(spec))


def test_the_header_names_the_build(drainproof, tmp_path):
    path = program(tmp_path, "echo 'Nomad v1.9.7'")

    done = drainproof("run", "--nomad", path, "e2e/test_force.py", "-k", "no_such_scenario")

    assert f"Nomad 1.9.7 at {path} (SHA-256 {sha256((tmp_path / 'nomad').read_bytes())})" in done.stdout
    assert done.returncode == pytest.ExitCode.NO_TESTS_COLLECTED
