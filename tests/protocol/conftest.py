import pytest


@pytest.fixture
def say(capsys):
    """Prints a test's counts, also when it passes."""

    def say(line):
        with capsys.disabled():
            print(f"\n{line}")

    return say
