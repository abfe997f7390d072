"""What `--nomad` takes, and the cache. Both download sources are a server of the test's own."""

import hashlib
import io
import json
import platform
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import rattler

from drainproof.errors import BadInput
from drainproof.nomad import build

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
SUBDIR = str(rattler.Subdir.current())
RESOLVE = "import sys; from drainproof.nomad import build; print(build.resolve(sys.argv[1]).sha256)"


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
        self.files, self.sent = {}, []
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


def fetcher(spec):
    return subprocess.Popen([sys.executable, "-c", RESOLVE, spec], stdout=subprocess.PIPE, text=True)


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
