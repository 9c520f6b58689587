"""Two types of one name link without a word, and then share their destructors."""

import re
from collections import defaultdict

from harness import ROOT, ToolCase

NAMESPACE = re.compile(r"^namespace ([\w:]+) \{", re.MULTILINE)
DEFINITION = re.compile(r"^(?:struct|class|enum class) (\w+) [{:]", re.MULTILINE)


class TypeNamesTest(ToolCase):
    def test_no_two_headers_define_the_same_type(self):
        headers = defaultdict(set)
        for folder in "compiler", "models", "runtime", "support", "tools":
            for header in (ROOT / folder).rglob("*.h"):
                _, *parts = NAMESPACE.split(header.read_text(encoding="utf-8"))
                for namespace, text in zip(parts[::2], parts[1::2], strict=True):
                    for name in DEFINITION.findall(text):
                        headers[f"{namespace}::{name}"].add(str(header.relative_to(ROOT)))
        self.assertIn("lmc::Value", headers)
        self.assertEqual({name: each for name, each in headers.items() if len(each) > 1}, {})
