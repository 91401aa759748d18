"""Real databases, each with one table `t` that a test fills."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import psycopg
import pytest

from fasttree import export_sql

SQL_TYPES = {
    "floating": "DOUBLE PRECISION",
    "integer": "BIGINT",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "time": "TIME",
    "datetime64": "TIMESTAMP",
    "timedelta64": "INTERVAL",
}


class Database:
    """A connection, and the steps that differ between databases."""

    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def fill(self, types, rows):
        """Make the table from a SQL type for each column name, and rows of built-in values."""
        columns = ", ".join(
            f'"{name.replace(chr(34), 2 * chr(34))}" {types[name]}' for name in types
        )
        marks = ", ".join(["%s" if self.dialect == "postgres" else "?"] * len(types))
        self.connection.execute("DROP TABLE IF EXISTS t")
        self.connection.execute(f"CREATE TABLE t ({columns})")
        self.connection.cursor().executemany(f"INSERT INTO t VALUES ({marks})", list(rows))

    def fill_from(self, X):
        """Make the table from a frame, with the types that its dtypes suggest."""
        X = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
        if self.dialect == "duckdb":
            self.connection.register("t", X)
        elif self.dialect == "sqlite":
            X.apply(_for_sqlite).to_sql("t", self.connection, index=False, if_exists="replace")
        else:
            cells = X.astype(object).where(X.notna(), None)
            self.fill({name: _sql_type(X[name]) for name in X}, cells.to_numpy().tolist())

    def select(self, expression):
        return [row[0] for row in self.connection.execute(f"SELECT {expression} FROM t").fetchall()]

    def run(self, model, X=None, **options):
        """The model's SQL on each row of X, or of the table as it stands."""
        if X is not None:
            self.fill_from(X)
        return self.select(export_sql(model, dialect=self.dialect, duration_unit="us", **options))


def _for_sqlite(column):
    if column.dtype.kind == "m":
        return (column // pd.Timedelta(1, "us")).astype("Int64")
    if column.dtype == "M8[ns]":  # to_sql would drop the nanoseconds
        return column.map(pd.Timestamp.isoformat, na_action="ignore")
    return column


def _sql_type(column):
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return "TIMESTAMPTZ"
    if column.dtype == "float32":
        return "REAL"
    return SQL_TYPES.get(pd.api.types.infer_dtype(column), "TEXT")


@pytest.fixture(scope="session")
def postgres_socket():
    """The folder of a private server's socket. Each pytest process starts its own."""
    # Debian keeps the server's programs off the PATH.
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if initdb is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    programs = Path(initdb).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    # Not pytest's own folder: that is closed to other users, and too long a path for a socket.
    with tempfile.TemporaryDirectory() as folder:

        def call(program, *arguments):
            command = [programs / program, "--pgdata", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True)

        if user:
            shutil.chown(folder, user)
        call("initdb", "--username=tests", "--auth=trust", "-EUTF8", "--no-locale", "--no-sync")
        options = f"-k '{folder}' -p 5432 -c listen_addresses='' -c fsync=off"
        call("pg_ctl", "start", "--log=log", "--options", options)
        try:
            yield folder
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request):
    """An empty database, with unusual settings on which no result may depend."""
    if request.param == "sqlite":
        connection = sqlite3.connect(":memory:")
        connection.setlimit(sqlite3.SQLITE_LIMIT_EXPR_DEPTH, 100)  # a tenth of the usual
    elif request.param == "duckdb":
        connection = duckdb.connect(config={"threads": 1})
        connection.execute("SET TimeZone = 'Asia/Kathmandu'")
    else:
        connection = psycopg.connect(
            host=request.getfixturevalue("postgres_socket"),
            port=5432,
            user="tests",
            dbname="postgres",
            options="-c TimeZone=Asia/Kathmandu -c DateStyle=SQL,DMY -c IntervalStyle=sql_standard",
        )
    with closing(connection):
        yield Database(request.param, connection)
