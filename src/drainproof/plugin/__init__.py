"""The pytest plugin. It does nothing, and imports next to nothing, until a test asks for `cluster`.

PYTEST_DONT_REWRITE: the `drainproof` command imports it before pytest starts.
"""

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from drainproof.plugin import options
from drainproof.plugin.option_clashes import pytest_load_initial_conftests  # noqa: F401 (a hook)

if TYPE_CHECKING:
    from drainproof.plugin.harness import Harness
    from drainproof.scenario.cluster import Cluster

_COLLECTOR = "drainproof-collector"


def _harness(config: pytest.Config) -> "Harness":
    from drainproof.plugin.harness import Harness

    return Harness.of(config)


def _is_scenario(item: object) -> bool:
    return "_drainproof_variant" in getattr(item, "fixturenames", ())


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add(parser.getgroup("drainproof", "Nomad drain scenarios").addoption)


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "nomad(clients=2, ...): what a drainproof scenario needs of its cluster"
    )
    config.addinivalue_line("markers", "core: the headline case of one of drainproof's six core suites")
    config.addinivalue_line("markers", "quick: one of the bundled scenarios that catch most for their time")
    config.addinivalue_line(
        "markers", "opt_in: a drainproof scenario that runs only when -m or its path names it"
    )
    if not options.is_worker(config):
        from drainproof.plugin.collector import Collector

        config.pluginmanager.register(Collector(config), _COLLECTOR)
        if options.any_given(config) and not config.option.help:
            _harness(config).prepare()
    if options.get(config, "changed") is not None:
        from drainproof.plugin.changed import Changed

        config.pluginmanager.register(Changed(config), options.CHANGED)
    elif options.get(config, "budget") or options.get(config, "changed_base"):
        raise pytest.UsageError("--budget and --changed-base go with --changed")


def pytest_report_header(config: pytest.Config) -> list[str]:
    return _harness(config).header() if options.any_given(config) else []


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput[options.ARTIFACTS] = str(options.artifacts(node.config))
    if options.any_given(node.config):
        node.workerinput[options.BUILDS] = _harness(node.config).share_builds()


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _is_scenario(metafunc):
        from drainproof.plugin import selection

        changed = metafunc.config.pluginmanager.get_plugin(options.CHANGED)
        selection.multiply(metafunc, changed.twists_for(metafunc) if changed else [])


def pytest_itemcollected(item: pytest.Item) -> None:
    if _is_scenario(item):
        from drainproof.plugin import selection

        selection.mark_if_quick(item)
        if item.config.option.keyword:
            from drainproof.plugin import keywords

            keywords.add(item)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    scenarios = [item for item in items if _is_scenario(item)]
    changed = config.pluginmanager.get_plugin(options.CHANGED)
    if scenarios or changed or options.get(config, "scenario"):
        from drainproof.plugin import selection

        selection.arrange(config, items, scenarios, changed.choose if changed else None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    config, scenarios = session.config, [item for item in session.items if _is_scenario(item)]
    # pytest calls this even while an error in the selection is on its way out.
    if scenarios and not config.option.collectonly and not isinstance(sys.exception(), pytest.UsageError):
        from drainproof.plugin import plan
        from drainproof.plugin.collector import plan_file

        if collector := config.pluginmanager.get_plugin(_COLLECTOR):
            collector.expect(plan.make(config, scenarios))
        else:
            plan.send(plan_file(config, config.workerinput), plan.make(config, scenarios))  # type: ignore[attr-defined]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if not _is_scenario(item):
        return (yield)
    from drainproof.plugin import debugging, verdict

    with verdict.gathering_subtests(item), debugging.keeping_the_frame(item):
        return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    if not _is_scenario(item):
        return (yield)
    from drainproof.plugin import verdict

    verdict.spare_the_traceback(item)
    report = yield
    verdict.apply(item, call, report)
    return report


@pytest.fixture
def _drainproof_variant() -> None:
    """Parametrized when there are several builds or attempts. It also tells our `cluster` from others."""


@pytest.fixture
def cluster(request: pytest.FixtureRequest, _drainproof_variant: object) -> "Cluster":
    """A Nomad cluster for this test alone. What happens on it is recorded, and judged by every rule."""
    trial = _harness(request.config).trial_for(request.node)
    request.addfinalizer(trial.close)
    return trial.start()
