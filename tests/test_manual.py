"""The manual's links lead somewhere, it names every command, and its sessions print what they show."""

import re
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, chdir
from pathlib import Path

import click
import pytest
from rdflib import RDFS, Graph, URIRef

from dryframe.adapters.cli import dryframe as root
from tests.support.plant import dryframe
from tests.support.programs import need_program, run_program
from tests.support.server import free_ports, until

PROJECT = Path(__file__).parents[1]
DOCS = PROJECT / "docs"
PAGES = {path: path.read_text(encoding="utf-8") for path in (PROJECT / "README.md", *DOCS.rglob("*.md"))}
BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")
SETPOINT_ADVICE, FORECAST = PAGES[DOCS / "guides/advice.md"].split("## Forecast a batch")
# These start from the site that guides/training.md leaves.
LATER_GUIDES = {
    path.stem: text
    for path, text in (PAGES | {DOCS / "guides/advice.md": SETPOINT_ADVICE}).items()
    if "```console" in text and path.stem not in ("tutorial", "training")
}


def anchors(page):
    """The anchors of a page's headings, as GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", PAGES[page]))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_each_link_leads_to_a_file_and_a_heading():
    broken = []
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", text)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target.resolve())):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/[^)#]+\.md)\)", PAGES[PROJECT / "README.md"].partition("## Manual")[2])
    assert {PROJECT / path for path in listed} == set(DOCS.rglob("*.md"))


def test_each_file_that_the_manual_names_exists():
    path_pattern = r"`(?:pytest )?((?:ontology|kb|engine|adapters|tests)/[\w./-]*)[` ]"
    named = {path for text in PAGES.values() for path in re.findall(path_pattern, text)}
    modules = {module for text in PAGES.values() for module in re.findall(r"-m (tests(?:\.[a-z_]+)+)\b(?!\.)", text)}
    named |= {module.replace(".", "/") + ".py" for module in modules}
    named.remove("engine/models/constant/__init__.py")  # the reader of extending.md creates it
    assert len(named) > 10
    assert not [path for path in named if not (PROJECT / path).exists()]


def test_each_page_that_the_source_names_exists():
    layers = ("ontology", "kb", "engine", "adapters")
    sources = [path for layer in layers for kind in ("*.py", "*.html") for path in (PROJECT / layer).rglob(kind)]
    named = {page for path in sources for page in re.findall(r"docs/[\w/-]+\.md", path.read_text(encoding="utf-8"))}
    assert named
    assert not [page for page in named if not (PROJECT / page).exists()]


@pytest.mark.parametrize("turtle_file", ["classes", "units"])
def test_the_ontology_reference_lists_what_is_shipped(turtle_file):
    graph = Graph().parse(PROJECT / "ontology" / f"{turtle_file}.ttl")
    terms = graph.subjects(RDFS.subClassOf if turtle_file == "classes" else URIRef("urn:dryframe:ontology#unit_factor"))
    names = {str(label) for term in terms for label in graph.objects(term, RDFS.label)}
    assert len(names) > 20
    assert names <= set(re.findall(r"`([^`\n]+)`", PAGES[DOCS / "reference/ontology.md"]))


def commands(group, prefix=""):
    """Yield the full name and the object of every command in a group."""
    for name, command in group.commands.items():
        if not isinstance(command, click.Group) or command.invoke_without_command:
            yield prefix + name, command
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")


def test_the_command_reference_has_every_command_and_only_options_that_exist():
    first_cells = re.findall(r"(?m)^\| (`.*?) \| ", PAGES[DOCS / "reference/commands.md"].partition("## Python")[0])
    known, named = dict(commands(root)), set()
    for usage in re.findall(r"`([^`]+)`", " ".join(first_cells)):
        name = max((name for name in known if f"{usage} ".startswith(f"{name} ")), key=len, default=usage)
        named.add(name)
        options = {
            option for parameter in known[name].params for option in (*parameter.opts, *parameter.secondary_opts)
        }
        assert set(re.findall(r"--[\w-]+", usage)) <= options, usage
    assert named == set(known)


def steps(block):
    """Yield the words of each `$` command in a block, and the output that is shown below it."""
    for step in re.split(r"(?m)^\$ ", block.replace("\\\n", ""))[1:]:
        command, _, shown = step.partition("\n")
        yield shlex.split(command), shown


def missing_lines(shown, output):
    """The lines of `shown` that `output` lacks, but for figures, versions and column widths. `…` matches anything."""

    def shape(line):
        line = re.sub(r"@[0-9a-f]{12}|[-+]?\d[\d.,]*", "0", line)
        return " ".join(re.sub(r"--+", "--", line).split())

    printed = [shape(line) for line in output.splitlines()]
    patterns = {line: ".*".join(map(re.escape, shape(line).split("…"))) for line in shown.splitlines()}
    return [line for line, pattern in patterns.items() if not any(re.fullmatch(pattern, real) for real in printed)]


def test_shown_output_may_differ_in_figures_but_not_in_words():
    output = "oats@3f9a1c0b22de is active.\nrows  bias\n----  -----\n1,204  -0.25\n"
    assert not missing_lines("oats@000000000000 is …\n--- ---\n17 +0.1", output)
    assert missing_lines("oats@3f9a1c0b22de is retired.\nrows", output) == ["oats@3f9a1c0b22de is retired.", "rows"]


def run_step(words, shown):
    done = dryframe(".", *words)
    assert not missing_lines(shown, done.err + done.out), f"{shlex.join(words)}\n{done.err}{done.out}"


def run_session(text, folder):
    """Run the commands of a page's `console` blocks in a folder, and compare their output with the page's."""
    session = [step for kind, block in BLOCK.findall(text) if kind == "console" for step in steps(block)]
    assert session
    with chdir(folder):
        for (program, *words), shown in session:
            assert program == "dryframe"
            run_step(words, shown)


def test_the_guides_print_what_they_show(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LOGNAME", "engineer")
    trained = tmp_path_factory.mktemp("training")
    run_session(PAGES[DOCS / "guides/training.md"], trained)
    for name, text in LATER_GUIDES.items():
        run_session(text, shutil.copytree(trained, tmp_path_factory.mktemp(name), dirs_exist_ok=True))


@pytest.mark.long
def test_the_forecast_prints_what_the_guide_shows(tmp_path):
    run_session(FORECAST, tmp_path)


def test_the_tutorial(tmp_path):
    need_program("mbpoll")
    text = PAGES[DOCS / "tutorial.md"].replace("--plc opcua", "--plc opcua --port 4841")
    ports = dict(zip(("4841", "5020", "8000"), map(str, free_ports(3)), strict=True))
    text = re.sub(r"\b(?:4841|5020|8000)\b", lambda port: ports[port[0]], text)
    terminals = []

    def leave_running(words, shown):
        command = [sys.executable, "-u", "-c", "from dryframe.adapters.cli import main; main()", *words]
        process = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        stack.callback(process.kill)
        terminals.append(lines := [])
        threading.Thread(target=lambda: [lines.append(line) for line in process.stdout], daemon=True).start()
        until(lambda: not missing_lines(shown, "".join(lines)) and re.search("truly|Listening", "".join(lines)), 180)

    with chdir(tmp_path), ExitStack() as stack:
        for kind, block in BLOCK.findall(text):
            if kind == "yaml":
                Path("site.yaml").write_text(Path("site.yaml").read_text("utf-8") + block, "utf-8")
            elif kind == "text":
                estimate = until(lambda: re.search(r"truly (\S+), estimated ([\d.]+) ", "".join(terminals[0])), 180)
                assert abs(float(estimate[1]) - float(estimate[2])) < 1
            for (program, *words), shown in steps(block):
                if program == "mbpoll":
                    output = run_program(program, *words, check=True).stdout
                    assert abs(float(output.split()[-1]) - float(estimate[1])) < 1
                elif "serve" in words or "--plc" in words:
                    leave_running(words, shown)
                else:
                    run_step(words, shown)
