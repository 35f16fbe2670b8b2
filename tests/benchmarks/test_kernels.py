import pytest
from click.testing import CliRunner

from benchmarks import kernels

PEAKS = {"ymm": 80.0, "zmm": 160.0}


@pytest.mark.parametrize(
    ("has_avx512", "wide_scores", "wide_row", "fails"),
    [
        (True, "same", "| AVX-512 | 160 | 64 | 8 | 40 (25%) | 16 (10%) |", False),
        (True, "other", "| AVX-512 | 160 | 64 | 8 | 40 (25%) | 16 (10%) |", True),
        (False, "other", "| AVX-512 | This processor does not have it. | | | | |", False),
    ],
)
def test_each_width_is_set_against_its_own_peak_and_must_give_the_same_returns(
    monkeypatch, has_avx512, wide_scores, wide_row, fails
):
    def measure(register, rounds):  # The real one compiles every kernel for another processor.
        scores = wide_scores if register == "zmm" else "same"
        return {"peak": PEAKS[register], "cases": [[64, 8, 40.0, 16.0]], "scores": scores}

    features = {"avx2": True, "avx512f": has_avx512}
    monkeypatch.setattr(kernels.binding, "get_host_cpu_features", lambda: features)
    monkeypatch.setattr(kernels, "measure", measure)
    result = CliRunner().invoke(kernels.main)
    narrow_row = "| AVX2 | 80 | 64 | 8 | 40 (50%) | 16 (20%) |"
    assert result.output.splitlines()[2:4] == [narrow_row, wide_row]
    assert (result.exit_code, "different returns" in result.output) == (fails, fails)
