"""Each relative link in the Markdown pages leads to a file, and to a heading if it names one."""

import re
from pathlib import Path

from harness import ROOT, ToolCase

FENCED_CODE = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")


def prose(page: Path) -> str:
    return FENCED_CODE.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> list[str]:
    broken = []
    for path, anchor in RELATIVE_LINK.findall(re.sub("`[^`\n]*`", "", prose(page))):
        target = page.parent / path if path else page
        if not target.exists():
            broken.append(path)
        elif anchor and anchor not in anchors(target):
            broken.append(f"{path}#{anchor}")
    return broken


class LinksTest(ToolCase):
    def test_every_link_resolves(self) -> None:
        pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "schema/README.md"]
        broken = [f"{page.name}: {link}" for page in pages for link in broken_links(page)]
        self.assertEqual(broken, [])

    def test_the_readme_links_every_page(self) -> None:
        linked = {ROOT / path for path, _ in RELATIVE_LINK.findall(prose(ROOT / "README.md"))}
        self.assertEqual(set(ROOT.glob("docs/*.md")) - linked, set())

    def test_a_missing_file_or_heading_is_found(self) -> None:
        self.write("b.md", "## NVIDIA's `lib`\n```sh\n# comment\n```\n")
        self.write("a.md", "[`a`](b.md#nvidias-lib) [b](b.md#comment) [c](c.md) `f[0](x)` [d](#d)")
        self.assertEqual(broken_links(self.folder / "a.md"), ["b.md#comment", "c.md", "#d"])
