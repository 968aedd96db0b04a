import asyncio
import contextvars
import copy
import gc
import threading
import traceback
import weakref

import pytest

import tfenv
from tfenv import errors


def fail():
    raise KeyError("from the thread")


@pytest.fixture
def reported(monkeypatch):
    reports = []
    monkeypatch.setattr(threading, "excepthook", reports.append)
    return reports


def test_join_returns_the_result_any_number_of_times_from_any_thread():
    thread = tfenv.start_thread(divmod, 7, 2)
    joiners = [tfenv.start_thread(thread.join) for _ in range(8)]
    assert [joiner.join() for joiner in joiners] == [(3, 1)] * 8
    assert thread.join() == (3, 1)
    assert not thread.is_alive()


def test_join_raises_with_the_threads_traceback_which_does_not_grow():
    thread = tfenv.start_thread(fail)
    frames = []
    for _ in range(3):
        with pytest.raises(KeyError) as caught:
            thread.join()
        frames.append([frame.name for frame in traceback.extract_tb(caught.tb)])
    assert frames[0][-1] == "fail"
    assert frames[0] == frames[2]


@pytest.mark.parametrize("timeout", [0, -1, 1e-9, 0.003, 0.07])
def test_a_timed_out_join_waits_its_time_and_leaves_the_thread_joinable(timeout):
    thread = tfenv.start_thread(tfenv.wait_for_stop, name="slow")
    start = tfenv.monotonic_nanos()
    with pytest.raises(TimeoutError, match="slow") as caught:
        thread.join(timeout)
    assert tfenv.monotonic_nanos() - start >= timeout * 1e9
    assert isinstance(caught.value, errors.DeadlineExceededError)
    assert thread.is_alive()
    thread.request_stop()
    assert thread.join(float("inf")) is True


@pytest.mark.parametrize(("timeout", "error"), [("1", TypeError), (float("nan"), ValueError)])
def test_a_bad_timeout_is_named(timeout, error):
    with tfenv.start_thread(int) as thread, pytest.raises(error, match="timeout"):
        thread.join(timeout)


def test_a_huge_timeout_does_not_overflow():
    assert tfenv.start_thread(tfenv.wait_for_stop, 0.01).join(10**400) is False


def test_a_thread_cannot_join_itself():
    handle = []
    thread = tfenv.start_thread(lambda: tfenv.wait_for_stop() and handle[0].join(), name="me")
    handle.append(thread)
    thread.request_stop()
    with pytest.raises(errors.FailedPreconditionError, match="'me' cannot join itself"):
        thread.join()


def test_the_function_runs_in_a_copy_of_the_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set("caller")

    def swap():
        seen = variable.get()
        variable.set("thread")
        return seen

    assert tfenv.start_thread(swap).join() == "caller"
    assert variable.get() == "caller"


def test_arguments_are_released_by_the_time_of_the_join():
    argument = threading.Event()
    reference = weakref.ref(argument)
    thread = tfenv.start_thread(id, argument)
    del argument
    thread.join()
    assert reference() is None


def test_a_block_joins_and_raises_the_threads_failure():
    with pytest.raises(KeyError), tfenv.start_thread(fail) as thread:
        pass
    assert not thread.is_alive()


def test_a_block_does_not_raise_a_failure_that_it_has_handled():
    with tfenv.start_thread(fail) as thread, pytest.raises(KeyError):
        thread.join()


def test_a_block_that_raises_stops_the_thread_first():
    with pytest.raises(ZeroDivisionError), tfenv.start_thread(tfenv.wait_for_stop) as thread:
        raise ZeroDivisionError
    assert thread.join(0) is True


def test_a_failure_hidden_by_the_blocks_own_is_still_reported(reported):
    with pytest.raises(ZeroDivisionError), tfenv.start_thread(fail) as thread:
        raise ZeroDivisionError
    del thread
    gc.collect()
    assert [report.exc_type for report in reported] == [KeyError]


@pytest.mark.parametrize("drop_first", [True, False])
def test_a_failure_that_nobody_joins_is_reported_once(reported, drop_first):
    go = threading.Event()
    thread = tfenv.start_thread(lambda: go.wait() and fail(), name="forgotten")
    (view,) = (each for each in threading.enumerate() if each.name == "forgotten")
    if drop_first:
        del thread
    go.set()
    view.join()
    thread = None
    gc.collect()
    assert [(report.thread.name, report.exc_type) for report in reported] == [
        ("forgotten", KeyError)
    ]


def test_a_joined_failure_is_not_reported(reported):
    with pytest.raises(KeyError):
        tfenv.start_thread(fail).join()
    gc.collect()
    assert reported == []


def test_stop_reaches_only_its_own_thread():
    go = threading.Event()
    stopped, spared = (
        tfenv.start_thread(lambda: go.wait() and tfenv.stop_requested()) for _ in range(2)
    )
    stopped.request_stop()
    go.set()
    assert (stopped.join(), spared.join(), tfenv.stop_requested()) == (True, False, False)


def test_waiting_for_a_stop_that_cannot_come_is_refused():
    assert tfenv.wait_for_stop(0.001) is False
    with pytest.raises(errors.FailedPreconditionError, match="forever"):
        tfenv.wait_for_stop()


def test_awaiting_gives_the_outcome_and_leaves_the_loop_running():
    async def main():
        thread = tfenv.start_thread(tfenv.wait_for_stop)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(thread, 0.01)
        asyncio.get_running_loop().call_soon(thread.request_stop)
        assert await asyncio.gather(thread, tfenv.start_thread(abs, -2)) == [True, 2]
        assert await thread is True
        with pytest.raises(KeyError):
            await tfenv.start_thread(fail)

    asyncio.run(main())


@pytest.mark.parametrize(
    ("fn", "keywords", "error", "message"),
    [
        (3, {}, TypeError, "fn must be callable"),
        (int, {"name": b"x"}, TypeError, "name must be"),
        (int, {"name": "a\0b"}, errors.InvalidArgumentError, "NUL"),
        (int, {"options": {"stack_size": 1}}, TypeError, "options must be"),
    ],
)
def test_a_refused_start_names_the_cause_and_leaves_nothing(fn, keywords, error, message):
    before = set(threading.enumerate())
    with pytest.raises(error, match=message):
        tfenv.start_thread(fn, **keywords)
    assert set(threading.enumerate()) <= before


def test_a_handle_is_neither_made_nor_copied_by_hand():
    with pytest.raises(TypeError, match="start_thread"):
        tfenv.Thread()
    with tfenv.start_thread(int) as thread, pytest.raises(TypeError, match="copied"):
        copy.copy(thread)
