"""Generates the package flowtier.v1 from the repository's .proto files, as the wheel is built."""

import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

PROTO = Path(__file__).absolute().parents[2] / "proto"


class BuildWithStubs(build_py):
    def run(self) -> None:
        super().run()
        out = Path(self.build_lib)
        sources = sorted((PROTO / "flowtier/v1").glob("*.proto"))
        outputs = [f"--{kind}_out={out}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}"]
        subprocess.run([*protoc, *outputs, *sources], check=True)
        # flowtier.v1 has every message, whichever file declares it.
        imports = (f"from flowtier.v1.{source.stem}_pb2 import *\n" for source in sources)
        (out / "flowtier/v1/__init__.py").write_text("".join(imports))


setup(
    version=re.findall(r'kVersion\[\] = "(.+)"', (PROTO / "version.h").read_text())[0],
    # Generated code refuses to run on libraries that are older than its generator.
    install_requires=[f"grpcio>={version('grpcio-tools')}", f"protobuf>={version('protobuf')}"],
    cmdclass={"build_py": BuildWithStubs},
)
