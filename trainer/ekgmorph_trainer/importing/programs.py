"""Opening a `torch.export` file without letting it run code.

PyTorch's loader unpickles some of the archive, evaluates its shape expressions and guards as
Python, and writes its names into generated source. So it is given a rebuilt archive, which holds
only plain tensors and a graph whose every string has been screened.
"""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any, NoReturn

import torch

from ekgmorph.errors import InputError

_GRAPH = "models/model.json"
_EXAMPLES = "data/sample_inputs/model.pt"
_INDEXES = ("data/weights/model_weights_config.json", "data/constants/model_constants_config.json")
_PLAIN_MEMBER = re.compile(
    r"archive_format|archive_version|byteorder|\.data/version"
    r"|data/weights/weight_\d+|data/constants/tensor_\d+"
)
_NAME = re.compile(r"(?!.*__\w+__)[\w.+-]*", re.ASCII)
_PATTERNS = {
    "target": re.compile(
        r"torch\.ops\.aten\.(?!from_file|save)(\w+)\.(?!__)\w+"
        r"|torch\.ops\.higher_order\.wrap_with_(set_grad_enabled|autocast)"
        r"|torch\.sym_(min|max|int|float|not)"
        r"|_operator\.(add|sub|mul|neg|mod|pow|floordiv|truediv|eq|ne|lt|le|gt|ge|and_|or_|getitem)"
    ),
    "expr_str": re.compile(
        r"(Symbol\('[a-z]+\d+'(, [a-z]+=(True|False))*\)|[-\d(), ]|true|false"
        r"|(Add|Mul|Pow|Integer|Rational|FloorDiv|Mod|PythonMod|Min|Max|And|Or|Not|Equality"
        r"|Unequality|(Strict)?(Less|Greater)Than)\()*"
    ),
    "as_string": re.compile(r"[^\\'\"\n]*"),
}
_CONTAINERS = (None, "builtins.tuple", "builtins.list", "builtins.dict", "collections.OrderedDict")


def load_program(path: Path, *, trust: bool) -> torch.export.ExportedProgram:
    with zipfile.ZipFile(path) as archive:
        members = {name.partition("/")[2]: name for name in archive.namelist()}
        if _GRAPH not in members:
            raise InputError(
                f"{path} is a checkpoint, TorchScript or another archive, not a torch.export "
                "program; save it with torch.export.save, or export it to ONNX"
            )
        try:
            rebuilt = io.BytesIO(path.read_bytes()) if trust else _screened(archive, members)
            return torch.export.load(rebuilt)
        except InputError:
            raise
        except Exception as error:  # a damaged archive fails in many ways
            raise InputError(
                f"PyTorch {torch.__version__} cannot open {path} ({type(error).__name__}); save "
                "it again with this version, or export it to ONNX"
            ) from error


def _screened(archive: zipfile.ZipFile, members: dict[str, str]) -> io.BytesIO:
    files: dict[str, bytes | str] = {
        name: archive.read(members[name]) for name in filter(_PLAIN_MEMBER.fullmatch, members)
    }
    for name in (_GRAPH, *_INDEXES):
        files[name] = json.dumps(_screen(json.loads(archive.read(members[name])), ""))
    try:
        examples = torch.load(
            io.BytesIO(archive.read(members[_EXAMPLES])), "cpu", weights_only=True
        )
    except Exception:
        _refuse("pickled objects among its example inputs")
    arguments, keywords = examples
    if keywords or not all(type(tensor) is torch.Tensor for tensor in arguments):
        _refuse("example inputs that are not plain, positional tensors")
    torch.save((tuple(arguments), {}), saved := io.BytesIO())
    files[_EXAMPLES] = saved.getvalue()

    with zipfile.ZipFile(rebuilt := io.BytesIO(), "w") as target:
        for name, content in files.items():
            target.writestr(f"program/{name}", content)
    rebuilt.seek(0)
    return rebuilt


def _screen(value: Any, key: str) -> Any:
    if key in ("metadata", "guards_code"):
        return type(value)()
    if key in ("use_pickle", "as_custom_obj", "custom_obj") and value:
        _refuse("pickled objects")
    if isinstance(value, dict):
        return {_screen(name, ""): _screen(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_screen(item, key) for item in value]
    pattern = _PATTERNS.get("target" if key == "as_operator" else key, _NAME)
    if key in ("in_spec", "out_spec"):
        _screen_containers(json.loads(value)[1])
    elif isinstance(value, str) and not pattern.fullmatch(value):
        _refuse(f"{value[:80]!r}, which is not known to be harmless")
    return value


def _screen_containers(tree: dict[str, Any]) -> None:
    if tree["type"] not in _CONTAINERS:
        _refuse(f"inputs or outputs in a {tree['type']!r:.80}")
    _screen(json.loads(tree["context"] or "null"), "")
    for child in tree["children_spec"]:
        _screen_containers(child)


def _refuse(found: str) -> NoReturn:
    raise InputError(
        f"the program holds {found}, so opening it could run code; export it to ONNX or, if you "
        "trust whoever made it, add --trust"
    )
