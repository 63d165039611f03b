"""Model routes: one request to a provider, read with care, judged and priced."""

from recloser.activities.models.ask import Answer, Models, Terms
from recloser.activities.models.contract import Contract

__all__ = ["Answer", "Contract", "Models", "Terms"]
