"""What must hold of answers, covered calls, streams and memories."""

from collections import Counter, defaultdict

import psycopg

from benchmarks.chaos.app import CALL_ATTEMPTS, COVERED, FALLBACK, WORKFLOW_ATTEMPTS
from benchmarks.chaos.checks import Finding
from benchmarks.chaos.record import Record

_MEMORIES = """SELECT convert_from(name, 'UTF8'), convert_from(text, 'UTF8')
    FROM recloser.memories JOIN recloser.namespaces ON namespace = namespaces.key"""


def answers_are_real(record: Record) -> Finding:
    """No two of the provider's replies have the same text."""
    given = {(each.call, each.text) for each in record.requests if each.is_whole}
    answers = [pair for bill in record.bills().values() for pair in bill.answers.items()]
    real = [(call, text) for call, text in answers if text != FALLBACK]
    problems = [f"{call} was given {text!r}" for call, text in real if (call, text) not in given]
    evidence = f"{len(real)} answers, and {len(answers) - len(real)} fallbacks"
    return Finding("Each answer is a whole reply to its own call", evidence, problems)


def covers_held(record: Record) -> Finding:
    requests = [each for each in record.requests if each.model == COVERED]
    calls, tasks = Counter(r.call for r in requests), Counter(r.task for r in requests)
    problems = [
        f"{name} made {count} requests, against {most}"
        for counts, most in ((calls, CALL_ATTEMPTS), (tasks, WORKFLOW_ATTEMPTS))
        for name, count in counts.items()
        if count > most
    ]
    evidence = (
        f"{len(requests)} requests; {[*calls.values()].count(CALL_ATTEMPTS)} calls and "
        f"{[*tasks.values()].count(WORKFLOW_ATTEMPTS)} workflows used their last attempt"
    )
    return Finding("No covered call passes its budget or its workflow's", evidence, problems)


def streams_held(record: Record) -> Finding:
    written = defaultdict(list)
    for request in record.requests:
        written[request.call].append(request.text)
    problems, bills = [], record.bills("streamed")
    for id, bill in bills.items():
        pieces, call, shown = record.pieces[id], f"{id} 1", ""
        for piece in pieces:
            shown = piece.text if piece.start_over else shown + piece.text
            if not any(text.startswith(shown) for text in (FALLBACK, *written[call])):
                problems.append(f"{id} showed {shown!r}, which begins no reply")
        if [piece.final for piece in pieces] != [*[False] * (len(pieces) - 1), True]:
            problems.append(f"{id} did not end with its one final piece")
        if shown != bill.answers.get(call):
            problems.append(f"{id} was left showing {shown!r}, not {bill.answers.get(call)!r}")
    seen = [piece for pieces in record.pieces.values() for piece in pieces]
    if not record.has_streamed_early:
        problems.append("no reader saw any text before its end")
    again = sum(piece.start_over for piece in seen)
    evidence = f"{len(bills)} streams in {len(seen)} pieces, of which {again} started over"
    return Finding("Each reader ends with the answer's text", evidence, problems)


def read_memories(url: str) -> Counter[tuple[str, ...]]:
    """Each row's tenant and text, read with none of recloser's code."""
    with psycopg.connect(url) as database:
        return Counter(database.execute(_MEMORIES))


def memories_held(record: Record, rows: Counter[tuple[str, ...]]) -> Finding:
    orders = {id: each for id, each in record.orders.items() if each.kind == "remembering"}
    facts = {id: (order.tenant, order.fact(id)) for id, order in orders.items()}
    problems = [f"the database has a row too many: {row}" for row in rows - Counter(facts.values())]
    stored = {id: bill for id, bill in record.bills("remembering").items() if bill.is_stored}
    for id, bill in stored.items():
        tenant, fact = facts[id]
        if not rows[tenant, fact]:
            problems.append(f"{id} stored its fact, and the database has lost it")
        if bill.recalled is not None and fact not in bill.recalled:
            problems.append(f"{id} stored its fact, and did not recall it")
        foreign = [text for text in bill.recalled or () if not rows[tenant, text]]
        problems += [f"{id} recalled {text!r}, which {tenant} does not have" for text in foreign]
    recalled = sum(bill.recalled is not None for bill in stored.values())
    evidence = (
        f"{len(stored)} of {len(facts)} facts were stored, and {recalled} recalled; "
        f"the database has {rows.total()}"
    )
    return Finding("No stored memory is lost, doubled or another tenant's", evidence, problems)
