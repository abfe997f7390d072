"""What one pytest process knows of the run: its settings, builds and judge."""

import hashlib
import inspect
import re
import signal
import threading
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from drainproof.backends.housekeeping import host, keepers
from drainproof.backends.profile import Profile
from drainproof.backends.settings import Settings, default_docker_base
from drainproof.errors import BadInput, DrainproofError, Unsupported, unknown
from drainproof.judging.judge import Judge
from drainproof.nomad.builds import coverage
from drainproof.plugin import attaching, options, selection
from drainproof.running.trial import Trial
from drainproof.support import artifacts, files, places
from drainproof.support.builds import Build

TRIAL = pytest.StashKey[Trial]()
_HARNESS = pytest.StashKey["Harness"]()


class Harness:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        _handle_signals(config)
        config.add_cleanup(keepers.dismiss_idle)  # a forked worker ends without its exit handlers

    @classmethod
    def of(cls, config: pytest.Config) -> "Harness":
        if _HARNESS not in config.stash:
            config.stash[_HARNESS] = cls(config)
        return config.stash[_HARNESS]

    def prepare(self) -> None:
        """Reads everything that the user gave, so that a mistake stops the run before it starts."""
        try:
            if not self._config.option.collectonly:
                self._clear_artifacts()
            _ = self.settings, self.judge, selection.twists_of(self._config), selection.variants(self._config)
            if self.settings.csi_plugin:
                from drainproof.csi import third_party

                third_party.load(self.settings.csi_plugin)
            if not self._config.option.collectonly:
                _ = self.builds
                _check_writable(options.artifacts(self._config))
                if not options.is_worker(self._config):
                    self.settings.check(list(self.builds.values()))
                    for build in self.builds.values():
                        coverage.clear(coverage.folder_for(build, options.artifacts(self._config)))
        except DrainproofError as error:
            raise pytest.UsageError(str(error)) from None

    def _clear_artifacts(self) -> None:
        if options.get(self._config, "artifacts") and not options.is_worker(self._config):
            junit = places.expand(self._config.getoption("xmlpath", None) or "")
            artifacts.clear(artifacts.files_in(options.artifacts(self._config)) | artifacts.junit_at(junit))

    @cached_property
    def settings(self) -> Settings:
        config = self._config
        plugin = options.get(config, "csi_plugin")
        return Settings(
            backend=options.get(config, "backend") or "local",
            profile=Profile.load(options.get(config, "cluster") or "default"),
            time_scale=options.get(config, "time_scale") or 1.0,
            keep=options.keep(config),
            docker_base=options.get(config, "docker_base") or default_docker_base(),
            attachment=attaching.attachment(config),
            consul=options.get(config, "consul"),
            csi_plugin=places.expand(plugin).absolute() if plugin else None,
            driver=options.get(config, "driver"),
        )

    @cached_property
    def judge(self) -> Judge:
        return Judge.load(
            map(Path, options.get(self._config, "rules") or ()),
            map(Path, options.get(self._config, "known_issues_file") or ()),
            options.get(self._config, "known_issues") or "xfail",
            options.get(self._config, "bad_issue") or (),
        )

    @cached_property
    def builds(self) -> dict[str, Build]:
        """By the text that was given to `--nomad` or `--upgrade-from`."""
        if shared := getattr(self._config, "workerinput", {}).get(options.BUILDS):
            return msgspec.json.decode(shared, type=dict[str, Build])
        specs = [*options.specs(self._config), options.get(self._config, "upgrade_from")]
        builds = {spec: self.settings.resolve(spec) for spec in specs if spec}
        if attachment := self.settings.attachment:
            # The binary is only our command line. What is under test is the cluster.
            version = attachment.check()
            return {spec: replace(cli, version=version, sha256="") for spec, cli in builds.items()}
        return builds

    def share_builds(self) -> bytes:
        return msgspec.json.encode(self.builds)

    def header(self) -> list[str]:
        builds = [] if self._config.option.collectonly else self.builds.values()
        if attached := self.settings.attachment:
            return [f"Nomad {b.version} at {attached.endpoint.address}, on {attached.nodes}" for b in builds]
        return [str(build) for build in builds]

    def build_of(self, item: pytest.Item) -> Build:
        try:
            return self.builds[selection.variant_of(item).spec]
        except BadInput as error:
            pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)

    def trial_for(self, item: pytest.Item) -> Trial:
        needs, old = selection.needs_of(item), options.get(self._config, "upgrade_from")
        if inspect.iscoroutinefunction(getattr(item, "function", None)):
            raise BadInput("a scenario is a plain function: write `def`, not `async def`")
        rules = [rule.name.lower() for rule in self.judge.rules]
        for name in needs.exercises:
            if name.lower() not in rules:
                raise BadInput(f"@pytest.mark.nomad: `exercises` has an {unknown('rule', name, rules)}")
        twist = selection.twist_of(item)
        upgrades = needs.upgrade or bool(twist and twist.twist.needs.upgrade)
        try:
            if twist and needs.upgrade and twist.twist.needs.upgrade:
                raise Unsupported("the scenario upgrades its agents by itself")
            if upgrades and not old:
                raise Unsupported("needs an older build to start on: give --upgrade-from")
            trial = Trial(
                selection.scenario_id(item),
                self.settings,
                self.build_of(item),
                needs,
                options.artifacts(self._config)
                / _folder_name(selection.scenario_id(item) + selection.variant_of(item).tag),
                first_build=self.builds[old] if upgrades else None,
                twist=twist,
                home=item.path.parent,
            )
        except Unsupported as reason:
            pytest.skip(str(reason))
        if (nomad := self.build_of(item)).covered and self.settings.backend == "local":
            own, whole = (
                trial.folder / coverage.OWN,
                coverage.folder_for(nomad, options.artifacts(self._config)),
            )
            coverage.clear(own)
            with suppress(OSError):  # on a full disk, the scenario will say so
                own.mkdir(parents=True, exist_ok=True)
            environment = pytest.MonkeyPatch()
            environment.setenv("GOCOVERDIR", str(own))
            item.addfinalizer(partial(coverage.gather, own, whole))
            item.addfinalizer(environment.undo)
        item.stash[TRIAL] = trial
        return trial


def _folder_name(test: str) -> str:
    readable = re.sub(r"[^\w.@-]+", "-", test.rpartition(".py::")[2], flags=re.ASCII).strip("-.")
    return f"{readable[:120]}-{hashlib.sha256(test.encode()).hexdigest()[:6]}"


def _check_writable(folder: Path) -> None:
    if not files.can_write_in(folder):
        raise BadInput(f"cannot write artifacts to {folder}: choose another folder with --artifacts")


def _handle_signals(config: pytest.Config) -> None:
    """So that a cancelled CI job saves what it has and tears down, as Ctrl-C does."""
    if threading.current_thread() is threading.main_thread():
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        config.add_cleanup(partial(signal.signal, signal.SIGTERM, before))  # type: ignore[arg-type]
        if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            # As in a script's background job. `nomad` would inherit that, and seem deaf to Ctrl-C.
            signal.signal(signal.SIGINT, lambda *_: None)
        if options.is_worker(config):
            host.end_with_parent()
