"""What lint-imports cannot see: shared code that speaks for one scheduler."""

import ast
import re

from tests.helpers import ROOT

SOURCE = ROOT / "logmine"
# The schedulers' own folders, and the help and usage errors that tell users what to give.
MAY_NAME = re.compile(r"schedulers/(?!shared|base)|cli/(?!run|stderr|answering)|library")


def test_no_shared_module_words_a_message_for_one_scheduler():
    found = []
    for path in (each for each in SOURCE.rglob("*.py") if not MAY_NAME.match(str(each.relative_to(SOURCE)))):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {each.value for each in nodes if isinstance(each, ast.Expr)}
        texts = [str(each.value) for each in nodes if isinstance(each, ast.Constant) and each not in docstrings]
        found += [(path.name, text) for text in texts if re.search("Marathon|Mesos|YuniKorn|Kubernetes|kubectl", text)]
    assert found == []
