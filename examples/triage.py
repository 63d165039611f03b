"""Triage support messages with a model, and with keywords when the model fails.

recloser run examples/triage.py:triage examples/tickets.txt
"""

import os
from typing import Literal

from pydantic import BaseModel, Field

from recloser import Guard, Model

MODEL = os.environ.get("MODEL") or "openai:gpt-5.4-mini"

Label = Literal["billing", "technical", "other"]

KEYWORDS: dict[Label, tuple[str, ...]] = {
    "billing": ("charge", "refund", "fee", "payment", "invoice", "rate"),
    "technical": ("crash", "error", "app", "log in", "working", "declined"),
}


class Triage(BaseModel):
    label: Label
    confidence: float = Field(ge=0, le=1)


def by_keywords(text: str) -> Triage:
    for label, words in KEYWORDS.items():
        if any(word in text.lower() for word in words):
            return Triage(label=label, confidence=0.6)
    return Triage(label="other", confidence=0)


triage = Guard(
    "support.triage",
    routes=[Model(MODEL, max_tokens=1000)],
    instructions="Classify the support message. Give your confidence from 0 to 1.",
    output=Triage,
    fallback=by_keywords,
)
