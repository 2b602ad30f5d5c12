"""The manual names all that the product has, its links lead somewhere, and its transcripts are true."""

import json
import re
import shlex
import subprocess
import sys
from functools import cache

import pytest
from manual import PAGES, blocks, prose, read

from scripts import template
from scripts.runtime import BINARY, ROOT

MOST_WORDS = 16_000
# From nothing to scaling in production.
THE_WAY = ["README.md", "docs/start.md", "docs/scale/switching-on.md", "docs/scale/moving-tasks.md", "docs/on-call.md"]
MOST_WORDS_ON_THE_WAY = 4_000


def source(folder="src"):
    """The product's code, without its unit tests."""
    files = (path for path in sorted((ROOT / folder).rglob("*.rs")) if "tests" not in (path.stem, path.parent.name))
    return "\n".join(re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", read(path))[0] for path in files)


def named(text):
    return set(re.findall(r"`([^`\n]+)`", text))


def variants(enum):
    """As serde writes them."""
    for attributes, name in re.findall(r"^((?:    #\[serde.*\n)*)    ([A-Z]\w*)", enum, re.MULTILINE):
        if renamed := re.search(r'rename = "(\w+)"', attributes):
            yield renamed[1]
        elif "untagged" not in attributes:
            yield re.sub(r"\B[A-Z]", r"_\g<0>", name).lower()


def reasons():
    holds = re.findall(r'#\[serde\(tag = "reason".*?\n\}', source(), re.DOTALL)
    skips = re.findall(r"pub enum Reason \{.*?\n\}", source("src/ops/wake"), re.DOTALL)
    findings = re.findall(r'Finding::new\(\s*"(\w+)"', source())
    return {name for enum in holds + skips for name in variants(enum)} | set(findings)


def tags():
    # The replicas' settings tell a misspelt tag by these beginnings.
    return set(re.findall(r'"(aot_(?!state_)\w+|cluster_name)"', source())) - {"aot_replica", "aot_target"}


def variables():
    return set(re.findall(r'reader\s*\.\w+\(\s*"([A-Z_]+)"', source("src/cluster/settings")))


def parameters():
    return set(template.load(template.TEMPLATE)["Parameters"])


def alarms():
    resources = template.load(template.TEMPLATE)["Resources"]
    return {name for name, resource in resources.items() if resource["Type"] == "AWS::CloudWatch::Alarm"}


def metrics():
    return set(re.findall(r'"([A-Z]\w+)"', read("src/room/metrics/table.rs")))


def policies():
    return {path.name for path in (ROOT / "examples/iam").glob("*.json")} - {"function-trust.json"}


def actions():
    events = (json.loads(read(path)) for path in (ROOT / "events").glob("*.json"))
    return {event["action"] for event in events if "action" in event}


@pytest.mark.parametrize(
    ("names", "one_of_them", "page"),
    [
        (reasons, "on_demand_base", "docs/reference/reasons.md"),
        (tags, "aot_target_cpu", "docs/reference/settings.md"),
        (variables, "DD_SITE", "docs/reference/settings.md"),
        (parameters, "AllowScaling", "docs/reference/settings.md"),
        (metrics, "WaitingTasks", "docs/reference/metrics.md"),
        (policies, "scaling.json", "docs/reference/grants.md"),
        (actions, "reserve", "docs/reference/events.md"),
        (alarms, "HeartbeatAlarm", "docs/on-call.md"),
    ],
)
def test_the_reference_has_every_name(names, one_of_them, page):
    assert one_of_them in names(), "the names are no longer found where this test looks"
    assert names() - named(prose(page)) == set()


def test_the_reference_has_every_command(cli):
    commands = set(re.findall(r"^  ([a-z]+)  ", cli("--help"), re.MULTILINE)) - {"help"}
    assert "explain" in commands
    assert commands - {words.split()[0] for words in named(prose("docs/reference/commands.md"))} == set()


def test_all_stored_state_is_described():
    stored = set(re.findall(r'const \w+: &str = "(aot_state_\w+)"', source()))
    described = {name.rstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ") for name in named(prose("docs/internals/architecture.md"))}
    assert "aot_state_drain" in stored
    assert stored - described == set()


def test_the_manual_names_no_tag_reason_or_flag_that_is_gone(cli):
    manual = "\n".join(map(read, PAGES))
    assert set(re.findall(r"aot_(?!state_)[a-z_]+", manual)) - tags() == set()
    first_cells = re.findall(r"^\|(.*?)\|", read("docs/reference/reasons.md"), re.MULTILINE)
    assert named(" ".join(first_cells)) - reasons() == set()

    usage = cache(lambda command: cli(command, "--help"))
    for command, rest in re.findall(r"(?:^|[ `'])ecs-headroom ([a-z]+)([^`\n#&']*)", manual, re.MULTILINE):
        for flag in re.findall(r"--[a-z-]+", rest):
            assert flag in usage(command), f"{command} {flag}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(folder, link, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!https://)([^)]+)\)", prose(page))
    assert [link for link in links if is_broken(page.parent, link, page)] == []


def test_each_page_or_example_that_a_message_or_comment_names_is_there():
    folders = ("src", "scripts", "benches", "terraform", "examples", ".github")
    endings = (".rs", ".py", ".tf", ".json", ".yaml", ".yml", ".sh", ".html")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in endings]
    text = "\n".join(map(read, [*files, "template.yaml", "Makefile"]))
    links = set(re.findall(r"\b(?:docs|examples)/[\w/-]+\.\w+(?:#[\w-]+)?", text))
    assert "examples/iam/scaling.json" in links
    assert [link for link in links if is_broken(ROOT, link)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link for link in re.findall(r"\]\(([^)#]+)", read("README.md"))}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_the_manual_stays_short():
    assert sum(len(read(page).split()) for page in PAGES) <= MOST_WORDS
    assert sum(len(read(page).split()) for page in THE_WAY) < MOST_WORDS_ON_THE_WAY


def transcripts():
    for page in PAGES:
        for block in blocks(page, "console"):
            for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                command, _, shown = step.partition("\n")
                yield shlex.split(command, comments=True), shown


def is_excerpt(shown, printed):
    """A line of three dots stands for any lines."""
    parts = re.split(r"^\.\.\.\n", shown, flags=re.MULTILINE)
    return re.fullmatch(r"(?:.*\n)*?".join(map(re.escape, parts)), printed) is not None


def test_an_excerpt_may_leave_out_only_whole_lines_and_only_where_it_says_so():
    assert is_excerpt("a\n...\nd\n", "a\nb\nc\nd\n")
    assert not is_excerpt("a\nd\n", "a\nb\nd\n")
    assert not is_excerpt("...\n4\n", "a\n14\n")


@pytest.mark.parametrize(
    ("words", "shown"), [pytest.param(words, shown, id=" ".join(words[:2])) for words, shown in transcripts()]
)
def test_each_transcript_is_what_is_printed(words, shown, tmp_path, monkeypatch):
    if words == ["make", "test"]:
        assert "make test" in read(".ci/run").splitlines()
        return
    monkeypatch.delenv("COLUMNS", raising=False)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    if words == ["make", "run"]:
        command, folder = [sys.executable, "-m", "scripts.run", "events/schedule.json"], ROOT
    else:
        assert words[0] == "ecs-headroom"
        command, folder = [BINARY, *words[1:]], tmp_path

    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=900, check=False)

    assert is_excerpt(shown, done.stdout), f"it now prints:\n{done.stdout}{done.stderr}"
    for chart in tmp_path.glob("*.svg"):
        is_current = read(chart) == read(f"docs/images/{chart.name}")
        assert is_current, f"draw docs/images/{chart.name} again, with this command"


def test_the_readmes_figures_are_those_of_the_transcript():
    (shown,) = (shown for words, shown in transcripts() if "examples/services.csv" in words)
    rows = re.findall(r"^  (?:headroom|provider) (\w+) +(\d+) +\S+ +\S+ +\S+ +([\d.]+)", shown, re.MULTILINE)
    table = re.findall(r"^\| .*[= ](\w+)`? \| ([\d.]+) \| (\d+) \|$", read("README.md"), re.MULTILINE)
    assert rows
    assert {(setting, waited, hours) for setting, hours, waited in table} == set(rows)
