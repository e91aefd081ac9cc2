"""Compiling with other processes: on Dask, in a process pool, under `torchrun`, and in IPython."""

import multiprocessing
import socket
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import naiad
from naiad import knobs
from naiad.backends import GPUTarget
from naiad.compiler import stages
from naiad.runtime import OutOfResources

from .samples import grid, launch, make_shift, make_tuned

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def dask():
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(params=["Dask", "process pool"])
def executor(request):
    if request.param == "Dask":
        yield request.getfixturevalue("dask").get_executor()
    else:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield pool


def warm_up(kernel, by, **options):
    return kernel.warmup(np.zeros(50, np.int32), 50, by, grid=grid, **options)


def test_the_executor_does_the_work_for_warm_ups_tunings_and_gpus(executor, monkeypatch):
    monkeypatch.setattr(stages, "run_stages", None)  # Here, but not in the workers.
    shift = make_shift()
    with naiad.AsyncCompileMode(executor), warnings.catch_warnings():
        warnings.filterwarnings("error", "the executor failed")
        for by in range(4):
            warm_up(shift, by)
        assert launch(make_tuned(), by=9) == 4
        with knobs.runtime.scope():
            knobs.runtime.simulate = "sm_90"
            assert warm_up(shift, 5).metadata.target == GPUTarget("cuda", 90, 32)
            assert launch(shift, by=5) == 0
            with pytest.raises(OutOfResources, match="threads"):
                warm_up(shift, 5, num_warps=64).result()
    assert [launch(by=by) for by in range(4)] == [0] * 4


def test_a_worker_with_another_compiler_is_not_believed(dask, monkeypatch):
    from naiad.cpu import CPUBackend

    monkeypatch.setattr(CPUBackend, "hash", lambda self: "another version")
    shift = make_shift()
    with (
        pytest.warns(RuntimeWarning, match="another version of naiad"),
        naiad.AsyncCompileMode(dask.get_executor()),
    ):
        warm_up(shift, 7)
    assert launch(shift) == 0


def test_ranks_under_torchrun_compile_each_kernel_once(run):
    program = """
        import os, torch, torch.distributed as ranks, samples
        os.environ.update(NAIAD_CACHE_WAIT="250", GLOO_SOCKET_IFNAME="lo")
        ranks.init_process_group("gloo")
        ranks.barrier()
        compiled = sum(samples.launch(by=by) for by in range(3))
        ranks.barrier()
        total = torch.tensor([compiled, samples.launch(samples.make_tuned((2, 4, 8, 32, 64, 128)))])
        ranks.all_reduce(total)
        if ranks.get_rank() == 0:
            print(total.tolist())
        ranks.destroy_process_group()
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=3", *address]
    assert run(program, launcher=launcher) == ["[3, 6]"]


def test_a_kernel_from_a_notebook_cell_is_tuned_by_workers(run, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    program = '''
        from IPython.core.interactiveshell import InteractiveShell

        InteractiveShell.instance().run_cell("""
        import naiad, naiad.language as tl, numpy as np, samples
        done_here = samples.leave_all_to_a_worker()

        @naiad.autotune([naiad.Config({"BLOCK": 2**k}) for k in range(3)], ["n"], rep=1)
        @naiad.jit
        def bump(x, n, BLOCK: tl.constexpr):
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(x + i, tl.load(x + i) + 1)

        bump[samples.grid](x := np.zeros(4, np.int32), 4)
        print(x.tolist(), len(bump.configs_timings), done_here)
        """).raise_error()
    '''
    assert run(program) == ["[1, 1, 1, 1] 3 []"]
