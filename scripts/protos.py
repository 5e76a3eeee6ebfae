"""Generate the gRPC stubs from `proto/`. With --check, lint the protos and compare the stubs."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import google.api.annotations_pb2

ROOT = Path(__file__).resolve().parent.parent
STUBS = ROOT / "core/ekgmorph/v1"
TOOLS = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

# Resources and google.longrunning follow Google's API guidelines, which buf's RPC naming rules
# contradict.
BUF_CONFIG = """
version: v2
modules: [{path: ours}, {path: imports, lint: {use: [PACKAGE_DEFINED]}}]
lint:
  use: [STANDARD, COMMENT_RPC, COMMENT_SERVICE]
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]
"""


def stage(folder: Path) -> None:
    """Lay out our protos, and Google's under the names that they are imported by."""
    shutil.copytree(ROOT / "proto", folder / "ours")
    installed = Path(google.api.annotations_pb2.__file__).parent.parent
    for package in ("api", "rpc", "longrunning"):
        (folder / "imports/google" / package).mkdir(parents=True)
        for source in (installed / package).glob("*.proto"):
            name = source.name.replace("operations_proto", "operations")
            shutil.copy(source, folder / "imports/google" / package / name)
    (folder / "buf.yaml").write_text(BUF_CONFIG)


def generate(folder: Path) -> dict[str, bytes]:
    outputs = [
        "--python_out=.",
        "--grpc_python_out=.",
        "--mypy_out=quiet,relax_strict_optional_primitives:.",
    ]
    protos = sorted(str(path.relative_to(folder)) for path in (folder / "ours").rglob("*.proto"))
    command = [sys.executable, "-m", "grpc_tools.protoc", "-Iours", "-Iimports", *outputs, *protos]
    subprocess.run(command, cwd=folder, env=TOOLS, check=True)
    (folder / "ekgmorph/v1/data_pb2_grpc.py").unlink()  # it has no service
    return {path.name: path.read_bytes() for path in (folder / "ekgmorph/v1").iterdir()}


def main() -> None:
    checking = "--check" in sys.argv[1:]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        stage(folder)
        subprocess.run(["buf", "lint", "ours"], cwd=folder, env=TOOLS, check=checking)
        stubs = generate(folder)
    if not checking:
        for name, content in stubs.items():
            (STUBS / name).write_bytes(content)
    elif stubs != {path.name: path.read_bytes() for path in STUBS.glob("*_pb2*")}:
        sys.exit("the stubs differ from proto/; run `make protos`")


if __name__ == "__main__":
    main()
