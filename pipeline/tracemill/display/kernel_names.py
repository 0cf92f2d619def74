"""Plainer spellings of a demangled C++ kernel name, which can run to thousands of characters."""

import re

_CPP = re.compile(r"(?:void |[\w:]+(?:<.*>)? (?=\w+::)|(?=\w+::|\w+<|\w+\(.*\)$))(?=[\w:]+(?:[<(].*)?$)")
_ANONYMOUS = "(anonymous namespace)::"
_PARENTHESES = re.compile(r"\([^()]*\)")
_LAMBDA = re.compile(r"::(?:\{lambda#\d+\}|operator(?: const)?(?=::)|'lambda\d*')")
_NAMESPACE = re.compile(r"\b\w+::")
# Longer names are cut first, since the passes below are not linear.
_LONGEST = 4096


def plainer_forms(name: str) -> list[str]:
    """Ever shorter forms: without the return type and arguments, then without namespaces. Other text has one form."""
    text = name[:_LONGEST].replace(_ANONYMOUS, "")
    prefix = _CPP.match(text)
    if not prefix or not ("<" in text or text.endswith(")")):
        return [name]
    text = call = _without_arguments(text[prefix.end() :])
    # What is left in parentheses are casts, and the arguments of the functions that enclose a lambda.
    while (shorter := _PARENTHESES.sub("", text)) != text:
        text = shorter
    return [call, _NAMESPACE.sub("", _LAMBDA.sub("", text)).replace(" >", ">").replace(", ", ",")]


def _without_arguments(text: str) -> str:
    depth = 0
    for place in reversed(range(len(text))) if text.endswith(")") else ():
        depth += (text[place] == ")") - (text[place] == "(")
        if depth == 0:
            return text[:place]
    return text
