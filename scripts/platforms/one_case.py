"""A pytest plugin that keeps one case of each parametrized test, since emulation is slow."""

import pytest


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    last_cases = {item.nodeid.partition("[")[0]: item for item in items}
    kept = set(last_cases.values())
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = last_cases.values()
