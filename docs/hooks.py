"""MkDocs hooks: add the files that lie outside docs/, and a reference page for each public module."""

import inspect
from importlib import import_module
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
OUTSIDE = ("CHANGELOG.md", "examples/*.py", "src/spherize/inference/shipped/README.md")
MODULES = (
    "",
    ".data",
    ".transforms",
    ".nn",
    ".nn.functional",
    ".nn.reference",
    ".metrics",
    ".testing",
    ".demo",
)


def on_files(files, config):
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    for path in (path for pattern in OUTSIDE for path in ROOT.glob(pattern)):
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    for suffix in MODULES:
        page = f"reference/{suffix[1:] or 'spherize'}.md"
        files.append(File.generated(config, page, content=reference(import_module(f"spherize{suffix}"))))
    return files


def on_page_markdown(markdown, **_):
    """Links are written for the repository. The site has its root and docs/ in one folder."""
    return markdown.replace("](docs/", "](").replace("](../", "](")


def reference(module):
    """Each public name under its own heading, drawn from where it is defined."""
    blocks = [f"# {module.__name__}", inspect.getdoc(module).split("\n\n")[0]]
    for name in sorted(module.__all__, key=str.lower):
        if not inspect.ismodule(member := getattr(module, name)):
            blocks.append(f"::: {member.__module__}.{member.__qualname__}")
    return "\n\n".join(blocks)


class InheritedSignatures(griffe.Extension):
    """Layers inherit `__init__` from torch.nn, whose source is too large to read at each build."""

    def on_class(self, *, cls, **_):
        if "__init__" in cls.all_members or not cls.docstring or "Args:" not in cls.docstring.value:
            return
        parameters = [
            griffe.Parameter(
                name,
                annotation="Any"
                if given.annotation is given.empty
                else inspect.formatannotation(given.annotation),
                kind=griffe.ParameterKind[given.kind.name.lower()],
                default=None if given.default is given.empty else repr(given.default),
            )
            for name, given in inspect.signature(griffe.dynamic_import(cls.path)).parameters.items()
        ]
        cls.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(*parameters)))
