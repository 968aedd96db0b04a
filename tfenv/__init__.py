"""TensorFlow's platform layer on its own: named threads, a pool, safe files and eager ops."""

from __future__ import annotations

try:
    from tfenv._native import VERSION as _VERSION
except ModuleNotFoundError as _missing:
    raise ImportError(
        "tfenv's native extension is not built: run `pip install -e .` in the checkout, "
        "or leave the checkout to use an installed tfenv."
    ) from _missing

from tfenv import errors
from tfenv._cleanup import Cleanup
from tfenv._runtime_env import RuntimeEnv as _RuntimeEnv
from tfenv._thread import Thread
from tfenv._thread_info import ThreadInfo, ThreadRecord
from tfenv._thread_options import Priority, ThreadOptions

__version__ = _VERSION

_default = _RuntimeEnv()

start_thread = _default.start_thread
stop_requested = _default.stop_requested
wait_for_stop = _default.wait_for_stop
current_thread_info = _default.current_thread_info
set_current_thread_name = _default.set_current_thread_name
list_threads = _default.list_threads
available_cpus = _default.available_cpus
capabilities = _default.capabilities

now_seconds = _default.now_seconds
now_micros = _default.now_micros
now_nanos = _default.now_nanos
monotonic_nanos = _default.monotonic_nanos
sleep_for_micros = _default.sleep_for_micros

# Imported on first use, to keep `import tfenv` light: name -> the module that holds or is it.
_LAZY = {
    "ThreadPool": "tfenv._pool",
    "ThreadPoolExecutor": "tfenv._pool",
    "eager": "tfenv.eager",
}

__all__ = [
    "Cleanup",
    "Priority",
    "Thread",
    "ThreadInfo",
    "ThreadOptions",
    "ThreadPool",
    "ThreadPoolExecutor",
    "ThreadRecord",
    "available_cpus",
    "capabilities",
    "current_thread_info",
    "eager",
    "errors",
    "list_threads",
    "monotonic_nanos",
    "now_micros",
    "now_nanos",
    "now_seconds",
    "set_current_thread_name",
    "sleep_for_micros",
    "start_thread",
    "stop_requested",
    "wait_for_stop",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfenv import eager
    from tfenv._pool import ThreadPool, ThreadPoolExecutor
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'tfenv' has no attribute {name!r}")
        module = __import__(_LAZY[name], fromlist=["_"])
        globals()[name] = module if _LAZY[name] == f"tfenv.{name}" else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
