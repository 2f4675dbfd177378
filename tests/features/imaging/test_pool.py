import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from features.imaging import OtherModality, UnreadableImage, read_reduced
from features.imaging.pool import DecoderPool
from tests.features.imaging import tasks
from tests.features.imaging.files import GREY, dicom


def open_pool(processes=1, seconds=30, memory=1 << 30):
    return closing(DecoderPool(processes, seconds=seconds, memory=memory))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@pytest.fixture(scope="module")
def pool():
    with open_pool() as pool:
        yield pool


def test_an_image_is_read_in_another_process(pool):
    assert_array_equal(pool.call(read_reduced, dicom()).pixels, GREY)
    assert pool.call(os.getpid) != os.getpid()
    assert pool.call(tasks.loaded, "django", "pydicom") == ["pydicom"]
    assert pool.call(os.getenv, "OPENBLAS_NUM_THREADS") == "1"


def test_large_messages_arrive_whole(pool):
    data = os.urandom(5_000_000)
    assert pool.call(bytes, data) == data
    columns = GREY.repeat(100, axis=0).T
    assert_array_equal(pool.call(abs, columns), columns)


def test_exceptions_propagate_and_the_child_stays(pool):
    pid = pool.call(os.getpid)
    with pytest.raises(OtherModality, match="modality is CR"):
        pool.call(read_reduced, dicom(), modalities=["MG"])
    with pytest.raises(ZeroDivisionError):
        pool.call(divmod, 1, 0)
    with pytest.raises(RuntimeError, match="Awkward: cannot be rebuilt"):
        pool.call(tasks.raise_awkwardly)
    with pytest.raises(TypeError, match="pickle"):
        pool.call(memoryview, b"an answer that cannot be sent")
    assert pool.call(os.getpid) == pid


def test_a_crash_fails_that_call_alone(pool):
    with pytest.raises(UnreadableImage, match="crashed"):
        pool.call(os.abort)
    assert pool.call(abs, -1) == 1


def test_a_hung_call_is_ended_by_the_clock(tmp_path):
    with open_pool(seconds=0.1) as pool, pytest.raises(UnreadableImage, match="hung for 2 seconds"):
        pool.call(tasks.hang_holding_the_gil, tmp_path / "pid")


def test_the_limit_counts_cpu_time():
    with open_pool(seconds=0.3) as pool:
        with pytest.raises(UnreadableImage, match=r"limit of 0\.3 seconds"):
            pool.call(tasks.spin)
        pid = pool.call(os.getpid)
        assert pool.call(tasks.pid_after, 0.5) == pid


def test_the_memory_limit_is_named(pool):
    with pytest.raises(UnreadableImage, match="memory limit of 1024 MiB"):
        pool.call(bytearray, 1 << 30)
    assert pool.call(abs, -1) == 1


def test_a_child_killed_while_idle_is_replaced(pool):
    pid = pool.call(os.getpid)
    os.kill(pid, signal.SIGKILL)
    assert eventually(lambda: not is_running(pid))
    assert pool.call(os.getpid) != pid


def test_children_ignore_ctrl_c(pool):
    pid = pool.call(os.getpid)
    os.kill(pid, signal.SIGINT)
    assert pool.call(tasks.pid_after, 0.05) == pid


def test_threads_share_the_children_and_the_last_used_goes_first():
    with open_pool(2) as pool, ThreadPoolExecutor(6) as threads:
        pool.warm()
        pids = set(threads.map(lambda _: pool.call(tasks.pid_after, 0.05), range(6)))
        assert len(pids) == 2
        assert list(threads.map(lambda n: pool.call(abs, -n), range(200))) == list(range(200))
        assert len({pool.call(os.getpid) for _ in range(5)}) == 1
    assert not any(map(is_running, pids))


def test_calls_are_answered_while_the_children_import_in_turn(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text(
        "import os, pathlib, time\n"
        "here = pathlib.Path(__file__).parent\n"
        "(here / f'{os.getpid()}.began').touch()\n"
        "while not (here / 'go').exists(): time.sleep(0.01)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with open_pool(2) as pool, ThreadPoolExecutor(2) as threads:
        pool.warm()
        warming = threads.submit(pool.warm_in_turn, "slow")
        try:
            assert eventually(lambda: list(tmp_path.glob("*.began")))
            assert threads.submit(pool.call, tasks.loaded, "slow").result(20) == []
        finally:
            (tmp_path / "go").touch()
        warming.result()
        assert len(list(tmp_path.glob("*.began"))) == 2
        pool.close()
        assert pool.call(tasks.loaded, "slow") == ["slow"]


def test_the_limit_leaves_room_to_preload_the_numerical_libraries():
    with open_pool(memory=512 << 20) as pool:
        pool.warm("numba", "onnxruntime")
        assert pool.call(tasks.loaded, "numba", "onnxruntime") == ["numba", "onnxruntime"]


def test_a_module_that_cannot_be_preloaded_is_not_blamed_on_an_image():
    with open_pool() as pool, pytest.raises(ModuleNotFoundError):
        pool.warm("no_such_module")


def test_children_are_silent_and_die_with_a_killed_parent(tmp_path):
    script, pid_file = tmp_path / "parent.py", tmp_path / "pid"
    script.write_text(
        f"import sys; sys.path[:] = {sys.path!r}\n"
        "from features.imaging.pool import DecoderPool\n"
        "from tests.features.imaging import tasks\n"
        "print('main ran', flush=True)\n"
        "pool = DecoderPool(1, seconds=60, memory=1 << 30)\n"
        "pool.call(tasks.chatter)\n"
        "pool.call(tasks.hang_holding_the_gil, sys.argv[1])\n"
    )
    command = [sys.executable, script, pid_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as parent:
        eventually(lambda: pid_file.exists() and pid_file.read_text())
        parent.kill()
        assert parent.stdout.read() == b"main ran\n"
    assert eventually(lambda: not is_running(pid_file.read_text()))
