import numpy as np
import pytest

from naiad import sim


@pytest.fixture
def count(kernel):
    def count(body, before="", grid=1, threads=32):
        # Sectors count from the start of an argument, wherever that is.
        x = np.zeros(2048, np.int32)
        return kernel(body, ["x"], before).run(grid, threads, x[3:])

    return count


@pytest.mark.parametrize(
    ("stride", "offset", "sectors"), [(0, 0, 1), (4, 0, 4), (4, 4, 5), (8, 0, 8), (64, 0, 32)]
)
def test_sectors(count, stride, offset, sectors):
    body = f"mad.wide.u32 %d0, %t, {stride}, %x; ld.global.u32 %r0, [%d0+{offset}];"
    assert count(body).total.global_sectors == sectors


@pytest.mark.parametrize(
    ("stride", "access", "conflicts"),
    [
        (0, "ld.shared.u32 %r0", 0),
        (1, "ld.shared.u8 %r0", 0),
        (4, "ld.shared.u32 %r0", 0),
        (8, "ld.shared.u32 %r0", 1),
        (128, "ld.shared.u32 %r0", 31),
        (132, "ld.shared.u32 %r0", 0),
        (8, "ld.shared.u64 %d0", 0),
        (16, "ld.shared.u64 %d0", 2),
        (16, "ld.shared.v2.u64 {%d0, %d1}", 0),
        (32, "ld.shared.v2.u64 {%d0, %d1}", 4),
        (16, "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r2, %r3, %r4}", 0),
        (128, "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r0, %r2}", 14),
    ],
)
def test_bank_conflicts(count, stride, access, conflicts):
    body = f"mov.u32 %r1, s; mad.lo.u32 %r1, %t, {stride}, %r1; {access}, [%r1];"
    assert count(body).total.bank_conflicts == conflicts


def test_counts_for_each_line(count, tmp_path):
    source = tmp_path / "kernel.py"
    source.write_text("def helper(): ...\nhelper()\nloop()\n")
    body = """.loc 1 2 1
        ld.global.u32 %r0, [%x_t];
        .loc 1 1 1, function_name name, inlined_at 1 2 1
        shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;
        .loc 1 3 1
        again: bar.sync 0; add.u32 %r0, %r0, 1;
        setp.lt.u32 %p0, %r0, 5; @%p0 bra again;"""
    with sim.record() as reports:
        report = count(
            body, f'.file 1 "{source}" .section .debug_str {{ name: .b8 0 }}', grid=3, threads=64
        )
    count("")
    assert reports == [report]
    # The five instructions before the first `.loc` count at its line.
    assert report.by_line[str(source), 2] == sim.Counts(instructions=6 * 7, global_sectors=24)
    assert report.by_line[str(source), 3] == sim.Counts(instructions=6 * 21, barriers=15)
    assert report.total == tuple(map(sum, zip(*report.by_line.values())))
    assert "          42         24          0         0     2 | helper()" in str(report).split(
        "\n"
    )
