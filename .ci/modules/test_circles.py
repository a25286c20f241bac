"""Runs the check on small crates."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).with_name("circles.py")


def check(directory, files):
    """The exit status and the output for a crate in which `a` imports `b`, plus `files`."""
    base = {"lib.rs": "mod a; mod b;\n", "a.rs": "use crate::b::B;\npub struct A;\n", "b.rs": ""}
    for name in base | files:
        path = directory / "demo/src" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(base.get(name, "") + files.get(name, ""))
    command = [sys.executable, CHECK, "demo"]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    "files",
    [
        {"b.rs": "use crate::a::A;"},
        {"b.rs": "use crate::{b::{self, B as C}, a::{self}};"},
        {"b.rs": "use super::a::*;"},
        {"b.rs": "fn f() -> Vec<crate::a::A> { Vec::<u8>::new() }"},
        {"b.rs": 'fn f() { println!("{:?}", crate::a::A); }'},
        {"b.rs": "macro_rules! m { () => { $crate::a::A }; }"},
        {"b.rs": 'struct B { #[serde(with = "crate::a")] field: u8 }'},
        {"b.rs": "mod inner { use super::super::a::A; }"},
        {"b.rs": "mod inner;", "b/inner.rs": "use super::super::a::A;"},
        {"b.rs": "mod inner;", "b/inner/mod.rs": "use crate::a::A;"},
        {"b.rs": "#[cfg(test)] mod tests;\nuse crate::a::A;"},
        {"b.rs": "use crate::A;", "lib.rs": "pub use a::A;"},
        {"b.rs": "use super::Other;", "lib.rs": "use crate::a::{A as Other};"},
        {"b.rs": "use crate::A;", "lib.rs": "pub use self::a::*; pub use b::*;"},
        {"b.rs": "use crate::Alias;", "lib.rs": "type Alias = Vec<a::A>;"},
        {"b.rs": "use crate::S;", "lib.rs": "use a::A; struct S; impl S { fn f(_: A) {} }"},
    ],
    ids=str,
)
def test_a_circle_is_found_however_the_import_is_written(tmp_path, files):
    status, output = check(tmp_path, files)
    assert status == 1
    assert output.splitlines()[0].endswith(" a, b")


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"b.rs": "/// See [`crate::a::A`].\npub(crate) struct B; // crate::a::A"},
        {"b.rs": 'const TEXT: &str = "crate::a::A";'},
        {"b.rs": "#[cfg(test)]\n/// Tests.\nmod tests { use crate::a::A; }"},
        {"b.rs": "mod a {} mod inner { use super::a; }"},
        {"b.rs": "use crate::Url;", "lib.rs": "pub use url::Url;"},
        {"b.rs": "use crate::double;", "lib.rs": "fn double(a: u8) -> u8 { a * 2 }"},
    ],
    ids=str,
)
def test_layers_pass(tmp_path, files):
    assert check(tmp_path, files) == (0, "")


def test_each_circle_is_named_with_its_imports(tmp_path):
    files = {
        "lib.rs": "mod c; mod d; mod e; pub use a::A;",
        "b.rs": "use crate::{c, d};",
        "c.rs": "\nuse crate::A;",
        "d.rs": "use super::e;",
        "e.rs": "use super::d;",
    }
    assert check(tmp_path, files)[1].splitlines() == [
        "demo: these modules import each other in a circle: a, b, c",
        "  a -> b",
        "    demo/src/a.rs:1: crate::b::B",
        "  b -> c",
        "    demo/src/b.rs:1: crate::c",
        "  c -> a",
        "    demo/src/c.rs:2: crate::A",
        "demo: these modules import each other in a circle: d, e",
        "  d -> e",
        "    demo/src/d.rs:1: super::e",
        "  e -> d",
        "    demo/src/e.rs:1: super::d",
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("use super::*;", "b.rs:1: super::*: cannot tell"),
        ("use crate::MadeByAMacro;", "b.rs:1: crate::MadeByAMacro: cannot tell"),
        ("fn f( {", "b.rs cannot be parsed"),
        ("mod absent;", "b/absent.rs"),
    ],
)
def test_what_cannot_be_followed_fails(tmp_path, source, message):
    status, output = check(tmp_path, {"b.rs": source})
    assert status == 1
    assert message in output
