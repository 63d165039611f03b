import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recloser.breakers.recall.terms import normalized

MARKS = "\u0300\u0315\u0323\u0344\u0f73\u3099\uff9e\u200d\u093e≠¨"


@pytest.mark.parametrize("form", ["NFC", "NFKD"])
@given(
    st.lists(st.text(MARKS, min_size=64, max_size=80) | st.text("aéかᄀ ", max_size=2), max_size=4)
)
def test_long_runs_of_marks_are_normalized_as_unicode_says(form, parts):
    text = "".join(parts)
    assert normalized(form, text) == unicodedata.normalize(form, text)
