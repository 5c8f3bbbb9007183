from tests.ui.site import site  # noqa: F401  (a fixture)
