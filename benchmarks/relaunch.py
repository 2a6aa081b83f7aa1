"""Starts one arm of a card anew, on loopback and with no secret, for a client that is not paircard's.

python benchmarks/relaunch.py RESULT ARM PORT

It runs the vLLM command that the result saved, so give it only a result of your own. Run it in the folder
in which that run was made.
"""

import argparse
import json
import os
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("arm", choices=["baseline", "candidate"])
    parser.add_argument("port", type=int)
    arguments = parser.parse_args()
    saved = (arguments.result / "evidence" / arguments.arm / "launch-01" / "command.json").read_text()
    command = json.loads(saved.replace("<cwd>", os.getcwd()).replace("<home>", str(Path.home())))
    _, *words = command["argv"]
    guard = words.index("--middleware")
    del words[guard : guard + 2]
    del command["env"]["VLLM_SERVER_DEV_MODE"]  # Its routes must not be open without the secret.
    argv = [sys.executable, *words, "--host", "127.0.0.1", "--port", str(arguments.port)]
    os.execve(sys.executable, argv, os.environ | command["env"])


if __name__ == "__main__":
    main()
