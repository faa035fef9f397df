"""MkDocs hooks that build the site from pages which are written to be read in the repository too.

A page links to any file of the repository by its relative path. The site has only what is in docs/,
so these hooks give every other linked file a page of its own, and point the links at those pages.
"""

import ast
import logging
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

log = logging.getLogger("mkdocs.hooks")

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PACKAGES = [ROOT / "jitcu", ROOT / "jitcu_core", *ROOT.glob("plugins/*/jitcu_*")]
TOP_PAGES = {
    "index.md": ROOT / "README.md",
    "changelog.md": ROOT / "CHANGELOG.md",
    "contributing.md": ROOT / "CONTRIBUTING.md",
}
LANGUAGES = {".c": "c", ".cu": "cpp", ".h": "cpp", ".py": "python", ".toml": "toml"}

# Code is matched first, so that `launch[1](x)` is not taken for a link. Only a link has a path.
CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?!\w+:)(?P<path>[^)#\s]+)", re.DOTALL)
# What follows a code block's language is for tests/project/test_docs.py, and would confuse MkDocs.
FENCE_WITH_NOTES = re.compile(r"^(```\w+) .*$", re.MULTILINE)


def repository_path(page: File) -> Path:
    return TOP_PAGES.get(page.src_uri, DOCS / page.src_uri)


def site_path(path: Path) -> str:
    for name, source in TOP_PAGES.items():
        if path == source:
            return name
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    # MkDocs leaves out files whose names start with a dot.
    parts = [part.lstrip(".") for part in path.relative_to(ROOT).parts]
    return f"source/{'/'.join(parts)}.md"


def link_target(page: File, link: str) -> Path:
    return (repository_path(page).parent / link).resolve()


def source_page(path: Path) -> str:
    """A page that shows a file's text, or the names in a folder."""
    if path.is_dir():
        text = "\n".join(sorted(child.name for child in path.glob("[!.]*") if child.is_file()))
    else:
        text = path.read_text()
    language = LANGUAGES.get(path.suffix, "text")
    return f"# `{path.relative_to(ROOT)}`\n\n````{language}\n{text}\n````\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, source in TOP_PAGES.items():
        files.append(File.generated(config, name, content=source.read_text()))
    for page in files.documentation_pages():
        for match in CODE_OR_LINK.finditer(page.content_string):
            if not match["path"]:
                continue
            target = link_target(page, match["path"])
            # A missing target gets no page, so that MkDocs reports the link.
            if target.exists() and site_path(target) not in files.src_uris:
                files.append(File.generated(config, site_path(target), content=source_page(target)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if page.file.src_uri.startswith("source/"):
        return markdown

    def relink(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = site_path(link_target(page.file, match["path"]))
        return "](" + os.path.relpath(target, Path(page.file.src_uri).parent)

    return FENCE_WITH_NOTES.sub(r"\1", CODE_OR_LINK.sub(relink, markdown))


def on_post_build(config: MkDocsConfig) -> None:
    """Warns of each name in an `__all__` that has no entry in the reference."""
    html = "".join(page.read_text() for page in Path(config.site_dir).glob("reference/*.html"))
    for package in PACKAGES:
        for path in package.rglob("*.py"):
            found = re.search(r"^__all__ = (\[.*?\])", path.read_text(), re.MULTILINE | re.DOTALL)
            if not found:
                continue
            parts = path.relative_to(package.parent).with_suffix("").parts
            module = ".".join(parts).removesuffix(".__init__")
            for name in ast.literal_eval(found[1]):
                if f'id="{module}.{name}"' not in html:
                    log.warning("%s.%s is public, but is not in docs/reference/.", module, name)
