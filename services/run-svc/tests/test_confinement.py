"""Every file, listener and process that a step reaches for here is one that the test made."""

import asyncio
import os
import select
import socket
import subprocess
import sys

import polars as pl
import psutil
import pyarrow.parquet as pq
import pytest

from lastgood.chassis.errors import Problem
from lastgood.run.code import CodeFailed, Language
from lastgood.run.sandbox.files import without
from tests.support.running import running_steps, step
from tests.support.waiting import eventually

ONE_ROW = "return pl.DataFrame({'a': [1]})"
# One call that holds the interpreter's lock, so that no thread of the process can end it.
BUSY = step("open('pid.new', 'w').write(str(os.getpid())); os.rename('pid.new', 'pid'); sum(range(10**18))")


@pytest.fixture(scope="module")
async def steps(tmp_path_factory):
    async with running_steps(tmp_path_factory.mktemp("steps")) as steps:
        yield steps


async def errors(steps, attempts, *inputs):
    """What each attempt raised, or "allowed". They share one step, since each step costs a process."""
    code = step(f"""
        import ctypes, glob, mmap, resource, socket, subprocess
        def attempt(source):
            try:
                exec(source, dict(globals(), **names))
            except Exception as error:
                return f"{{type(error).__name__}}: {{error}}"
            return "allowed"
        names = locals()
        return pl.DataFrame({{"error": [attempt(each) for each in {attempts!r}]}})""")
    return dict(zip(attempts, (await steps.result(code, *inputs))["error"], strict=True))


def not_denied(found):
    signs = ("permission denied", "not permitted", "not allowed")
    return {each: error for each, error in found.items() if not any(sign in error.lower() for sign in signs)}


async def test_other_files_are_out_of_reach_of_python_and_of_polars(steps):
    [parquet] = steps.table("decoy", {"a": ["decoy"]}).paths
    csv, new = steps.folder / "decoy.csv", steps.folder / "new"
    csv.write_text("a\ndecoy\n")
    before = csv.stat()
    attempts = [
        f"open('{csv}').read()",
        f"open('{new}', 'w')",
        f"os.listdir('{steps.folder}')",
        "os.listdir('../..')",
        f"os.remove('{csv}')",
        f"os.rename('{csv}', 'mine')",
        f"os.link('{csv}', 'mine')",
        f"os.symlink('{csv}', 'mine')",
        f"os.chmod('{csv}', 0o777)",
        f"os.utime('{csv}', (0, 0))",
        f"os.truncate('{csv}', 0)",
        f"pl.scan_csv('{csv}').collect()",
        f"pl.scan_parquet('{parquet}').collect()",
        f"pl.LazyFrame({{'a': [1]}}).sink_parquet('{new}')",
        f"pl.LazyFrame({{'a': [1]}}).sink_csv('{csv}')",
    ]
    assert not_denied(await errors(steps, attempts)) == {}
    assert (csv.stat().st_ctime_ns, csv.read_text(), new.exists()) == (
        before.st_ctime_ns,
        "a\ndecoy\n",
        False,
    )


async def test_a_returned_plan_is_confined_too(steps):
    [decoy] = steps.table("decoy", {"a": ["decoy"]}).paths
    failure = await steps.failure(step(f"return pl.scan_parquet('{decoy}')"))
    assert failure.message.startswith("PermissionError") and not failure.temporary


async def test_there_is_no_network(steps, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(path, family=socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{tcp.getsockname()[1]}/a"
        attempts = [
            f"socket.create_connection({tcp.getsockname()}, 1)",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'a', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect('{path}')",
            f"pl.read_csv('{url}.csv')",
            f"pl.scan_parquet('{url}.parquet', storage_options={{'max_retries': 0}}).collect()",
        ]
        assert "allowed" not in (await errors(steps, attempts)).values()
        assert select.select([tcp, udp, unix], [], [], 0)[0] == []


async def test_other_processes_are_out_of_reach_and_limits_stay(steps):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"DECOY": "1", "PATH": os.defpath}) as decoy:
        attempts = [
            f"os.kill({decoy.pid}, 9)",
            f"open('/proc/{decoy.pid}/environ').read()",
            f"resource.prlimit({decoy.pid}, resource.RLIMIT_NOFILE, (1, 1))",
            "os.fork() or os._exit(0)",
            f"os.execv('{sys.executable}', ['python', '-V'])",
            "resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))",
            "mmap.mmap(-1, 4096)",
            "if ctypes.CDLL(None, use_errno=True).memfd_create(b'uncounted', 0) < 0: "
            "raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))",
        ]
        assert not_denied(await errors(steps, attempts)) == {}
        assert decoy.poll() is None


async def test_the_services_environment_is_not_passed_on(tmp_path, monkeypatch):
    monkeypatch.setenv("LASTGOOD_DECOY", "decoy-value")
    async with running_steps(tmp_path) as steps:
        result = await steps.result(step("return pl.DataFrame({'a': [repr(os.environ)]})"))
    assert "POLARS_MAX_THREADS" in result.item() and "decoy-value" not in result.item()


@pytest.mark.parametrize(("row_filters", "expected"), [(("region = 'North'",), [1]), ((), [])])
async def test_filtered_rows_are_in_no_file_that_the_step_can_read(steps, row_filters, expected):
    orders = steps.table("orders", {"id": [1, 2], "region": ["North", "South"]}, row_filters=row_filters)
    code = step("return pl.concat([inputs['orders'], pl.scan_parquet('../inputs/**/*.parquet')])")
    assert (await steps.result(code, orders))["id"].to_list() == expected * 2


async def test_writing_to_an_input_leaves_the_stored_file_intact(steps):
    orders = steps.table("orders", {"id": [1, 2]})
    stored = orders.paths[0].read_bytes()
    given = "glob.glob('../inputs/*/*')[0]"
    attempts = [
        f"open({given}, 'r+b')",
        f"os.open({given}, os.O_RDONLY | os.O_TRUNC)",
        f"os.fchmod(os.open({given}, os.O_RDONLY), 0)",
        f"os.rename({given}, 'mine')",
        f"pl.LazyFrame({{'a': [1]}}).sink_parquet({given})",
    ]
    assert not_denied(await errors(steps, attempts, orders)) == {}
    assert orders.paths[0].read_bytes() == stored


def leaving(body):
    """A step that writes its own result file, and reports success."""
    return step(f"""{body}; open('.answer.json', 'w', 1).write('{{"failure": null}}\\n'); os._exit(0)""")


@pytest.mark.parametrize("body", ["os.mkdir('.result.parquet')", "open('.result.parquet', 'w').write('no')"])
async def test_a_result_that_is_no_parquet_file_is_refused(steps, body):
    assert (await steps.failure(leaving(body))).code == "unstorable_result"


async def test_metadata_that_a_step_writes_is_dropped(steps):
    code = leaving(
        "import pyarrow as pa, pyarrow.parquet as pq; "
        "schema = pa.schema([pa.field('a', pa.string(), metadata={'lastgood.type': 'VARCHAR || 42'})]); "
        "pq.write_table(pa.table([['x']], schema=schema), '.result.parquet')"
    )
    path = steps.path()
    await steps.runner.run(Language.PYTHON, code, [], path)
    assert pl.read_parquet(path).item() == "x" and not pq.read_schema(path).field("a").metadata


def test_a_data_folder_among_pythons_own_stays_hidden(tmp_path):
    for folder in ("lib/polars", "lib/var/data", "lib/var/other", "zones"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "lib/shortcut").symlink_to(tmp_path / "lib/var")
    allowed = without([tmp_path / "lib", tmp_path / "zones"], [tmp_path / "lib/var/data"])
    assert {str(each.relative_to(tmp_path)) for each in allowed} == {"lib/polars", "lib/var/other", "zones"}


@pytest.fixture
def no_seccomp(tmp_path, monkeypatch):
    (tmp_path / "pyseccomp.py").write_text("raise RuntimeError('Unable to find libseccomp')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


async def test_a_system_that_cannot_confine_refuses_python(tmp_path, no_seccomp):
    async with running_steps(tmp_path) as steps:
        for _ in range(2):
            with pytest.raises(Problem) as caught:
                await steps.result(step(f"open('{tmp_path}/ran', 'w')"))
            assert caught.value.code == "python_not_confined" and not isinstance(caught.value, CodeFailed)
    assert not (tmp_path / "ran").exists()


async def test_unconfined_python_can_be_allowed_and_a_link_is_still_no_result(tmp_path, no_seccomp):
    async with running_steps(tmp_path, allow_unconfined_python=True) as steps:
        assert (await steps.result(step(ONE_ROW))).item() == 1
        [decoy] = steps.table("decoy", {"a": ["decoy"]}).paths
        failure = await steps.failure(leaving(f"os.symlink('{decoy}', '.result.parquet')"))
    assert failure.code == "unstorable_result" and decoy.exists()


async def busy_process(folder):
    [pid] = await eventually(lambda: [each.read_text() for each in folder.glob("sandboxes/*/work/pid")])
    return psutil.Process(int(pid))


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_cancelling_kills_the_step(steps):
    running = asyncio.create_task(steps.result(BUSY))
    process = await busy_process(steps.folder)
    running.cancel()
    await asyncio.wait([running])
    assert has_ended(process)
    assert not list(steps.folder.glob("sandboxes/*/work/pid"))


async def test_a_step_ends_with_its_service_and_the_next_start_clears_up(tmp_path):
    script = f"""
import asyncio, pathlib
from lastgood.run.runner import Language, Runner, Settings
folder = pathlib.Path('{tmp_path}')
asyncio.run(Runner(Settings(data_dir=folder)).run(Language.PYTHON, {BUSY!r}, [], folder / 'result'))"""
    with subprocess.Popen([sys.executable, "-c", script]) as service:
        try:
            process = await busy_process(tmp_path)
            async with running_steps(tmp_path):
                assert list(tmp_path.glob("sandboxes/*/work/pid")), "a living service keeps its folders"
        finally:
            service.kill()
    await eventually(lambda: has_ended(process))
    async with running_steps(tmp_path):
        assert [each.name for each in (tmp_path / "sandboxes").iterdir()] == ["lock"]


@pytest.mark.parametrize("language", list(Language))
async def test_a_row_filter_that_fails_is_not_blamed_on_the_code(steps, tmp_path, language):
    orders = steps.table("orders", {"code": ["1", "x"]}, row_filters=("code::int = 1",))
    code = "from orders" if language is Language.SQL else step("return inputs['orders']")

    with pytest.raises(Problem) as raised:
        await steps.runner.run(language, code, [orders], tmp_path / "rows.parquet")

    assert (type(raised.value), raised.value.code) == (Problem, "row_filter_failed")
