import bisect
import itertools
import math
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import needs_fork, run_python

import tfenv
from tfenv import errors
from tfenv.monitoring import (
    Counter,
    CounterReader,
    Gauge,
    PrometheusCollector,
    Sampler,
    exponential_buckets,
    snapshot,
)

numbers = itertools.count()


def fresh_name():
    return f"test_metric_{next(numbers)}"


def scrape():
    client = pytest.importorskip("prometheus_client")
    from prometheus_client.parser import text_string_to_metric_families

    registry = client.CollectorRegistry(auto_describe=True)
    registry.register(PrometheusCollector())
    text = client.generate_latest(registry).decode()
    return {family.name: family for family in text_string_to_metric_families(text)}


def test_stress_values_are_exact_under_many_threads():
    counter, gauge = Counter(fresh_name(), "", "parity"), Gauge(fresh_name(), "")
    sampler = Sampler(fresh_name(), [0.5], "")

    def work(start, stop):
        for n in range(start, stop):
            counter.get_cell(str(n % 2)).increase_by(3)
            gauge.get_cell().increase_by(-1)
            sampler.get_cell().add(n % 2)

    with tfenv.ThreadPool(8) as pool:
        pool.parallel_for(40_000, work)
    assert counter.get_cell("0").value() == counter.get_cell("1").value() == 60_000
    assert gauge.get_cell().value() == -40_000
    histogram = sampler.get_cell().value()
    assert (histogram.counts, histogram.sum) == ((20_000, 20_000), 20_000)


@pytest.mark.parametrize(
    ("amount", "error", "message"),
    [
        (-1, errors.InvalidArgumentError, "negative"),
        (2**63 - 1, errors.OutOfRangeError, "overflow"),
        (2**63, OverflowError, "too"),
        (0.5, TypeError, "float"),
    ],
)
def test_a_bad_increment_changes_nothing(amount, error, message):
    cell = Counter(fresh_name(), "").get_cell()
    cell.increase_by(2)
    with pytest.raises(error, match=message):
        cell.increase_by(amount)
    assert cell.value() == 2


def test_label_values_are_as_many_as_the_labels_and_text():
    counter = Counter(fresh_name(), "", "a", "b")
    with pytest.raises(errors.InvalidArgumentError, match="takes 2 label values, not 1"):
        counter.get_cell("x")
    with pytest.raises(TypeError, match="must be a str"):
        counter.get_cell("x", 1)


@pytest.mark.parametrize("rival", ["/clash/a", "clash_a", "clash_a_total", "tfenv_threads_alive"])
def test_a_name_that_would_be_exported_twice_is_refused(rival):
    cell = Counter("/clash/a", "").get_cell()
    with pytest.raises(errors.AlreadyExistsError, match="clashes"):
        Gauge(rival, "")
    del cell
    assert Gauge("/clash/a", "").get_cell().value() == 0


@pytest.mark.parametrize(
    "define",
    [
        lambda: Counter("", ""),
        lambda: Counter("c", "", "twice", "twice"),
        lambda: Sampler("s", [1], "", "le"),
        lambda: Sampler("s", [], ""),
        lambda: Sampler("s", [2, 1], ""),
        lambda: Sampler("s", [math.nan], ""),
        lambda: exponential_buckets(1, 1, 3),
        lambda: Sampler("s", [1], "").get_cell().add(math.nan),
    ],
)
def test_a_bad_definition_or_value_is_refused(define):
    with pytest.raises(errors.InvalidArgumentError):
        define()


@given(st.lists(st.integers(-5, 20)))
def test_a_sampler_counts_each_value_up_to_its_bound(values):
    bounds = exponential_buckets(1, 2, 4)
    cell = Sampler(fresh_name(), bounds, "").get_cell()
    expected = [0] * 5
    for value in values:
        cell.add(value)
        expected[bisect.bisect_left([1, 2, 4, 8], value)] += 1
    histogram = cell.value()
    assert (list(histogram.counts), histogram.sum) == (expected, sum(values))
    assert histogram.count == len(values)


def test_a_reader_sees_only_new_growth():
    name = fresh_name()
    counter = Counter(name, "", "kind")
    counter.get_cell("old").increase_by(5)
    reader = CounterReader(name)
    counter.get_cell("old").increase_by(1)
    counter.get_cell("new").increase_by(2)
    assert [reader.delta(kind) for kind in ("old", "new", "old", "never")] == [1, 2, 0, 0]
    with pytest.raises(errors.NotFoundError, match="missing"):
        CounterReader("missing")
    with pytest.raises(errors.InvalidArgumentError, match="gauge"):
        CounterReader("tfenv_threads_alive")


@given(st.text(st.characters(codec="utf-8")) | st.just('a"b\\n\n} 1\nfake 2 🎉'))
def test_prometheus_parses_any_label_back(text):
    name = fresh_name()
    counter = Counter(f"/{name}/total", "two\nlines", "the label")
    counter.get_cell(text).increase_by(7)
    family = scrape()[name]
    assert (family.type, family.documentation) == ("counter", "two\nlines")
    assert [sample[:3] for sample in family.samples] == [(f"{name}_total", {"the_label": text}, 7)]


def test_prometheus_parses_gauges_and_histograms():
    gauge, sampler = Gauge("shown_level", ""), Sampler("shown_sizes", [1, 2.5], "")
    gauge.get_cell().set(-1.5)
    for value in (1, 2, 9):
        sampler.get_cell().add(value)
    families = scrape()
    assert families["shown_level"].samples[0].value == -1.5
    assert [(each.labels.get("le"), each.value) for each in families["shown_sizes"].samples] == [
        *(("1.0", 1), ("2.5", 2), ("+Inf", 3)),
        *((None, 3), (None, 12)),
    ]


def test_the_runtime_counts_threads_and_queues():
    def read(name, *labels):
        return snapshot()[name][labels]

    before, started, release = read("tfenv_threads_alive"), threading.Event(), threading.Event()
    with tfenv.ThreadPool(1, "metered") as pool:
        pool.submit(lambda: started.set() or release.wait())
        started.wait()
        futures = [pool.submit(int) for _ in range(3)]
        tfenv.sleep_for_micros(10_000)
        busy = read("tfenv_threads_alive"), read("tfenv_pool_queue_depth", "metered")
        release.set()
        futures[-1].result()
    assert busy == (before + 1, 3)
    assert (read("tfenv_threads_alive"), read("tfenv_pool_queue_depth", "metered")) == (before, 0)
    waits = read("tfenv_pool_wait_seconds", "metered")
    assert waits.count == 4 and waits.sum >= 0.03


def test_the_runtime_counts_bytes_syncs_cache_hits_and_ops(tmp_path):
    def syncs():
        return snapshot()["tfenv_file_sync_seconds"][()].count

    written, ops = CounterReader("tfenv_file_written_bytes"), CounterReader("tfenv_ops")
    lookups, before = CounterReader("tfenv_block_cache_lookups"), syncs()
    with tfenv.new_writable_file(tmp_path / "file") as file:
        file.append(b"x" * 123)
        file.sync()
    assert written.delta() == 123 and syncs() > before

    cache = tfenv.BlockCache(lambda name, offset, n: bytes(n), 16, 1024)
    for _ in range(3):
        cache.read("name", 0, 4)
    assert (lookups.delta("miss"), lookups.delta("hit")) == (1, 2)

    x = tfenv.eager.asarray([1.0, 2.0])
    tfenv.eager.exp(x + x + x)
    assert (ops.delta("add"), ops.delta("exp"), ops.delta("log")) == (2, 1, 0)


@needs_fork
def test_a_forked_child_counts_none_of_its_parents_threads():
    run_python("""
        import os, tfenv
        pool = tfenv.ThreadPool(2)
        if os.fork() == 0:
            os._exit(int(tfenv.monitoring.snapshot()["tfenv_threads_alive"][()]))
        assert os.wait()[1] == 0
    """)
