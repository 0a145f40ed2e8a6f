import llvmlite.binding as llvm
import numpy as np
import pytest

from qqw_bayes.engines import embedded, kernel

OTHERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("haswell", "x86-64")]


@pytest.fixture(scope="module", params=["host", *OTHERS])
def processor(request):
    """Compile for this processor, for AVX2 and for plain x86-64, as far as they can run here."""
    if request.param != "host" and not llvm.get_host_cpu_features().get("avx2"):
        pytest.skip("this processor cannot run AVX2")
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "host":
            patch.setenv("QQW_CPU", request.param)
        kernel._compiled.cache_clear()
        yield request.param
    kernel._compiled.cache_clear()


@pytest.fixture
def one_subject():
    """A kernel for a program that stanc accepts."""

    def bind(code, data=None, **options):
        embedded.check(code)
        return kernel.Kernel(
            code, data or {}, np.array([(data or {}).get("n_trials", 1)]), **options
        )

    return bind
