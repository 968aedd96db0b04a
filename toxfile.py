"""Joins tox to the driver in ci/: marks each run, and finds the fetched interpreters."""

import os

from tox.config.loader.memory import MemoryLoader
from tox.config.sets import EnvConfigSet
from tox.plugin import impl
from tox.session.state import State
from tox.tox_env.api import ToxEnv
from tox.tox_env.python.api import NoInterpreter, Python

from ci import results, tools

# The closing table shows the results that carry this mark, and no older ones.
os.environ.setdefault(results.RUN_VARIABLE, os.urandom(8).hex())


@impl
def tox_add_env_config(env_conf: EnvConfigSet, state: State) -> None:
    tool = tools.CPYTHONS.get(env_conf.name)
    if tool and tool.find():
        env_conf.loaders.insert(0, MemoryLoader(base_python=[str(tool.path)]))


@impl
def tox_env_teardown(tox_env: ToxEnv) -> None:
    """Says how to get a missing interpreter. The driver cannot: it never starts."""
    if isinstance(tox_env, Python) and tox_env.name in tools.CPYTHONS:
        try:
            _ = tox_env.base_python
        except NoInterpreter:
            error = f"missing {tox_env.name}; install with: {tools.setup_command(tox_env.name)}"
            results.Result(tox_env.name, "ran", error=error).save()
            print(f"error: {error}")
