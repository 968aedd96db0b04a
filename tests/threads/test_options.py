import mmap
import os
import pickle
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import IS_WINDOWS, needs_linux, run_python

import tfenv
from tfenv import Priority, ThreadOptions, errors


def needs(option):
    return pytest.mark.skipif(option not in tfenv.capabilities(), reason=f"no {option} here")


def run_with(fn=tfenv.current_thread_info, **options):
    return tfenv.start_thread(fn, name="optioned", options=ThreadOptions(**options)).join()


def test_options_are_frozen_values():
    options = ThreadOptions(stack_size=1, affinity=[1, 0, 1], priority=Priority.LOW)
    assert options.affinity == frozenset({0, 1})
    assert pickle.loads(pickle.dumps(options)) == options != ThreadOptions()
    assert len({options, ThreadOptions(1, 0, None, {0, 1}, Priority.LOW)}) == 1
    with pytest.raises(AttributeError, match="frozen"):
        options.stack_size = 2


@pytest.mark.parametrize(
    ("option", "value", "error"),
    [
        ("stack_size", -1, errors.InvalidArgumentError),
        ("stack_size", 2**64 + 4096, errors.InvalidArgumentError),
        ("stack_size", 1.5, TypeError),
        ("guard_size", -1, errors.InvalidArgumentError),
        ("numa_node", -1, errors.InvalidArgumentError),
        ("affinity", set(), errors.InvalidArgumentError),
        ("affinity", {-1}, errors.InvalidArgumentError),
        ("affinity", {2**40}, errors.InvalidArgumentError),
        ("affinity", 0, TypeError),
        ("affinity", b"\0", TypeError),
        ("priority", 1, TypeError),
    ],
)
def test_a_bad_option_is_named(option, value, error):
    with pytest.raises(error, match=option):
        ThreadOptions(**{option: value})


@given(st.integers(1, 40 << 20))
def test_a_stack_is_never_smaller_than_asked(size):
    assert run_with(stack_size=size).stack_size >= size


def test_a_stack_is_not_much_larger_than_asked():
    # In a new process, because glibc hands out a larger stack that it has kept.
    printed = run_python("""
        import tfenv
        for size in (1, 1234567, 7001 << 10):
            options = tfenv.ThreadOptions(stack_size=size)
            print(tfenv.start_thread(tfenv.current_thread_info, options=options).join().stack_size)
    """).stdout
    least, odd, large = map(int, printed.split())
    assert 512 << 10 <= least <= 1 << 20
    assert 1234567 <= odd <= 2 << 20
    assert 7001 << 10 <= large <= 7 << 20


def test_a_stack_past_32_bits_is_granted_or_refused_but_not_wrapped():
    size = 2**32 + 4096
    try:
        assert run_with(stack_size=size).stack_size >= size
    except (errors.InvalidArgumentError, errors.ResourceExhaustedError) as refusal:
        assert "stack_size" in refusal.message


@pytest.mark.parametrize("size", [1 << 56, sys.maxsize])
def test_an_impossible_stack_is_refused_and_the_function_never_runs(size):
    ran = []
    with pytest.raises(errors.Error, match=r"'optioned'.*stack_size"):
        run_with(lambda: ran.append(1), stack_size=size, best_effort=True)
    assert ran == []


@needs("guard_size")
def test_the_guard_is_rounded_up_to_pages():
    guard = run_with(guard_size=(1 << 20) + 1).guard_size
    if guard is None:
        pytest.skip("this OS does not tell the guard's size")
    assert guard == (1 << 20) + mmap.PAGESIZE


@needs("affinity")
def test_affinity_holds_on_the_thread_alone():
    before = tfenv.current_thread_info().affinity
    assert before == set(psutil.Process().cpu_affinity())
    for cpu in sorted(before)[:4]:
        assert run_with(affinity={cpu}).affinity == {cpu}
        if sys.platform == "linux":
            assert run_with(lambda: os.sched_getaffinity(0), affinity={cpu}) == {cpu}
    assert tfenv.current_thread_info().affinity == before


@needs("affinity")
@pytest.mark.parametrize("with_a_real_cpu", [False, True])
def test_a_missing_cpu_is_refused_and_the_function_never_runs(with_a_real_cpu):
    cpus = {5000, min(tfenv.current_thread_info().affinity)} if with_a_real_cpu else {5000}
    ran = []
    with pytest.raises(errors.InvalidArgumentError, match="affinity"):
        run_with(lambda: ran.append(1), affinity=cpus)
    assert ran == []
    assert run_with(lambda: "ran", affinity=cpus, best_effort=True) == "ran"


@needs("priority")
@pytest.mark.parametrize("priority", Priority)
def test_priority_is_read_back_or_denied(priority):
    before = tfenv.current_thread_info().priority
    try:
        assert run_with(priority=priority).priority is priority
    except errors.PermissionDeniedError as refusal:
        assert "priority" in refusal.message and priority.value > before.value
    assert tfenv.current_thread_info().priority is before


@needs_linux
def test_idle_is_the_kernels_lowest_nice():
    assert run_with(lambda: os.getpriority(os.PRIO_PROCESS, 0), priority=Priority.IDLE) == 19


@needs_linux
def test_high_priority_without_the_privilege_is_denied():
    run_python("""
        import os, resource, pytest, tfenv
        resource.setrlimit(resource.RLIMIT_NICE, (0, 0))
        os.nice(max(0, -os.nice(0)))
        if os.geteuid() == 0:
            os.seteuid(65534)
        with pytest.raises(PermissionError, match="priority"):
            tfenv.start_thread(int, options=tfenv.ThreadOptions(priority=tfenv.Priority.HIGH))
    """)


@needs("numa_node")
def test_a_numa_node_steers_memory_and_a_missing_one_is_refused():
    def memory_policy():
        with open("/proc/thread-self/numa_maps") as maps:
            return maps.readline().split()[1]

    assert run_with(numa_node=0).affinity
    if not IS_WINDOWS:
        assert run_with(memory_policy, numa_node=0) == "prefer:0"
    with pytest.raises(errors.InvalidArgumentError, match="numa_node 999"):
        run_with(numa_node=999)


@pytest.mark.parametrize(
    ("option", "value"),
    [("guard_size", 65536), ("numa_node", 0), ("affinity", {0}), ("priority", Priority.IDLE)],
)
def test_capabilities_tell_which_options_are_refused(option, value):
    assert run_with(lambda: "ran", best_effort=True, **{option: value}) == "ran"
    if option in tfenv.capabilities():
        assert run_with(lambda: "ran", **{option: value}) == "ran"
    else:
        with pytest.raises(errors.UnimplementedError, match=option):
            run_with(**{option: value})


@needs("affinity")
def test_available_cpus_follows_the_process_mask():
    assert 1 <= tfenv.available_cpus() <= len(psutil.Process().cpu_affinity())
    run_python("""
        import psutil, tfenv
        process = psutil.Process()
        process.cpu_affinity(process.cpu_affinity()[:1])
        assert tfenv.available_cpus() == 1 == tfenv.ThreadPool().num_threads
    """)
