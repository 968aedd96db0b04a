"""A C extension and Python in one process."""

import ctypes
import queue
import threading

import pytest

import tfenv
from tfenv import eager, monitoring

Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@pytest.fixture(scope="session")
def extension(built):
    return ctypes.CDLL(str(built.library("extension")))


@pytest.mark.parametrize("num_bare", [0, 10, 20])
def test_20_c_threads_call_one_python_function_at_once(extension, num_bare):
    everyone, lock = threading.Barrier(20, timeout=120), threading.Lock()
    total, names = 0, []

    def add(number):
        nonlocal total
        everyone.wait()
        names.append(tfenv.current_thread_info().os_name)
        for _ in range(200):
            value = int(eager.asarray(number) + 1)
            with lock:
                total += value

    assert extension.call_from_20_threads(Callback(add), num_bare) == 20
    assert total == 200 * sum(range(2, 22))
    assert names.count("from-c") == 20 - num_bare


def test_both_see_the_same_ram_files(extension):
    tfenv.write_file("ram://c_api/from_python", b"stressed")
    assert extension.reverse_file(b"ram://c_api/from_python", b"ram://c_api/from_c") == 0
    assert tfenv.read_file("ram://c_api/from_c") == b"desserts"
    tfenv.delete_recursively("ram://c_api")


def test_c_schedules_on_the_pool_of_pythons_ops(extension):
    def workers():
        return {
            t.native_id for t in tfenv.list_threads() if t.name.removeprefix("eager-").isdigit()
        }

    ran_on = queue.SimpleQueue()
    callback = Callback(lambda _: ran_on.put(threading.get_native_id()))
    assert extension.schedule_on_default_pool(callback) == 0
    assert ran_on.get(timeout=120) in workers()
    before = workers()
    assert float(eager.sum(eager.ones(1 << 21))) == 1 << 21
    assert workers() <= before


def test_c_runs_an_op_that_python_registered(extension):
    eager.register_op("c_api_triple", lambda x: x * 3)
    eager.register_op("c_api_refuse", lambda x: tfenv.read_file("ram://c_api_missing"))
    number = ctypes.c_double(1.5)
    assert extension.run_op(b"c_api_triple", ctypes.byref(number)) == 0
    assert extension.run_op(b"c_api_refuse", ctypes.byref(number)) != 0
    assert number.value == 4.5


def test_python_reads_a_counter_that_c_made(extension):
    seen = []
    callback = Callback(lambda _: seen.append(monitoring.snapshot()["/c_api/colours"]))
    assert extension.count_seven(b"/c_api/colours", callback) == 0
    assert seen == [{("red",): 7}]
    assert "/c_api/colours" not in monitoring.snapshot()
