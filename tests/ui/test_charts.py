from datetime import timedelta
from types import SimpleNamespace

from hypothesis import example, given
from hypothesis import strategies as st

from airflow_dq._ui import charts
from tests.history.test_store import START


def draw(points, **options):
    readings = [charts.Reading(SimpleNamespace(at=START + timedelta(day)), value) for day, value in points]
    return charts.draw("", readings, str, **options)


def test_a_check_dated_years_later_does_not_squeeze_the_others():
    chart = draw([*((day, 1) for day in range(59)), (5000, 1)])
    assert chart.dots[-2].x > 90
    assert chart.dots[-2].x < chart.cuts[0] < chart.dots[-1].x


def test_a_far_limit_is_named_and_does_not_flatten_the_line():
    near, far = (draw([(0, 0.01), (1, 0.02)], limits={"halt": ("halt_above", [limit] * 2)}) for limit in (0.1, 0.9))
    assert (near.levels[-1][1], bool(near.limits["halt"].path)) == ("0.1", True)
    assert (far.levels[-1][1], far.limits["halt"]) == ("0.02", ("halt_above", 0.9, ""))


@given(
    st.lists(st.tuples(st.integers(0, 9000), st.none() | st.floats(allow_nan=False, allow_infinity=False)), max_size=9),
    st.booleans(),
)
@example([(0, 1.7e308), (1, -1.7e308)], False)
@example([(0, 5e-324)], True)
def test_any_series_stays_in_the_box_with_a_few_levels(points, from_zero):
    chart = draw(sorted(points, key=lambda point: point[0]), from_zero=from_zero)
    assert 2 <= len(chart.levels) <= 7
    assert all(0 <= dot.x <= 100 and 0 <= dot.y <= 100 for dot in chart.dots)
