# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A C++ destructor can call the driver while a Python exception is propagating."""


def test_driver_call_preserves_a_propagating_exception(run_python):
    code = """
    import ctypes
    from cuda.bindings import _simulator, driver

    # The capsule's destructor is cuInit, with the capsule's address as invalid flags. Like a C++ destructor, it runs
    # with the exception set.
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
    try:
        [new_capsule(1, None, _simulator.get_entry_point("cuInit", False)), 1 / 0]
    except ZeroDivisionError:
        print("preserved", int(driver.cuInit(0)[0]))
    """
    assert run_python(code, CUDA_PYTHON_SIMULATE="1") == "preserved 0"
