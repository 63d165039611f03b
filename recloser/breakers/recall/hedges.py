"""The words without which a statement would say more than it did."""

import re

CONDITION = "condition"

# A memory must keep every kind that its statement has: "will" does not stand in for "if".
_KINDS = {
    CONDITION: r"if|unless|whether|provided|assuming|supposing|depend(?:s|ing)|in case|as long as"
    r"|as soon as|(?:once|when)(?= (?:i|we|my|they|s?he|the user)\b)|wenn|falls|sofern|sobald",
    "future": r"will|going to|gonna|plan(?:s|ned|ning)?|intend(?:s|ed)?|werde|wird",
    "wish": r"would|should|wish(?:es|ed)?|hop(?:e[sd]?|ing|efully)|want(?:s|ed)?|dream(?:s|ing)?"
    r"|tr(?:y|ies|ying) to|möchte|würde",
    "doubt": r"might|(?-i:may)|could|maybe|perhaps|probably|possibly|(?:un)?likely|unsure|not sure"
    r"|(?:think|believe|guess|suppose|suspect|doubt|seem|wonder|consider)(?:e?s|ing)?|thought"
    r"|vielleicht|wahrscheinlich|glaub[et]",
    # What the speaker says is no report.
    "report": r"(?<!\bi )(?<!\bwe )(?<!user )(?:says?|said|tells|told|claim(?:s|ed)?"
    r"|mention(?:s|ed)|stated|insist(?:s|ed)|wrote|sagte?)|heard?|according|apparently|allegedly"
    r"|reportedly|supposedly|rumou?r(?:s|ed)?|angeblich",
    "ended": r"used(?= to)|former(?:ly)?|stopped|quits?|until|früher",
    "limit": r"almost|nearly|except",
    "denial": r"false|untrue|den(?:y|ies|ied)|pretend(?:s|ed)?",
}
_PATTERNS = {kind: re.compile(rf"(?i)\b(?:{each})\b") for kind, each in _KINDS.items()}
_HOLDER = re.compile(
    r"(?i)\b(\w+) (?:says|said|tells|told|claims|claimed|thinks|thought|believes|suspects|wants"
    r"|hopes|wishes|sagt|glaubt)\b"
)


def hedges(text: str) -> set[str]:
    found = {kind for kind, pattern in _PATTERNS.items() if pattern.search(text)}
    return found | {"future"} if "wish" in found else found  # "hope I will" is "hopes to"


def holders(text: str) -> str:
    """Whose report, belief or wish it is."""
    return " ".join(_HOLDER.findall(text))
