"""Self-contained pages, which load nothing and run no script but their own."""

import base64
import hashlib
import os
from importlib import resources
from pathlib import Path

import jinja2
import msgspec

from ekgmorph.files import make_private_folder, write_durably


def write_page(path: str | os.PathLike[str], name: str, data: object, **values: object) -> None:
    """Fill in `assets/{name}.html`. Its script finds `data` in the element with that id."""
    assets = resources.files(__package__) / "assets"
    script = "".join((assets / f"{part}.js").read_text("utf-8") for part in ("paper", name))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ekgmorph.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template(f"{name}.html").render(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Escaped, so that no text in it can close the element.
        data=msgspec.json.encode(data).decode().replace("<", r"\u003c"),
        **values,
    )
    make_private_folder(Path(path).parent)
    write_durably(Path(path), page.encode())
