import pytest


@pytest.fixture
def fresh_views(monkeypatch):
    """Workers read a breaker or gate before each call, so no calls go on waiting for the news."""
    for link in ("breaker", "scorecard"):
        monkeypatch.setattr(f"recloser.activities.links.{link}.OLDEST_VIEW", 0.0)
