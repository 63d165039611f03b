"""The recall store in PostgreSQL: its schema, its transactions, and what its errors mean."""

import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import BoundedSemaphore
from typing import Any

import psycopg
from psycopg import Connection, errors
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Escaping
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random

from recloser.breakers.base.faults import Fault
from recloser.memory.store.faults import StoreError, check_version, store_error
from recloser.memory.store.postgres_tenant import PostgresTenant

MOST_CONNECTIONS = 8

# A store's version is the number of these that it has been through. Add to the end only.
MIGRATIONS: tuple[str, ...] = (
    """CREATE TABLE migrations (version int PRIMARY KEY);
    CREATE TABLE namespaces (
        key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name bytea NOT NULL UNIQUE,
        memories bigint NOT NULL DEFAULT 0, terms bigint NOT NULL DEFAULT 0);
    CREATE TABLE memories (
        key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, namespace bigint NOT NULL,
        id bytea NOT NULL, text bytea NOT NULL, length int NOT NULL, learned float8,
        derived bool NOT NULL, reflected bool NOT NULL, lasting bool NOT NULL,
        UNIQUE (namespace, id));
    CREATE INDEX unreflected ON memories (namespace) WHERE NOT reflected;
    CREATE TABLE words (key bigint PRIMARY KEY, length int NOT NULL, counts jsonb NOT NULL);
    CREATE INDEX holding ON words USING gin (counts) WITH (gin_pending_list_limit = 512);
    CREATE TABLE vocabulary (
        namespace bigint, term text COLLATE "C", holders int NOT NULL,
        PRIMARY KEY (namespace, term));
    CREATE TABLE merged_away (
        rowid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, namespace bigint NOT NULL,
        id bytea NOT NULL, text bytea NOT NULL, learned float8, derived bool NOT NULL,
        merged_into bytea NOT NULL, UNIQUE (namespace, id));
    CREATE INDEX sources ON merged_away (namespace, merged_into);
    CREATE TABLE observed (namespace bigint, digest bytea, PRIMARY KEY (namespace, digest))""",
)

_READ = "REPEATABLE READ READ ONLY"
_WRITE = "READ COMMITTED"
# Every statement has its index, which the planner must use even before it has statistics.
_BEGIN = """BEGIN ISOLATION LEVEL {}; SET LOCAL search_path = recloser;
    SET LOCAL lock_timeout = {}; SET LOCAL enable_seqscan = off; SET LOCAL jit = off"""
_MIGRATION_LOCK = int.from_bytes(b"recloser")

# So that a server, or a path to it, that went silent is noticed. An address may set others.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "recloser",
}

# Messages quote these parts of an address. Each sign means that a password may have slid into one.
_MISREAD = {"host": "[@=]", "port": r"[^\d,]", "dbname": "@|password=", "user": r"\?|password="}
_BAD_OPTION = re.compile(r'URI query parameter: "([^"=]*)')

_ADVICE = {
    "connection": "cannot be reached ({}). Check its address, and that the server runs.",
    "store_unavailable": "cannot be used ({}). Check its address, password and privileges.",
}
# By SQLSTATE, or else by its class.
_REASONS = {
    "55P03": "store_locked",
    "40": "store_locked",
    "08": "connection",
    "57": "connection",
    "25006": "connection",  # a standby, as during a failover
    "42P01": "store_corrupt",
    "42P07": "store_corrupt",
    "42703": "store_corrupt",
    "XX": "store_corrupt",
}
# A failure to connect has no SQLSTATE.
_REFUSED = re.compile("authentication|password|does not exist|pg_hba|permission denied|invalid ")


class Postgres:
    """Each transaction borrows a connection, and one that has died is replaced."""

    tenant = PostgresTenant

    def __init__(self, url: str, timeout: float) -> None:
        self._settings: dict[str, Any] = _DEFAULTS | _parsed(url) | {"client_encoding": "utf8"}
        self._timeout = timeout
        # psycopg_pool would report a wrong password, or any other refusal, as a time-out.
        self._idle: list[Connection[Any]] = []
        self._slots = BoundedSemaphore(MOST_CONNECTIONS)
        weakref.finalize(self, _close_all, self._idle)

    def __str__(self) -> str:
        host, port, name = (self._settings.get(part, "") for part in ("host", "port", "dbname"))
        return f"postgresql://{host}{port and f':{port}'}/{name}"

    @contextmanager
    def reading(self) -> Iterator[Connection[Any] | None]:
        with self._transaction(_READ) as db:
            if (version := self._version(db)) in (0, len(MIGRATIONS)):
                yield db if version else None
                return
        self._migrate()
        with self._transaction(_READ) as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[Connection[Any]]:
        with self._transaction(_WRITE) as db:
            if self._version(db) == len(MIGRATIONS):
                yield db
                return
        self._migrate()
        with self._transaction(_WRITE) as db:
            yield db

    def exists(self) -> bool:
        with self._transaction(_WRITE) as db:
            if self._version(db):
                return True
            with db.transaction(force_rollback=True):
                self._bring_up_to_date(db)  # raises what the first write would
        return False

    def scrub(self) -> None:
        """Deleted rows are left to the server's vacuum: its log and backups are out of reach."""

    def _version(self, db: Connection[Any]) -> int:
        marker = """SELECT FROM pg_class
                    WHERE relname = 'migrations' AND relnamespace = to_regnamespace('recloser')"""
        if not db.execute(marker).rowcount:
            return 0
        [(version,)] = db.execute("SELECT max(version) FROM recloser.migrations")
        return check_version(self, version or 0, len(MIGRATIONS))

    def _migrate(self) -> None:
        with self._transaction(_WRITE) as db:
            self._bring_up_to_date(db)

    def _bring_up_to_date(self, db: Connection[Any]) -> None:
        db.execute(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        if (encoding := db.info.parameter_status("server_encoding")) != "UTF8":
            problem = f"The store {str(self)!r} needs a database in UTF8, not {encoding}."
            raise StoreError(Fault.of("store_unavailable", problem))
        # IF NOT EXISTS would need the right to create one, even where it exists.
        if not db.execute("SELECT FROM pg_namespace WHERE nspname = 'recloser'").rowcount:
            db.execute("CREATE SCHEMA recloser")
        # Read under the lock, since another worker may have got here first.
        for version in range(self._version(db), len(MIGRATIONS)):
            db.execute(MIGRATIONS[version])
            db.execute("INSERT INTO migrations VALUES ($1)", [version + 1])

    @contextmanager
    def _transaction(self, isolation: str) -> Iterator[Connection[Any]]:
        if not self._slots.acquire(timeout=self._timeout):
            raise store_error(self, "store_locked", "all of its connections are in use")
        try:
            db = self._begin(_BEGIN.format(isolation, max(1, round(self._timeout * 1000))))
            try:
                yield db
                db.execute("COMMIT")
            except BaseException:
                db.close()
                raise
            self._idle.append(db)
        except errors.ProgramLimitExceeded as error:
            problem = "An id or a key is too long for PostgreSQL: keep it within 2,000 bytes"
            raise ValueError(problem) from error
        except psycopg.Error as error:
            # The later lines may quote a row, and the traceback's locals hold the password.
            detail = " ".join(str(error).partition("\n")[0].split())
            raise store_error(self, _reason(error), detail, **_ADVICE) from None
        finally:
            self._slots.release()

    def _begin(self, statement: str) -> Connection[Any]:
        with suppress(IndexError):
            while db := self._idle.pop():
                with suppress(psycopg.Error):
                    db.execute(statement)
                    return db
                db.close()
        # A server that restarts is waited for, like another writer.
        return Retrying(
            retry=retry_if_exception(lambda error: _reason(error) == "connection"),
            stop=stop_after_delay(self._timeout),
            wait=wait_random(0.05, 0.25),
            reraise=True,
        )(self._connect, statement)

    def _connect(self, statement: str) -> Connection[Any]:
        db = psycopg.connect(
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=psycopg.RawCursor,
            **self._settings,
        )
        db.adapters.register_loader("bytea", _Utf8Loader)
        db.execute(statement)
        return db


class _Utf8Loader(Loader):
    def load(self, data: Buffer) -> str:
        return Escaping().unescape_bytea(bytes(data)).decode(errors="surrogatepass")


def _parsed(url: str) -> dict[str, Any]:
    """The settings. libpq's own errors quote the address, or parts of a misread password."""
    problem = (
        "The store's address is not of the form postgresql://user:password@host:port/database. "
        "In a password, write @ as %40, / as %2F, % as %25 and a space as %20."
    )
    try:
        settings = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError) as error:
        query = url.partition("?")[2]
        if (option := _BAD_OPTION.search(str(error))) and "@" not in query:
            named = "an option" if "password" in query.lower() else f"the option {option[1]!r}"
            problem = (
                f"The store's address has {named}, which libpq cannot read. "
                "Write its options as in ?sslmode=require&connect_timeout=5, and & in one as %26."
            )
    else:
        signs = _MISREAD.items()
        if not any(re.search(sign, str(settings.get(part, "")), re.I) for part, sign in signs):
            return settings
    raise StoreError(Fault.of("store_unavailable", problem))


def _reason(error: BaseException) -> str:
    if state := getattr(error, "sqlstate", None):
        return _REASONS.get(state) or _REASONS.get(state[:2], "store_unavailable")
    is_lost = isinstance(error, psycopg.OperationalError) and not _REFUSED.search(str(error))
    return "connection" if is_lost else "store_unavailable"


def _close_all(connections: list[Connection[Any]]) -> None:
    for db in connections:
        db.close()
