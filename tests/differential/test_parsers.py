import pytest

from .garbling import READERS, TEXTS_OF_A_KERNEL, attempt, outcome_of


@pytest.mark.parametrize("name", READERS)
def test_garbled_text_gives_a_module_or_a_located_error(name):
    seeds = range(2 * TEXTS_OF_A_KERNEL, 4 * TEXTS_OF_A_KERNEL)
    assert {attempt(READERS[name], seed) for seed in seeds} == {"accepted", "refused"}


def test_an_error_without_a_place_is_a_failure():
    assert outcome_of(int, "x").kind.startswith("ValueError")
