"""A cover as its user declared it, checked. Building one is cheap, and registers nothing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from recloser.breakers.base import names
from recloser.breakers.base.budget import Budget
from recloser.breakers.base.values import Duration, amount, seconds
from recloser.breakers.circuit.tripping import DEFAULT_POLICY, BreakerPolicy
from recloser.breakers.task.loops import OnLoop, checked_on_loop

# Each framework's name, which is its calls' guard, and the activities in which it calls a model.
FRAMEWORKS = {
    "openai-agents": ("invoke_model_activity", "invoke_model_activity_streaming"),
    "pydantic-ai": ("agent__*__model_request", "agent__*__model_request_stream"),
    "google-adk": ("invoke_model", "invoke_model_streaming"),
    "strands": ("invoke_model", "invoke_model_streaming"),
    "google-genai": ("gemini_api_client_async_request", "gemini_api_client_async_request_streamed"),
    "deepagents": ("deepagents.invoke_model", "deepagents.invoke_model_streaming"),
}
_MODEL_ACTIVITIES = tuple({pattern for each in FRAMEWORKS.values() for pattern in each})
_ANY_MODEL = "*"


@dataclass(frozen=True, eq=False, kw_only=True)
class Cover:
    """Breakers, budgets and failover for activities that your workflows already run.

    Make one with `Cover.agents` or `Cover.activities`, and pass it to `RecloserPlugin(covers=)`.
    """

    # A glob over the names of activities, or None for the frameworks' model calls.
    pattern: str | None
    budget: Budget
    breaker: BreakerPolicy
    park: float | None
    noop: Callable[..., object] | None
    classify: Callable[[Exception], object] | None = None
    fallbacks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    prices: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    on_loop: OnLoop = "warn"

    @classmethod
    def agents(
        cls,
        *,
        fallbacks: Sequence[str] | Mapping[str, Sequence[str]] = (),
        budget: Budget | None = None,
        park: Duration | None = None,
        noop: Callable[[Any], object] | None = None,
        breaker: BreakerPolicy | None = None,
        prices: Mapping[str, tuple[float, float]] | None = None,
        on_loop: OnLoop = "warn",
    ) -> Self:
        """Cover the model calls of every agent framework that recloser knows.

        Args:
            fallbacks: Models to try next, named as the framework names them: a list, or a dict
                of lists by the model asked for.
            budget: Limits on one model call, across Temporal's retries of it.
            park: How long a call waits for a model to recover before it fails.
            noop: `noop(reply)` returns true, or a reason code, to reject a `Reply`.
            breaker: When each model's breaker opens, and how it recovers.
            prices: Dollars a million input and output tokens, for models that are not well known.
            on_loop: About an agent that goes in circles: "warn", "nudge" it too, or "stop" it.
        """
        where = "Cover.agents"
        by_model = fallbacks if isinstance(fallbacks, Mapping) else {_ANY_MODEL: fallbacks}
        return cls(
            pattern=None,
            on_loop=checked_on_loop(on_loop),
            fallbacks={asked: _models(later, where) for asked, later in by_model.items()},
            prices={name: _price(each, name, where) for name, each in (prices or {}).items()},
            **_shared(where, budget, breaker, park, noop=noop),
        )

    @classmethod
    def activities(
        cls,
        pattern: str,
        *,
        noop: Callable[..., object] | None = None,
        classify: Callable[[Exception], object] | None = None,
        budget: Budget | None = None,
        park: Duration | None = None,
        breaker: BreakerPolicy | None = None,
    ) -> Self:
        """Cover the activities whose names match a glob. Temporal still retries them.

        Args:
            noop: `noop(value, *args)` returns true, or a reason code, to reject an answer.
            classify: `classify(exception)` returns a Failure, or None for the built-in rules.
            budget: Limits on one call, across Temporal's retries of it.
            park: How long a call waits for the activity to recover before it fails.
            breaker: When each activity's breaker opens, and how it recovers.
        """
        where = f"Cover.activities({pattern!r})"
        if not isinstance(pattern, str) or not pattern.strip():
            raise ValueError(f'{where}: give the name of an activity, or a glob such as "search_*"')
        hooks = {"noop": noop, "classify": classify}
        return cls(pattern=pattern, **_shared(where, budget, breaker, park, **hooks))

    def _takes(self, activity: str) -> bool:
        patterns = _MODEL_ACTIVITIES if self.pattern is None else (self.pattern,)
        return any(names.matches(activity, pattern) for pattern in patterns)


class Covers:
    """All that a plugin has. Of several that match an activity, the first applies."""

    def __init__(self, covers: Iterable[Cover]) -> None:
        given = [covers] if isinstance(covers, Cover | str) else covers
        self.all = tuple(dict.fromkeys(map(_checked, given)))
        agents = [each for each in self.all if each.pattern is None]
        if len(agents) > 1:
            raise ValueError("Give one Cover.agents; its fallbacks= can be a dict, by model")
        self.agents = agents[0] if agents else None

    def of_activity(self, name: str) -> Cover | None:
        if name.startswith(f"{names.TAG}."):
            return None
        return next((c for c in self.all if c is not self.agents and c._takes(name)), None)

    def may_be_a_model_call(self, activity: str) -> bool:
        return self.agents is not None and self.agents._takes(activity)

    def __contains__(self, guard: object) -> bool:
        """Whether covered calls may go by this guard name."""
        is_framework = self.agents is not None and guard in FRAMEWORKS
        return is_framework or self.of_activity(str(guard)) is not None


def fallbacks_of(cover: Cover, model: str) -> tuple[str, ...]:
    keys = (key for key in (model, model.partition(":")[2], _ANY_MODEL) if key in cover.fallbacks)
    later = next((cover.fallbacks[key] for key in keys), ())
    return tuple(each for each in later if each != model)


def named_models(cover: Cover) -> list[str]:
    named = (name for asked, later in cover.fallbacks.items() for name in (asked, *later))
    return [name for name in dict.fromkeys(named) if name != _ANY_MODEL]


def price_of(cover: Cover, model: str) -> tuple[float, float] | None:
    return cover.prices.get(model) or cover.prices.get(model.partition(":")[2])


def _checked(cover: object) -> Cover:
    if not isinstance(cover, Cover):
        raise ValueError(f"RecloserPlugin(covers=) takes Covers, not {cover!r}")
    return cover


def _shared(
    where: str, budget: object, breaker: object, park: Duration | None, **hooks: object
) -> dict[str, Any]:
    for name, given, kind in (("budget", budget, Budget), ("breaker", breaker, BreakerPolicy)):
        if given is not None and not isinstance(given, kind):
            raise ValueError(f"{where}: {name} takes a {kind.__name__}, not {given!r}")
    for name, hook in hooks.items():
        if hook is not None and not callable(hook):
            raise ValueError(f"{where}: {name} must be a function")
    return hooks | {
        "budget": budget or Budget(),
        "breaker": breaker or DEFAULT_POLICY,
        "park": None if park is None else seconds(park, f"{where}: park", positive=True),
    }


def _models(given: object, where: str) -> tuple[str, ...]:
    if not isinstance(given, list | tuple) or not all(
        isinstance(each, str) and each.strip() and each.isprintable() for each in given
    ):
        raise ValueError(f"{where}: fallbacks are lists of models' names, unlike {given!r:.80}")
    return tuple(dict.fromkeys(given))


def _price(given: object, model: str, where: str) -> tuple[float, float]:
    what = f"{where}: the price of {model}"
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise ValueError(f"{what} is (input, output), in dollars a million tokens")
    return amount(given[0], what), amount(given[1], what)
