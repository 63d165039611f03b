"""Guard: a named, typed function with several ways to get its answer."""

import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypedDict, TypeVar, Unpack, overload

from temporalio.client import Client
from temporalio.common import Priority

from recloser.breakers.base.budget import Budget, filled
from recloser.breakers.base.reply import Reply
from recloser.breakers.base.values import Duration, seconds
from recloser.breakers.call.pieces import Piece
from recloser.breakers.call.receipts import Result
from recloser.breakers.circuit.tripping import DEFAULT_POLICY, BreakerPolicy
from recloser.breakers.scorecard.metrics import Thresholds, checked_thresholds
from recloser.breakers.spec.guard import GuardSpec, default_budget
from recloser.breakers.spec.options import CallOptions
from recloser.breakers.spec.routes import Activity, Cache, Model
from recloser.temporal.attempt import Failure
from recloser.workflows.guard.driver import answer_call
from recloser.workflows.guard.remote_call import RemoteCall

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
FinalT = TypeVar("FinalT")
ReplyT = TypeVar("ReplyT", bound=Reply)
Raises = Sequence[type[Exception] | str] | type[Exception]
AnyRoute = Model | Activity[Any] | Callable[..., Any]


class _Options(TypedDict, total=False):
    input: Any
    instructions: str | None
    noop: Callable[..., object] | None
    skip: Callable[..., object] | None
    classify: Callable[[Exception], Failure | None] | None
    raises: Raises
    budget: Budget | None
    breaker: BreakerPolicy | None
    cache: Cache | None
    park: Duration | None
    optional: bool
    allow_cut_off: bool
    critical: Sequence[str] | Mapping[str, Thresholds | None]
    role: Literal["rewrite", "recall"] | None


class Guard(Generic[T]):
    """Tries its `routes` in order, each behind a breaker, and then its `fallback`.

    Args:
        name: Unique in its Temporal namespace.
        routes: Models, and activities: bare or as `Activity(...)`.
        input: The type that a single argument is restored to after it crosses Temporal.
        output: Any type that pydantic validates. By default `str` for a model, and the declared
            return type for an activity.
        instructions: The system prompt, for models.
        tools: Pydantic models or OpenAI function definitions. The value is then a `Reply`, whose
            `output` is the final answer if the guard has an `output` type.
        noop: `noop(value, *args)` returns true, or a reason code, to reject an answer.
        skip: `skip(*args)` returns true, or a reason code, to let the fallback answer at once.
        fallback: `fallback(*args)` answers when no route does. It runs in the workflow.
        budget: Limits on one call; by default 3 attempts and 120 s, or what its routes need.
        breaker: When each route's breaker opens, and how it recovers.
        cache: Keeps good answers.
        classify: `classify(exception)` returns a Failure, or None for the built-in rules.
        raises: Exception classes or ApplicationError types that are the caller's business. They
            are raised as Temporal would raise them, with no retry or fallback.
        park: How long a call waits for a route to recover before it falls back.
        optional: Skip the call when its task's deadline is near.
        allow_cut_off: Serve text that `max_tokens` cut off, as a degraded answer.
        critical: The scorecard metrics that open the guard's gate when red; as a mapping, with
            their (yellow, red) thresholds.
        role: Count the guard's calls as rewrites or recalls on the scorecard.
    """

    # For a view from `with_options`, the guard itself.
    _whole: "Guard[Any] | None" = None

    @overload
    def __init__(
        self: "Guard[ReplyT]",
        name: str,
        *,
        routes: Sequence[AnyRoute],
        output: type[ReplyT],
        tools: Sequence[Any],
        fallback: Callable[..., Any] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self: "Guard[Reply[FinalT]]",
        name: str,
        *,
        routes: Sequence[AnyRoute],
        output: "TypeForm[FinalT]",
        tools: Sequence[Any],
        fallback: Callable[..., Any] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self,
        name: str,
        *,
        routes: Sequence[AnyRoute],
        output: "TypeForm[T]",
        tools: None = None,
        fallback: Callable[..., T | Awaitable[T]] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self: "Guard[Reply]",
        name: str,
        *,
        routes: Sequence[AnyRoute],
        tools: Sequence[Any],
        fallback: Callable[..., Reply | Awaitable[Reply]] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self: "Guard[str]",
        name: str,
        *,
        routes: Sequence[Model | Activity[str] | Callable[..., str | Awaitable[str]]],
        fallback: Callable[..., str | Awaitable[str]] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self,
        name: str,
        *,
        routes: Sequence[Activity[T] | Callable[..., Awaitable[T]]],
        fallback: Callable[..., Any] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self,
        name: str,
        *,
        routes: Sequence[Callable[..., T]],
        fallback: Callable[..., Any] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    def __init__(
        self,
        name: str,
        *,
        routes: Sequence[AnyRoute],
        input: Any = None,
        output: Any = None,
        instructions: str | None = None,
        tools: Sequence[Any] | None = None,
        noop: Callable[..., object] | None = None,
        skip: Callable[..., object] | None = None,
        fallback: Callable[..., Any] | None = None,
        budget: Budget | None = None,
        breaker: BreakerPolicy | None = None,
        cache: Cache | None = None,
        classify: Callable[[Exception], Failure | None] | None = None,
        raises: Raises = (),
        park: Duration | None = None,
        optional: bool = False,
        allow_cut_off: bool = False,
        critical: Sequence[str] | Mapping[str, Thresholds | None] = (),
        role: Literal["rewrite", "recall"] | None = None,
    ) -> None:
        where = f"guard {name!r}"
        for given, kind in ((budget, Budget), (breaker, BreakerPolicy), (cache, Cache)):
            if given is not None and not isinstance(given, kind):
                raise ValueError(f"{where}: expected a {kind.__name__}, not {given!r}")
        if not isinstance(routes, list | tuple):
            raise ValueError(f"{where}: routes is a list of models and activities")
        if texts := [each for each in routes if isinstance(each, str)]:
            raise ValueError(f"{where}: write Model({texts[0]!r}) or Activity({texts[0]!r})")
        try:
            specs = [r if isinstance(r, Model | Activity) else Activity(r) for r in routes]
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None
        if not isinstance(critical, Mapping):
            critical = dict.fromkeys([critical] if isinstance(critical, str) else critical)
        self._spec = GuardSpec(
            name=name,
            routes=tuple(specs),
            input=input,
            output=Reply if tools and output is None else output,
            instructions=instructions,
            tools=tuple(tools or ()),
            noop=noop,
            skip=skip,
            fallback=fallback,
            classify=classify,
            raises=(raises,) if isinstance(raises, str | type) else tuple(raises),
            budget=filled(budget or Budget(), default_budget(specs)),
            breaker=breaker or DEFAULT_POLICY,
            cache=cache,
            park=None if park is None else seconds(park, f"{where}: park", positive=True),
            optional=optional,
            allow_cut_off=allow_cut_off,
            critical={key: checked_thresholds(key, critical[key], where) for key in critical},
            role=role,
            is_patient=not optional and (budget is None or budget.time is None),
        )

    def __repr__(self) -> str:
        return f"Guard({self.name!r})"

    @property
    def name(self) -> str:
        return self._spec.name

    @property
    def _companions(self) -> Sequence["Guard[Any]"]:
        """Other guards that a subclass's `run` calls, and that a worker must therefore serve."""
        return ()

    def with_options(
        self,
        *,
        instructions: str | None = None,
        tools: Sequence[Any] | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        priority: Priority | None = None,
    ) -> Self:
        """A view of this guard for some calls. It has the same breakers, and needs no registering.

        `params` and `headers` are added to the guard's own; the rest replace theirs.
        """
        options = (self._spec.options or CallOptions()).updated(
            self.name,
            instructions=instructions,
            tools=tools,
            tool_choice=tool_choice,
            max_tokens=max_tokens,
            params=params,
            headers=headers,
        )
        return self._view(options, priority or self._spec.priority)

    def _view(self, options: CallOptions, priority: Priority | None) -> Self:
        view, whole = copy.copy(self), self._whole or self
        spec = whole._spec if options == CallOptions() else whole._spec.with_options(options)
        view._spec, view._whole = replace(spec, priority=priority), whole
        return view

    async def run(
        self, *args: Any, key: str | None = None, stream_to: str | None = None
    ) -> Result[T]:
        """Make a call, in a workflow. `key` gives a tenant its own breakers and cache.

        With `stream_to`, `read_stream` gives the answer's text under that topic as it is written.
        """
        return await answer_call(self._spec, args, _text(key), _text(stream_to))

    async def execute(
        self,
        client: Client,
        *args: Any,
        task_queue: str,
        key: str | None = None,
        id: str | None = None,
        timeout: Duration | None = None,
    ) -> Result[T]:
        """Make a call from outside a workflow, as a workflow of its own.

        After `timeout` it cancels the call, and raises TimeoutError.
        """
        limit = None if timeout is None else seconds(timeout, "timeout", positive=True)
        return await RemoteCall(client, self._spec, args, task_queue, _text(key), id).result(limit)

    def stream(
        self,
        client: Client,
        *args: Any,
        task_queue: str,
        key: str | None = None,
        id: str | None = None,
    ) -> AsyncIterator[Piece[T]]:
        """Like `execute`, but gives the text as it is written. The last piece has the Result."""
        return RemoteCall(client, self._spec, args, task_queue, _text(key), id).pieces()


def spec_of(guard: Guard[Any]) -> GuardSpec:
    return guard._spec


def as_called(guard: Guard[Any], options: Any) -> tuple[GuardSpec, Callable[..., Any]]:
    """The guard's declaration and its `run`, with the options that a client has sent."""
    if options is not None:
        guard = guard._view(CallOptions().updated(guard.name, **options), None)
    return guard._spec, guard.run


def with_companions(guard: Guard[Any]) -> list[Guard[Any]]:
    guard = guard._whole or guard
    return [guard, *(each for other in guard._companions for each in with_companions(other))]


def _text(key: object) -> str | None:
    return None if key is None else str(key).encode(errors="backslashreplace").decode()
