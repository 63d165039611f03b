"""An answer's text as it arrives, for a reader: without the reasoning that may lead it."""

from collections.abc import Callable

from recloser.activities.models.completion import Completion
from recloser.breakers.judging.outputs.answers import (
    closes_reasoning,
    may_open_reasoning,
    without_reasoning,
)

# Searching all of a long reasoning again for each piece would take quadratic time.
_RECENT_PIECES = 100
# So would a flood of white space or of tags. Text then waits, to be read this often at most.
_MOST_READINGS, _SPARE_CHARACTERS = 20, 10_000


class LiveText:
    def __init__(self, on_text: Callable[[str], object]) -> None:
        self._on_text = on_text
        self._seen = 0
        self._may_read = _SPARE_CHARACTERS
        self._held: list[str] = []
        self._is_reasoning = self._has_begun = False

    def update(self, completion: Completion) -> None:
        new, self._seen = "".join(completion.text[self._seen :]), len(completion.text)
        if not new:
            return
        self._held.append(new)
        self._may_read += _MOST_READINGS * len(new)
        if self._may_read < 0 and not self._has_begun:
            return
        if self._is_reasoning and not closes_reasoning("".join(self._held[-_RECENT_PIECES:])):
            return
        text = "".join(self._held)
        if not self._has_begun:
            self._may_read -= len(text)
            text = without_reasoning(text)
            self._is_reasoning = not text
            if may_open_reasoning(text):
                return
        # A stream may split a surrogate pair.
        self._held = [text[-1]] if "\ud800" <= text[-1] <= "\udbff" else []
        self._give(text[:-1] if self._held else text)

    def end(self, completion: Completion) -> None:
        self.update(completion)
        if not self._has_begun:
            self._give(without_reasoning("".join(self._held)))

    def _give(self, text: str) -> None:
        self._is_reasoning, self._has_begun = False, True
        if text:
            self._on_text(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
