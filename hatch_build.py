"""Builds the compiled reader where that can be done. Without it, paircard reads in Python."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE = Path("loadgen/paircard_loadgen/wire/_intake.c")


class CompiledReader(BuildHookInterface):
    def initialize(self, version, build_data):
        built = SOURCE.with_suffix(sysconfig.get_config_var("EXT_SUFFIX"))
        compiler = shlex.split(os.environ.get("CC") or "cc")
        flags = ["-O2", "-shared", "-fPIC", "-pthread", f"-I{sysconfig.get_path('include')}"]
        try:
            subprocess.run([*compiler, *flags, SOURCE, "-o", built], cwd=self.root, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"The compiled reader was not built, so Python's is used: {error}", file=sys.stderr)
            return
        if version != "editable":  # An editable install finds it beside its source.
            build_data["force_include"][str(Path(self.root, built))] = str(built.relative_to("loadgen"))
            build_data.update(pure_python=False, infer_tag=True)
