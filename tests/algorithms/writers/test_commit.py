"""Committing output tables to a temporary PostgreSQL server, if PostgreSQL is installed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from gis import LogFeedback, make_scatter, make_table, read_rows, run_algorithm, run_expecting_error
from output_checks import run_expecting_early_error
from qgis.core import QgsProviderRegistry, QgsVectorLayer

from fuzzysurface.algorithms.writers import tables

XY, VALUES = make_scatter(20)
TRAINING_PARAMETERS = {
    "FIELD": "v",
    "PREDICTORS": ["h"],
    "METHOD": "anfis",
    "MEMBERSHIPS": "2",
    "EPOCHS": 0,
}
TRAINING_TABLE = make_table(v=VALUES, h=XY[:, 0] % 97)


@pytest.fixture(scope="module")
def server_uri():
    """The URI of a server that listens only on a Unix socket in a temporary directory."""
    initdb_path = next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if initdb_path is None:
        pytest.skip("PostgreSQL is not installed")
    directory, user = tempfile.mkdtemp(), "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(directory, user)

    def run_program(program, *arguments):
        command = [initdb_path.with_name(program), "-D", f"{directory}/data", *arguments]
        subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

    run_program("initdb", "--no-sync", "--auth=trust", "--username=tester")
    run_program("pg_ctl", "start", "-o", f"-k {directory} -h '' -F", "-l", f"{directory}/log")
    yield f"dbname='postgres' host={directory} user='tester'"
    run_program("pg_ctl", "stop", "-m", "immediate")
    shutil.rmtree(directory)


@pytest.fixture
def execute_sql(server_uri):
    """A function that executes SQL on a database reset to one table, 'z', of 20 rows."""
    metadata = QgsProviderRegistry.instance().providerMetadata("postgres")
    execute = metadata.createConnection(server_uri, {}).executeSql
    execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    execute(
        "CREATE TABLE z AS SELECT n AS id, n * 1.5 AS v, n % 7 AS h FROM generate_series(1, 20) n"
    )
    execute("ALTER TABLE z ADD PRIMARY KEY (id)")
    return execute


def list_tables(execute_sql):
    return execute_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1")


def test_overwriting_input_table_is_rejected(server_uri, execute_sql, tmp_path):
    for source in (
        QgsVectorLayer(f'{server_uri} key=id table="public"."z"', "z", "postgres"),
        QgsVectorLayer(f'{server_uri} key=id table="(SELECT * FROM z)"', "z", "postgres"),
        QgsVectorLayer(f"PG:{server_uri}|layername=z", "z", "ogr"),
    ):
        assert source.featureCount() == 20
        for output in (
            f'postgres://{server_uri} table="public"."z"',
            f'postgis:{server_uri} table="z"',
        ):
            parameters = {"INPUT": source, "OUTPUT": output, **TRAINING_PARAMETERS}
            assert "input INPUT" in run_expecting_early_error(tmp_path, "traintable", **parameters)
    assert execute_sql("SELECT count(*) FROM z") == [[20]]


def test_table_is_created_and_replaced_on_rerun(server_uri, execute_sql):
    expected = read_rows(
        run_algorithm("traintable", INPUT=TRAINING_TABLE, OUTPUT="memory:", **TRAINING_PARAMETERS)[
            "OUTPUT"
        ]
    )
    for _ in range(2):
        run_algorithm(
            "traintable",
            INPUT=TRAINING_TABLE,
            OUTPUT=f'postgres://{server_uri} table="public"."a"',
            **TRAINING_PARAMETERS,
        )
        assert execute_sql("SELECT count(*) FROM a") == [[len(expected)]]
    assert list_tables(execute_sql) == [["a"], ["z"]]


@pytest.mark.parametrize("table_name", ["z", "new"])
def test_failed_write_restores_table_and_files(
    server_uri, execute_sql, tmp_path, monkeypatch, table_name
):
    def write_then_fail(*arguments, write_features=tables._write_features):
        write_features(*arguments)
        raise OSError("connection lost")

    monkeypatch.setattr(tables, "_write_features", write_then_fail)
    (tmp_path / "m.json").write_text("original")
    parameters = {
        "OUTPUT": f'postgres://{server_uri} table="public"."{table_name}"',
        **TRAINING_PARAMETERS,
    }
    assert "lost" in run_expecting_error(
        "traintable", INPUT=TRAINING_TABLE, OUTPUT_MODEL=tmp_path / "m.json", **parameters
    )
    assert list_tables(execute_sql) == [["z"]]
    assert execute_sql("SELECT sum(id)::int FROM z") == [[210]]
    assert (tmp_path / "m.json").read_text() == "original"


def test_replacing_table_preserves_dependent_view(server_uri, execute_sql):
    execute_sql("CREATE VIEW high AS SELECT * FROM z")
    log, output = LogFeedback(), f'postgres://{server_uri} table="public"."z"'
    run_algorithm("traintable", log, INPUT=TRAINING_TABLE, OUTPUT=output, **TRAINING_PARAMETERS)
    assert execute_sql("SELECT count(*) FROM high") == [[20]]
    assert "is now called" in log.text


def test_invalid_connection_is_rejected_without_revealing_password(server_uri, tmp_path):
    missing_database_uri = server_uri.replace("'postgres'", "'absent' password='secret'")
    parameters = {
        "INPUT": TRAINING_TABLE,
        "OUTPUT": f'postgres://{missing_database_uri} table="a"',
        **TRAINING_PARAMETERS,
    }
    message = run_expecting_early_error(tmp_path, "traintable", **parameters)
    assert "Cannot connect" in message
    assert "secret" not in message
    parameters["OUTPUT"] = "nonsense:table=a"
    assert "neither a file nor a table" in run_expecting_early_error(
        tmp_path, "traintable", **parameters
    )
