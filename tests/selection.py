"""Which tests `--quick` and `--without-long` run, and in which order the workers get the files."""

import inspect
from types import ModuleType

_OWN_TARGET = ("stack", "lake", "peers", "services")
_ASKED_FOR_LATE = ("apache", "sail", "spark", "postgresql")  # parameters by which a test chooses its fixture
_PROCESSES = {"subprocess", "multiprocessing"}


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="Run only the tests that need no engine, Airflow, server or process, and those marked quick",
    )
    parser.addoption("--without-long", action="store_true", help="Leave out the tests marked long, as CI does")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)
    if config.getoption("--without-long"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    if hasattr(config, "workerinput"):
        # The light files come last, and fill the time in which the other worker ends its last heavy one.
        heavy = {item.path for item in items if not _is_light(item)}
        items.sort(key=lambda item: item.path not in heavy)


def _is_quick(item):
    if any(item.get_closest_marker(name) for name in _OWN_TARGET):
        return False
    if item.get_closest_marker("quick"):
        return _parameters(item).get("spark") != "apache"
    return _is_light(item)


def _is_light(item):
    """Engines, Airflow's database and servers are the fixtures that outlive a test."""
    fixtures = [found[-1] for found in item._fixtureinfo.name2fixturedefs.values()]
    fixtures = [fixture for fixture in fixtures if fixture.func.__module__.startswith("tests.")]
    if any(fixture.scope == "session" or fixture.argname == "cli" for fixture in fixtures):
        return False
    if any(isinstance(value, str) and value in _ASKED_FOR_LATE for value in _parameters(item).values()):
        return False
    seen = set()
    return not any(_starts_a_process(one, seen) for one in (item.function, *(fixture.func for fixture in fixtures)))


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _starts_a_process(function, seen):
    """Whether it, or a function of the tests that it names, names a module for processes."""
    if function in seen or not inspect.isfunction(function) or not function.__module__.startswith("tests."):
        return False
    seen.add(function)
    names = _names_in(function.__code__)
    named = [function.__globals__.get(name) for name in names]
    named += [vars(module).get(name) for module in named if isinstance(module, ModuleType) for name in names]
    return bool(names & _PROCESSES) or any(_starts_a_process(one, seen) for one in named if inspect.isfunction(one))


def _names_in(code):
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if inspect.iscode(inner)))
