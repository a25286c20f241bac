"""Fails if top-level modules of a Rust crate import each other in a circle.

Usage: circles.py CRATE_DIRECTORY...

Every path counts as an import, whether it is in a `use`, in code, in a macro or in an attribute.
A name that the crate root re-exports counts for the module that defines it, and an item that the
root itself defines counts as a module of its own. Code under `#[cfg(test)]` is left out.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import networkx
import tree_sitter_rust
from tree_sitter import Language, Node, Parser

PARSER = Parser(Language(tree_sitter_rust.language()))

Segments = tuple[str, ...]


class Unreadable(Exception):
    """The crate holds something whose imports the check cannot determine."""


@dataclass
class Item:
    """A function, type, `use` or other item, with the module and the file that hold it."""

    node: Node
    module: Segments
    file: Path


@dataclass
class Mention:
    """A path in the source, and the name that it would have if it were imported."""

    path: Segments
    name: str
    line: int


def text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def parse(file: Path) -> Node:
    tree = PARSER.parse(file.read_bytes()).root_node
    if tree.has_error:
        raise Unreadable(f"{file} cannot be parsed")
    return tree


def items(body: Node, module: Segments, file: Path, source: Path) -> Iterator[Item]:
    """The items and attributes of a module and of its submodules, apart from those of tests."""
    attributes: list[Node] = []
    for node in body.named_children:
        if node.type == "attribute_item":
            attributes.append(node)
        elif not node.type.endswith("comment"):
            own, attributes = attributes, []
            if "#[cfg(test)]" in map(text, own):
                continue
            yield from (Item(part, module, file) for part in [*own, node])
            if node.type == "mod_item":
                inner = (*module, text(node.child_by_field_name("name")))
                if inline := node.child_by_field_name("body"):
                    yield from items(inline, inner, file, source)
                else:
                    base = source.joinpath(*inner)
                    path = base / "mod.rs" if (base / "mod.rs").exists() else Path(f"{base}.rs")
                    yield from items(parse(path), inner, path, source)


def tokens(node: Node, in_attribute: bool = False) -> Iterator[tuple[str, int]]:
    """Each token with its line. Attributes such as serde's hold paths as strings."""
    if node.type == "string_content" and in_attribute:
        for word in text(node).replace("::", " :: ").split():
            yield word, node.start_point.row + 1
    elif node.child_count == 0 and not node.type.endswith("comment"):
        yield text(node).removeprefix("$"), node.start_point.row + 1
    elif not node.type.endswith("comment"):
        for child in node.children:
            yield from tokens(child, in_attribute or node.type == "attribute")


def mentions(node: Node) -> Iterator[Mention]:
    """Every path in `node`, with groups such as `a::{b, c as d}` written out."""
    stack = [("", 0), ("", 0), *reversed(list(tokens(node)))]

    def take(expected: str) -> bool:
        return stack[-1][0] == expected and bool(stack.pop())

    def read(prefix: Segments) -> Iterator[Mention]:
        word, line = stack.pop()
        path = prefix if word == "self" else (*prefix, word)
        if not take("::"):
            alias = stack.pop()[0] if take("as") else None
            if path:
                yield Mention(path, alias or path[-1], line)
        elif take("{"):
            while not take("}"):
                yield from read(path)
                take(",")
        else:
            yield from read(path)

    while len(stack) > 2:
        yield from read(())


def defined_names(node: Node) -> list[str]:
    """The names that an item brings into its module. An `impl` belongs to its type."""
    if node.type == "use_declaration":
        return [it.name for it in mentions(node.child_by_field_name("argument") or node)]
    name = node.child_by_field_name("type" if node.type == "impl_item" else "name")
    return [next(tokens(name))[0]] if name else []


def owners(crate: list[Item]) -> dict[str, str | None]:
    """For each name at the crate root, the module that it counts for, or None for another crate."""
    root = [item.node for item in crate if not item.module]
    modules = {name for node in root if node.type == "mod_item" for name in defined_names(node)}
    found: dict[str, str | None] = {}
    for node in root:
        if node.type != "use_declaration":
            found |= {name: name for name in defined_names(node) if name not in found}
            continue
        for it in mentions(node.child_by_field_name("argument") or node):
            path = it.path[1:] if it.path[0] == "crate" else it.path
            names = [it.name]
            if it.name == "*":
                exported = (item.node for item in crate if item.module == path[:-1])
                public = (node for node in exported if text(node).startswith("pub"))
                names = [name for node in public for name in defined_names(node)]
            found |= dict.fromkeys(names, path[0] if path[0] in modules else None)
    return found | {name: name for name in modules}


def path_from_root(path: Segments, module: Segments) -> Segments:
    """`path`, as written in `module`, from the crate root. It is empty for a local name."""
    if path[0] == "crate":
        return path[1:]
    if path[0] != "super":
        return () if module else path
    while path[:1] == ("super",):
        path, module = path[1:], module[:-1]
    return (*module, *path)


def imports(source: Path) -> dict[tuple[str, str], list[str]]:
    """For each module and each other module that it imports, the places where it does."""
    file = source / "lib.rs" if (source / "lib.rs").exists() else source / "main.rs"
    crate = list(items(parse(file), (), file, source))
    owner = owners(crate)
    found = defaultdict(list)
    for item in crate:
        importers = item.module[:1] or defined_names(item.node)
        is_reexport = not item.module and item.node.type == "use_declaration"
        if not importers or is_reexport or item.node.type == "mod_item":
            continue
        for it in mentions(item.node):
            path = path_from_root(it.path, item.module)
            # At the root, a lowercase word may be a variable that has the name of a module.
            if not path or (len(it.path) == 1 and it.name.islower()):
                continue
            place = f"{item.file}:{it.line}: {'::'.join(it.path)}"
            if item.module and path[0] not in owner:
                raise Unreadable(f"{place}: cannot tell which module this is from")
            importer, imported = owner.get(importers[0]), owner.get(path[0])
            if importer and imported and imported != importer:
                found[importer, imported].append(place)
    return found


def report(directory: Path) -> Iterator[str]:
    """Each circle of the crate and its imports. Circles that share a module are shown as one."""
    places = imports(directory / "src")
    groups = networkx.strongly_connected_components(networkx.DiGraph(list(places)))
    for circle in sorted(sorted(group) for group in groups if len(group) > 1):
        yield f"{directory}: these modules import each other in a circle: {', '.join(circle)}"
        for importer, imported in sorted(places):
            if importer in circle and imported in circle:
                yield f"  {importer} -> {imported}"
                yield from (f"    {place}" for place in places[importer, imported])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    try:
        lines = [line for crate in sys.argv[1:] for line in report(Path(crate))]
    except (Unreadable, OSError) as error:
        sys.exit(str(error))
    sys.exit("\n".join(lines) or 0)
