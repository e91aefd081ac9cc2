import pytest

from naiad import sim
from naiad.ir.errors import DeviceAssertionError

DECLARATIONS = """
    .extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
    .extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);"""


def strings(**texts):
    return DECLARATIONS + "".join(
        f".global .b8 {name}[] = {{{', '.join(map(str, text.encode()))}, 0}};"
        for name, text in texts.items()
    )


def printing(stores):
    return f""".local .align 8 .b8 values[64]; cvta.global.u64 %d2, word; {stores}
        {{ .param .b64 a; .param .b64 b; .param .b32 r;
        cvta.global.u64 %d0, template; cvta.local.u64 %d1, values;
        st.param.b64 [a], %d0; st.param.b64 [b], %d1; call (r), vprintf, (a, b); }}"""


@pytest.mark.parametrize(
    ("template", "values", "expected"),
    [
        ("100%% %3u|%-3d|", [("u32", 0, "%t"), ("s32", 4, -2)], "100%   0|-2 |100%   1|-2 |"),
        ("%u %lld\n", [("s32", 0, -1), ("s64", 8, -(2**40))], "4294967295 -1099511627776\n" * 2),
        ("0x%04hx %hhd ", [("s32", 0, -2), ("u32", 4, 255)], "0xfffe -1 " * 2),
        ("%f %.1e ", [("f64", 0, 1.5), ("f64", 8, "0d7ff0000000000000")], "1.500000 inf " * 2),
        ("%*d%c", [("s32", 0, 4), ("s32", 4, 7), ("s32", 8, 33)], "   7!" * 2),
        ("%s %p ", [("u64", 0, "%d2"), ("u64", 8, 255)], "naïad 0xff " * 2),
    ],
)
def test_printf(run, capsys, template, values, expected):
    stores = "".join(f"st.local.{type} [values+{at}], {value};" for type, at, value in values)
    run(printing(stores), 2, strings(template=template, word="naïad"))
    assert capsys.readouterr().out == expected


@pytest.mark.parametrize(
    ("stores", "error"),
    [("", sim.UninitialisedError), ("st.local.u64 [values], 8;", sim.AddressError)],
)
def test_printf_of_bad_arguments(run, stores, error):
    with pytest.raises(error):
        run(printing(stores), 1, strings(template="%s", word="unused"))


def test_assertion(run):
    body = """setp.ne.u32 %p0, %t, 40; @%p0 ret; cvta.global.u64 %d0, message; cvta.global.u64 %d1, file;
        { .param .b64 a; .param .b64 b; .param .b32 c; .param .b64 d; .param .b64 e;
        st.param.b64 [a], %d0; st.param.b64 [b], %d1; st.param.b32 [c], 12;
        st.param.b64 [d], %d1; st.param.b64 [e], 1; call __assertfail, (a, b, c, d, e); }"""
    before = strings(message="x < 40", file="kernel.py")
    assert run(body, 40, before) == [0] * 40
    with pytest.raises(DeviceAssertionError, match=r"kernel.py:12:1: .* \(0, 0, 0\): x < 40"):
        run(body, 41, before)
