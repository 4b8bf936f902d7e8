import ctypes
import math

import numpy as np
import pytest
from llvmlite import ir
from numpy.testing import assert_allclose

from pclang.codegen.llvm import elementary
from pclang.codegen.llvm.function import IRFunction
from pclang.codegen.llvm.target import host
from pclang.codegen.llvm.values import F64, I64, POINTER, vector
from pclang.runtime.jit import link


def natively(emit, numbers):
    module = ir.Module()
    f = IRFunction(module, "apply", ir.VoidType(), [POINTER, I64])
    address, size = f.arguments
    with f.for_(size, 32) as offset:
        address.plus(offset).store(emit(address.plus(offset).load(vector(F64, 4))))
    f.builder.ret_void()
    results = numbers.copy()
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(link(module, "apply", host()))(
        results.ctypes.data, results.nbytes
    )
    return results


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p"])
def test_within_two_ulps_of_numpy(name):
    rng = np.random.default_rng(0)
    edges = [0, 1, np.inf, np.nan, 5e-324, 709.7, 709.8, 745.1, 1.7e308, 2**53]
    magnitudes = [
        10 ** rng.uniform(-320, 308, 5000),
        rng.uniform(0, 2, 5000),
        rng.uniform(0, 750, 5000),
        edges,
    ]
    numbers = np.concatenate([np.concatenate(magnitudes) * sign for sign in (1, -1)])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(numbers)
    assert_allclose(natively(getattr(elementary, name), numbers), expected, rtol=4.5e-16, atol=5e-324)


def test_a_split_exp_reaches_any_logarithm():
    logs = np.append(-(10 ** np.random.default_rng(0).uniform(-3, 307, 998)), [700.5, -np.inf])
    returned = natively(lambda x: elementary.log_of_normal(*elementary.exp_split(x)), logs)
    assert_allclose(returned, logs, rtol=1e-15, atol=1e-15)


def test_the_series_of_exp_is_taylors_without_its_last_chebyshev_terms():
    taylor = np.polynomial.Polynomial([1 / math.factorial(n) for n in range(2, 16)])
    shorter = taylor.convert(domain=[-0.35, 0.35], kind=np.polynomial.Chebyshev).cutdeg(9)
    assert_allclose(elementary.EXP_SERIES, shorter.convert(kind=np.polynomial.Polynomial).coef, rtol=1e-14)
