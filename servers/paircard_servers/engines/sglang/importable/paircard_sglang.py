"""Runs `sglang.launch_server` so that it refuses every caller who lacks the launch's secret.

SGLang's own interpreter runs it. It is alone in its folder, because that goes on the server's import path.
"""

import os
import runpy
import sys


def _main() -> None:
    from fastapi import FastAPI
    from paircard_secret import RequireSecret

    # SGLang's key leaves the metrics open, and a health route that generates a token. This closes them too.
    build_stack = FastAPI.build_middleware_stack
    FastAPI.build_middleware_stack = lambda app: RequireSecret(build_stack(app))
    # SGLang calls its own routes as it warms up, with this key. `ps` does not show what is added here.
    sys.argv += ["--api-key", os.environ["PAIRCARD_SERVER_SECRET"]]
    runpy.run_module("sglang.launch_server", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _main()
