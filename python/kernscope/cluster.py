"""Import, report and per-rank SQL on Dask, for jobs that outgrow one machine.

    python -m kernscope.cluster import traces/ -o job.store
    python -m kernscope.cluster report job.store
    python -m kernscope.cluster query job.store "SELECT rank, count(*) FROM kernels GROUP BY 1"

Without --scheduler, each starts a local scheduler and two workers. Workers need this package, and
must see the files at the same paths.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._capture import is_capture
from ._command import KernscopeError, StrPath, run

if TYPE_CHECKING:
    from distributed import Client

#: A trace or a folder of one trace's files; or a capture, and one of its streams.
_Part = tuple[Path, "Path | None"]


def import_traces(client: Client, inputs: Sequence[StrPath], store: StrPath) -> None:
    """Creates a store: for each rank, a capture and its tables as Parquet."""
    store = Path(store).absolute()
    if store.exists():
        raise KernscopeError(f"{store} exists already")
    parts = [part for path in inputs for part in _split(Path(path).absolute())]
    if not parts:
        raise KernscopeError("the inputs hold no traces")
    with tempfile.TemporaryDirectory(prefix=".kernscope-", dir=store.parent) as scratch:
        staged = Path(scratch, "store")
        staged.mkdir(mode=0o700)
        places = [staged / f"part-{number:05}" for number in range(len(parts))]
        tasks = client.map(_import, parts, places, pure=False)
        # All must be done with the folder before a failure removes it.
        for task in tasks:
            task.exception()
        client.gather(tasks)
        staged.rename(store)


def report(client: Client, store: StrPath, *flags: str) -> str:
    """What `kernscope report` prints, with these flags, on all of a store."""
    summaries = client.map(_summarize, _parts(store), pure=False)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(summaries))]
        for path, summary in zip(paths, summaries):
            path.write_bytes(summary.result())
        return run("report", "--merge", *flags, *paths).decode()


def query(client: Client, store: StrPath, sql: str) -> list[dict[str, Any]]:
    """The rows that a query in DuckDB's dialect gives on each rank's tables, one after another."""
    results = client.gather(client.map(_query, _parts(store), sql=sql, pure=False))
    return [row for rows in results for row in rows]


def _split(path: Path) -> list[_Part]:
    if is_capture(path):
        return [(path, stream) for stream in sorted((path / "streams").iterdir())]
    # rocprofv3's CSV files are one trace together.
    if not path.is_dir() or any(path.glob("*.csv")):
        return [(path, None)]
    inside = sorted(it for it in path.iterdir() if not it.name.startswith("."))
    return [part for it in inside for part in _split(it)]


def _parts(store: StrPath) -> list[Path]:
    parts = sorted(Path(store).absolute().glob("part-*"))
    if not parts:
        raise KernscopeError(f"{store} is no store; `python -m kernscope.cluster import` makes one")
    return parts


def _import(part: _Part, place: Path) -> None:
    (source, stream), capture = part, place / "capture"
    place.mkdir()
    if stream:
        shutil.copytree(source, capture, ignore=shutil.ignore_patterns("streams"))
        shutil.copytree(stream, capture / "streams" / stream.name)
    else:
        run("import", source, "-o", capture)
    run("export", capture, "--format=parquet", "-o", place / "tables")


def _summarize(part: Path) -> bytes:
    return run("report", "--partial", part / "capture")


def _query(part: Path, sql: str) -> list[dict[str, Any]]:
    import duckdb

    with duckdb.connect(config={"threads": 1}) as database:
        for table in filter(Path.is_dir, (part / "tables").iterdir()):
            database.read_parquet([str(file) for file in table.iterdir()]).create_view(table.name)
        try:
            cursor = database.execute(sql)
        except duckdb.Error as error:
            raise KernscopeError(str(error)) from None
        names = [column[0] for column in cursor.description or []]
        return [dict(zip(names, row)) for row in cursor.fetchall()]


def _main() -> None:
    parser = argparse.ArgumentParser("python -m kernscope.cluster", description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a running Dask scheduler")
    commands = parser.add_subparsers(dest="command", required=True)
    importing = commands.add_parser("import", help="store traces or captures, rank by rank")
    importing.add_argument("inputs", nargs="+")
    importing.add_argument("-o", "--output", dest="store", required=True)
    reporting = commands.add_parser("report", help="report on a store")
    reporting.add_argument("store")
    reporting.add_argument("--json", action="store_const", const=["--json"], default=[])
    asking = commands.add_parser("query", help="run SQL on each rank, and print JSON")
    asking.add_argument("store")
    asking.add_argument("sql")
    args = parser.parse_args()
    try:
        from distributed import Client
    except ImportError:
        sys.exit("kernscope: this needs Dask: install the wheel as kernscope[cluster]")
    # Workers find functions by their module's name, which `__main__` is not.
    from . import cluster

    local: dict[str, object] = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "silence_logs": 50,
    }
    local["dashboard_address"] = None
    try:
        with Client(args.scheduler, **({} if args.scheduler else local)) as client:
            if args.command == "import":
                cluster.import_traces(client, args.inputs, args.store)
            elif args.command == "report":
                print(cluster.report(client, args.store, *args.json), end="")
            else:
                print(json.dumps(cluster.query(client, args.store, args.sql), default=str))
    except (KernscopeError, OSError) as error:
        sys.exit(f"kernscope: {error}")


if __name__ == "__main__":
    _main()
