"""What a process keeps in memory, and what it imports."""

PROLOGUE = """
        import gc, resource, numpy as np, naiad, samples

        def resident():
            with open("/proc/self/statm") as pages:
                return int(pages.read().split()[1]) * resource.getpagesize()
"""


def test_a_million_launches_do_not_grow_memory(run):
    program = """
        plain, tuned = samples.make_shift(), samples.make_tuned((2, 4))
        guessed = naiad.heuristics({"BLOCK": lambda arguments: arguments["n"] * 512})(plain)
        x = np.zeros(2, np.int32)

        def launch(rounds):
            for _ in range(rounds):
                view = x[:]
                plain[(1,)](view, 2, 1)
                plain[samples.grid](view, 2, BY=1)
                guessed[(1,)](view, 2, 1)
                tuned[(1,)](view, 2, BY=1)

        launch(1000)
        before = resident()
        launch(250_000)
        print(x[0], resident() - before)
    """
    launches, growth = map(int, run(PROLOGUE + program)[0].split())
    assert launches == 1_004_000
    assert growth < 1 << 20  # The least that one path could leak is 16 bytes a call, or 4 MB.


def test_the_machine_code_of_a_collected_kernel_is_unmapped(run):
    program = """
        def executable_bytes():
            with open("/proc/self/maps") as maps:
                rows = [line.split() for line in maps]
            spans = [row[0].split("-") for row in rows if "x" in row[1] and len(row) == 5]
            return sum(int(end, 16) - int(start, 16) for start, end in spans)

        samples.launch()
        gc.collect()
        before = executable_bytes()
        kernels = [samples.make_shift() for _ in range(20)]
        for kernel in kernels:
            samples.launch(kernel)
        print(executable_bytes() - before >= 20 * resource.getpagesize())
        del kernels, kernel
        gc.collect()
        print(executable_bytes() - before)
    """
    assert run(PROLOGUE + program) == ["True", "0"]


def test_a_warm_start_imports_no_code_generator_and_scans_no_packages(run):
    program = """
        import sys, numpy as np, naiad, naiad.language as tl

        @naiad.jit
        def put(out):
            tl.store(out, 5)

        put[(1,)](out := np.zeros(1, np.int32))
        slow = "importlib.metadata naiad.frontend.lowering naiad.ir.parser naiad.cpu.lowering"
        print(out[0], *(name for name in slow.split() if name in sys.modules))
    """
    assert "naiad.cpu.lowering" in run(program)[0]
    assert run(program) == ["5"]


def test_compiling_for_bf16_does_not_wait_for_ml_dtypes(run):
    program = """
        import sys, naiad, naiad.language as tl

        @naiad.jit
        def scale(x):
            tl.store(x, tl.load(x) * 0.3)

        source = naiad.compiler.ASTSource(scale, {"x": "*bf16"})
        naiad.compile(source, naiad.backends.GPUTarget("cpu", "", 1))
        print("ml_dtypes" in sys.modules)
    """
    assert run(program) == ["False"]
