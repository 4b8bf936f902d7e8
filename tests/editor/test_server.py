"""`pclang lsp` in its own process, driven over stdio by pygls's client."""

import asyncio
import re
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from pclang.cli import main

# U+2028 and a form feed end a line for `str.splitlines`, but not for an editor.
WEATHER = """\
# Météo \u2028 \f 🌧
var `🌧 pluie`: bool
var Ciel: {"dégagé", "🌩"}
var Roll[3]: range(1, 4)
let mean = 2 * 6
let rolls = prod([Roll[i] = i + 1] for i in range(3))
let day(wet, i) = [`🌧 pluie` = wet] * Categorical(Ciel | p=[0.5, 0.5]) * rolls
circuit météo = 0.3 * day(true, mean) + 0.7 * day(false, mean)
assert P(`🌧 pluie` = true | Ciel = "🌩") > 0
"""
UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Editor:
    def __init__(self, runner, encoding):
        self.client, self.published = LanguageClient("test", "1"), asyncio.Queue()
        self.codec, self.width = UNITS[encoding]
        self.run = lambda call: runner.run(asyncio.wait_for(call, 120))
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.put_nowait(params)
        )
        self.run(self.client.start_io(sys.executable, "-m", "pclang", "lsp", "--stdio"))
        general = types.GeneralClientCapabilities(position_encodings=[encoding])
        self.ask("initialize", types.InitializeParams(types.ClientCapabilities(general=general)))
        self.uri, self.version = None, 0

    def ask(self, method, params):
        return self.run(getattr(self.client, f"{method}_async")(params))

    def open(self, text, uri=None):
        """A `^` in the text is the cursor."""
        self.version += 1
        self.uri, self.text = uri or f"untitled:{self.version}", text.replace("^", "")
        self.identifier, self.cursor = (
            types.TextDocumentIdentifier(self.uri),
            self.position(max(text.find("^"), 0)),
        )
        item = types.TextDocumentItem(self.uri, "pclang", self.version, self.text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return self.diagnostics()

    def type(self, text):
        self.version, self.text = self.version + 1, text
        identifier = types.VersionedTextDocumentIdentifier(version=self.version, uri=self.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(identifier, [change]))

    def diagnostics(self):
        while True:
            params = self.run(self.published.get())
            if params.uri == self.uri and params.version in (self.version, None):
                return list(params.diagnostics)

    def position(self, offset):
        lines = re.split(r"\r\n?|\n", self.text[:offset])
        return types.Position(len(lines) - 1, len(lines[-1].encode(self.codec)) // self.width)

    def offsets(self, stretch):
        positions = [self.position(offset) for offset in range(len(self.text) + 1)]
        return positions.index(stretch.start), positions.index(stretch.end)

    def under(self, stretch):
        return self.text[slice(*self.offsets(stretch))]

    def edited(self, edits):
        text = self.text
        for (start, end), new in sorted(((self.offsets(e.range), e.new_text) for e in edits), reverse=True):
            text = text[:start] + new + text[end:]
        return text

    def hover(self, text):
        self.open(text)
        found = self.ask("text_document_hover", types.HoverParams(self.identifier, self.cursor))
        return found and (self.under(found.range), found.contents.value)

    def definition(self, text):
        """The text from the definition to the end of its line."""
        self.open(text)
        found = self.ask("text_document_definition", types.DefinitionParams(self.identifier, self.cursor))
        return found and self.text[self.offsets(found.range)[0] :].split("\n")[0]

    def completions(self, text):
        self.open(text)
        items = self.ask("text_document_completion", types.CompletionParams(self.identifier, self.cursor))
        return {item.label: item for item in items}

    def fixes(self, stretch):
        params = types.CodeActionParams(self.identifier, stretch, types.CodeActionContext([]))
        return self.ask("text_document_code_action", params)

    def format(self, text):
        self.open(text)
        params = types.DocumentFormattingParams(self.identifier, types.FormattingOptions(4, True))
        return self.ask("text_document_formatting", params)


@contextmanager
def session(encoding):
    with asyncio.Runner() as runner:
        editor = Editor(runner, encoding)
        try:
            yield editor
        finally:
            editor.ask("shutdown", None)
            editor.client.exit(None)
            editor.run(editor.client.stop())


@pytest.fixture(scope="module")
def editor():
    with session("utf-16") as editor:
        yield editor


def at(before, after=""):
    assert before + after in WEATHER
    return WEATHER.replace(before + after, f"{before}^{after}", 1)


@pytest.mark.parametrize("encoding", UNITS)
def test_a_typo_is_marked_as_it_is_typed_and_a_quick_fix_mends_it(encoding):
    with session(encoding) as editor:
        assert editor.open(WEATHER) == []
        editor.type("var")
        editor.type(WEATHER.replace("Categorical(Ciel", "Categorical(Ciell"))
        (found,) = editor.diagnostics()
        assert (found.code, editor.under(found.range)) == ("undefined-name", "Ciell")
        assert "did you mean `Ciel`?" in found.message
        assert not editor.fixes(types.Range(editor.position(0), editor.position(0)))
        (fix,) = editor.fixes(types.Range(found.range.start, found.range.start))
        assert not fix.is_preferred
        editor.type(editor.edited(fix.edit.changes[editor.uri]))
        assert (editor.text, editor.diagnostics()) == (WEATHER, [])


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_notes_point_at_the_other_places(editor, line_end):
    lines = [
        "\ufeffvar `😀`, B: bool let one = [`😀` = 1]",
        "circuit c = 0.5 * one",
        " + 0.5 * [`😀` = 0] * [B = 0]",
    ]
    (found,) = editor.open(line_end.join(lines))
    assert (found.code, found.severity) == ("not-smooth", types.DiagnosticSeverity.Error)
    assert any("one" in editor.under(note.location.range) for note in found.related_information)
    assert editor.under(editor.open(lines[0].replace("B", "`😀`"))[-1].range) == "`😀`"


def test_warnings_follow_the_nearest_settings(editor, tmp_path):
    uri = (tmp_path / "é 😀.pc").as_uri()
    (found,) = editor.open(WEATHER + "let spare = 1\n", uri)
    assert (found.code, found.severity) == ("unused-definition", types.DiagnosticSeverity.Warning)
    (fix,) = editor.fixes(found.range)
    assert (fix.is_preferred, editor.edited(fix.edit.changes[uri])) == (True, WEATHER)
    for settings, codes in [('ignore = ["unused-definition"]', []), ("[", ["configuration", found.code])]:
        (tmp_path / "pclang.toml").write_text(settings)
        editor.client.text_document_did_save(types.DidSaveTextDocumentParams(editor.identifier))
        assert [each.code for each in editor.diagnostics()] == codes
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(editor.identifier))
    assert editor.diagnostics() == []


def test_hover_gives_a_nodes_scope_and_properties(editor):
    scope = "Scope: `🌧 pluie`, `Ciel`, `Roll[0]`, `Roll[1]`, `Roll[2]`"
    proved = "Properties: smooth, decomposable, structured, deterministic"
    assert editor.hover(at("circuit mé")) == ("météo", f"**Sum of 2 terms**\n\n{scope}\n\n{proved}")
    word, text = editor.hover(at("0.3 * d"))
    assert (word, text.splitlines()[1]) == ("day", "let day(wet, i)")
    assert f"2 nodes. The last, in `day(false, 12)`:\n\n**Product of 3 factors**\n\n{scope}" in text
    assert (
        "not deterministic (two terms overlap at"
        in editor.hover(at("mean) ", "+").replace("false", "true"))[1]
    )
    assert editor.hover("var A, B: bool circuit c = 0.5 * [A = 1] ^+ 0.5 * [B = 1]")[1].endswith(
        "not smooth, decomposable"
    )
    assert "Nothing is proved" in editor.hover(at("circuit mé").replace("0.5, 0.5", "0.5, 0.9"))[1]


@pytest.mark.parametrize(
    ("before", "shown"),
    [
        ("= true | Ci", 'var Ciel: {"dégagé", "🌩"}'),
        ("P(`🌧 pl", "var `🌧 pluie`: bool"),
        ("prod([Ro", "var Roll[3]: range(1, 4)"),
        ("day(true, me", "let mean = 12"),
        ("Categ", "Categorical(X | p=…)"),
        ("assert P", "P(EVENT | EVENT)"),
    ],
)
def test_hover_on_a_name(editor, before, shown):
    assert editor.hover(at(before))[1].splitlines()[1] == shown


def test_go_to_definition(editor):
    assert editor.definition(at("= true | Ci")).startswith("Ciel: {")
    assert editor.definition(at("0.5]) * rolls")).startswith("rolls = prod")
    assert editor.definition(at("pluie` = w")).startswith("wet, i) =")
    assert editor.definition(at("Roll[i")) == "i in range(3))"
    assert editor.definition("let a = [^j for i, (j, k) in pairs]") == "j, k) in pairs]"
    assert editor.definition("let i = 3 let a = [i for i in range(^i)]").startswith("i = 3")
    assert editor.definition("var E: bool circuit c = [E = 1] assert E(^E) > 0").startswith("E: bool")
    assert editor.definition("var E: bool circuit c = [E = 1] assert ^E(E) > 0") is None
    assert editor.definition("var X: real let f(sd) = Normal(X | mean=0, s^d=sd)") is None
    assert editor.definition(at("# Mé")) is editor.hover(at("# Mé")) is None


def test_completion(editor):
    names = editor.completions(WEATHER + "let f(a) = sum(2 * ^ for k in range(3)")
    assert {"a", "k", "day", "`🌧 pluie`", "Normal", "normalize", "if"} <= set(names)
    assert "wet" not in names
    assert list(editor.completions(WEATHER + "let f = Normal(X | mean=max(1, 2), ^")) == [
        "sd=",
        "low=",
        "high=",
    ]
    assert list(editor.completions(WEATHER + "let f = [Roll[0] = ^"))[:3] == list("123")
    assert not editor.completions(at("# Mé"))
    for typed, label, done in [
        ('assert P(`🌧 pluie`, Ciel not in {"🌩", "d^"})', '"dégagé"', '{"🌩", "dégagé"})'),
        ("assert P(`🌧^", "`🌧 pluie`", "P(`🌧 pluie`"),
        ("let `😀` = 2 * rol^ * 3", "rolls", "2 * rolls * 3"),
    ]:
        item = editor.completions(WEATHER + typed)[label]
        assert editor.edited([item.text_edit]).endswith(done)


def test_names_and_mistakes_are_followed_into_imported_files(editor, tmp_path):
    part, main = tmp_path.resolve() / "sky.pc", (tmp_path / "main.pc").as_uri()
    part.write_text("let chance = 0.3\nvar Rain: bool ~ Bernoulli(p=chance)\ncircuit sky\n")
    text = 'import sky = "sky.pc"\nvar Wet: bool ~ Bernoulli(p=sky.chance if Rain else 0)\ncircuit c = sky\n'
    for word, line in [("chance", 0), ("Rain", 1), ("sky.chance", 0)]:
        assert editor.open(text.replace(word, f"^{word}"), main) == []
        found = editor.ask(
            "text_document_definition", types.DefinitionParams(editor.identifier, editor.cursor)
        )
        assert (found.uri, found.range.start.line) == (part.as_uri(), line)
    editor.open(text.replace("sky.chance", "sky.ch^ance"), main)
    place = editor.identifier, editor.cursor
    assert "0.3" in editor.ask("text_document_hover", types.HoverParams(*place)).contents.value
    items = editor.ask("text_document_completion", types.CompletionParams(*place))
    assert {"chance"} <= {item.label for item in items} <= {"chance", "Rain", "sky"}
    part.write_text(part.read_text().replace("p=chance", "p=chanse"))
    (found,) = editor.open(text, main)
    assert editor.under(found.range) == '"sky.pc"'
    assert found.related_information[0].location.uri == part.as_uri()


def test_formatting(editor):
    tidy = "var `😀`: bool\ncircuit c = [`😀` = true]  # 😀 \u2028 😀\n"
    assert editor.edited(editor.format("var `😀`:bool\ncircuit c=[`😀`=true]# 😀 \u2028 😀")) == tidy
    assert not editor.format(tidy)
    assert editor.format("var  A:") is None


def test_every_place_in_a_broken_file_gets_an_answer(editor):
    editor.open(
        'in { var A: {"x"} let f(a = [A = "\\q] `\\q` = Normal(A | p=1) ]) circuit c = f(1) * [A = 2] * g\r\n'
    )
    for line, character in [*((0, character) for character in range(len(editor.text) + 2)), (1, 0), (5, 5)]:
        place = editor.identifier, types.Position(line, character)
        editor.ask("text_document_hover", types.HoverParams(*place))
        editor.ask("text_document_definition", types.DefinitionParams(*place))
        items = editor.ask("text_document_completion", types.CompletionParams(*place))
    assert "circuit" in [item.label for item in items]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    result = CliRunner().invoke(main, ["lsp"])
    assert (result.exit_code, "`lsp` extra" in result.output) == (2, True)
