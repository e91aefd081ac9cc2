"""The remote cache, on a real `redis-server` that each test starts on a free loopback port."""

import shutil
import signal
import socket
import subprocess
import time
import warnings
from contextlib import contextmanager

import pytest

from naiad import knobs
from naiad.runtime.cache import CacheWarning, claim_entry, remote

from .samples import launch, make_tuned

pytestmark = pytest.mark.system

HOST = "127.0.0.1"


class Server:
    def __init__(self, folder):
        import redis

        self.folder = folder
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.client = redis.Redis(HOST, self.port)
        self.start()

    def start(self):
        command = ["redis-server", "--bind", HOST, "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE)
        assert any(b"Ready to accept" in line for line in self.process.stdout)

    def stop(self):
        with self.process:
            self.process.kill()


@pytest.fixture
def server(tmp_path, monkeypatch):
    assert shutil.which("redis-server"), "install redis-server, as .ci/run does"
    started = Server(tmp_path)
    knobs.cache.remote_manager_class = "naiad.runtime.cache:RedisRemoteCacheBackend"
    knobs.redis.host, knobs.redis.port = HOST, started.port
    knobs.cache.remote_timeout = 60  # A busy machine is no outage.
    monkeypatch.setattr(remote, "_outages", {})
    with warnings.catch_warnings(action="error"):
        yield started
    started.stop()


def move_to_another_machine():
    knobs.cache.dir += "-other"


@contextmanager
def one_warning(reason):
    with pytest.warns(CacheWarning, match=f"remote cache is unavailable.*{reason}") as heard:
        yield
    assert len(heard) == 1


def end_the_pause():
    remote._outages.update(dict.fromkeys(remote._outages, 0))


@pytest.mark.parametrize("manager", [None, "naiad.runtime.cache:RemoteCacheManager"])
def test_machines_share_kernels_under_the_chosen_keys(server, manager):
    knobs.cache.manager_class = manager
    knobs.redis.key_format = "team/{filename}/{key}"
    assert launch() == 1
    move_to_another_machine()
    assert launch() == 0
    names = {key.decode().rpartition("/")[0] for key in server.client.keys("*")}
    assert names == {f"team/shift.{ext}" for ext in ("ttir", "llir", "obj", "json", "json.group")}


def test_machines_share_tuning_results(server):
    knobs.autotuning.cache = True
    hits = []
    knobs.autotuning.listener = lambda cache_hit, **_: hits.append(cache_hit)
    assert launch(make_tuned()) == 4
    move_to_another_machine()
    assert (launch(make_tuned()), hits) == (0, [False, True])


def test_a_damaged_or_evicted_value_is_rebuilt(server):
    launch()
    for key in server.client.keys("*"):
        for damage in (lambda key: server.client.setbit(key, 21, 1 - server.client.getbit(key, 21)),
                       server.client.delete):  # fmt: skip
            damage(key)
            assert [launch(), launch()] == [1, 0], key


def test_a_stored_name_cannot_leave_the_folder(server, tmp_path):
    launch()
    (group,) = server.client.keys("*.group")
    for name in ("../../../../escaped", str(tmp_path / "escaped")):
        server.client.set(group, f'["{name}"]')
        server.client.set(group.decode().replace("shift.json.group", name), "text")
        assert launch() == 1
    assert list(tmp_path.rglob("escaped")) == []


def test_with_the_server_down_the_disk_serves_after_one_warning(server):
    launch(by=1)
    server.stop()
    with one_warning("Connection"):
        assert [launch(by=1), launch(by=2), launch(by=2)] == [0, 1, 0]
        end_the_pause()
        assert launch(by=3) == 1


def test_a_server_that_hangs_is_waited_for_once(server, monkeypatch):
    knobs.cache.remote_timeout = 0.2
    waits, within = [], remote._within
    monkeypatch.setattr(remote, "_within", lambda s, call: within(waits.append(s) or s, call))
    server.process.send_signal(signal.SIGSTOP)
    with one_warning(""):
        assert [launch(by=1), launch(by=2), launch(make_tuned())] == [1, 1, 4]
    assert waits == [0.2]


def test_answers_that_each_come_in_time_share_one_budget(server):
    class Sluggish(remote.RedisRemoteCacheBackend):
        def put(self, filename, data):
            time.sleep(0.4)
            super().put(filename, data)

    knobs.cache.remote_manager_class, knobs.cache.remote_timeout = Sluggish, 1
    with one_warning(""):
        assert [launch(), launch()] == [1, 0]
    assert server.client.keys("*.group") == []


def test_a_quick_restart_goes_unnoticed_and_the_server_is_filled_again(server):
    launch()
    server.stop()
    server.start()
    assert launch() == 1
    move_to_another_machine()
    assert launch() == 0


def test_after_an_outage_the_server_is_used_again_and_the_next_one_warns(server):
    for by in (1, 2):
        server.stop()
        with one_warning(""):
            launch(by=by)
        server.start()
        end_the_pause()
        assert launch(by=by) == 1
        move_to_another_machine()
        assert launch(by=by) == 0


def test_a_full_server_warns_once(server):
    server.client.config_set("maxmemory", 1)
    with one_warning("maxmemory"):
        for by in (1, 2):
            assert launch(by=by) == 1
            end_the_pause()


def test_a_password(server):
    server.client.config_set("requirepass", "open sesame")
    with one_warning("(?i:auth)"):
        launch(by=1)
    end_the_pause()
    knobs.redis.password = "open sesame"
    launch(by=2)
    move_to_another_machine()
    assert launch(by=2) == 0


@pytest.mark.parametrize("form", ["{key}", "{key}:{name}", "{"])
def test_a_key_format_that_would_mix_files_is_refused(server, form):
    knobs.redis.key_format = form
    with one_warning("TRITON_REDIS_KEY_FORMAT"):
        launch()
    assert server.client.keys() == []


def test_a_claim_holds_across_machines_and_lapses(server):
    knobs.cache.wait = 100
    release = claim_entry("key", 0)
    move_to_another_machine()
    assert claim_entry("key", 0) is None
    assert 0 < server.client.ttl("triton:key:lock") <= 100
    release()
    assert claim_entry("key", 0) is not None


def test_racing_machines_compile_once(server, run):
    program = """
        import os, samples
        samples.import_the_compiler()
        os.environ["NAIAD_CACHE_WAIT"] = "250"

        def race():
            samples.knobs.cache.dir += f"-{os.getpid()}"
            return samples.launch()

        print(sorted(map(samples.wait, [samples.fork(race) for _ in range(4)])))
    """
    assert run(program) == ["[0, 0, 0, 1]"]
