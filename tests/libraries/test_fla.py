"""flash-linear-attention, unmodified, against plain PyTorch, forward and backward."""

from importlib import import_module

import pytest
import torch
import torch.nn.functional as F

from .gradients import agree

pytestmark = [pytest.mark.libraries, pytest.mark.usefixtures("alias")]

R = torch.randn
B, T, H, D = 1, 80, 2, 32  # T crosses one 64-step chunk boundary


def op(name):
    module, fn = name.rsplit(".", 1)
    return getattr(import_module("fla." + module), fn)


def qkv(t=T):
    return R(B, t, H, D), F.normalize(R(B, t, H, D), dim=-1), R(B, t, H, D)


def decay(*shape):
    return F.logsigmoid(R(*shape) + 2)


def recur(q, k, v, g=None, beta=None):
    """S = S * exp(g) + k^T v, with the delta-rule correction if beta is given."""
    s, out = q.new_zeros(q.shape[0], H, D, D), []
    for t in range(q.shape[1]):
        if g is not None:
            s = s * g[:, t].exp().reshape(q.shape[0], H, -1, 1)
        u = v[:, t]
        if beta is not None:
            u = (u - (s * k[:, t, :, :, None]).sum(-2)) * beta[:, t, :, None]
        s = s + k[:, t, :, :, None] * u[:, :, None, :]
        out.append((s * q[:, t, :, :, None]).sum(-2) * D**-0.5)
    return torch.stack(out, 1)


def test_rms_norm():
    agree(
        lambda x, w: op("modules.norm.layernorm.rms_norm")(x, w, None, eps=1e-5),
        lambda x, w: F.rms_norm(x, (100,), w, 1e-5),
        R(9, 100),
        R(100),
    )


def test_l2norm():
    agree(
        op("modules.L2Norm")(),
        lambda x: x * torch.rsqrt(x.square().sum(-1, keepdim=True) + 1e-6),
        R(2, 9, 60),
    )


def test_swiglu():
    agree(op("modules.activations.swiglu"), lambda a, b: F.silu(a) * b, R(7, 90), R(7, 90))


def test_logsigmoid():
    agree(op("modules.activations.logsigmoid"), F.logsigmoid, R(7, 90))


def test_causal_conv1d():
    agree(
        lambda x, w: op("modules.causal_conv1d.causal_conv1d")(x, w, activation="silu"),
        lambda x, w: F.silu(F.conv1d(F.pad(x.mT, (3, 0)), w[:, None], groups=32)).mT,
        R(1, 40, 32),
        R(32, 4),
    )


def test_token_shift():
    agree(
        op("modules.token_shift.token_shift"), lambda x: F.pad(x, (0, 0, 1, -1)) - x, R(2, 12, 32)
    )


def test_fused_recurrent_gla():
    agree(op("ops.gla.fused_recurrent_gla"), recur, *qkv(20), decay(B, 20, H, D), tol=2e-3)


def test_fused_recurrent_delta_rule():
    agree(
        op("ops.delta_rule.fused_recurrent_delta_rule"),
        lambda q, k, v, b: recur(q, k, v, None, b),
        *qkv(20),
        R(B, 20, H).sigmoid(),
        tol=2e-3,
    )


def test_chunk_hgrn():
    def ref(x, g):
        hs = [x[:, 0]]
        for t in range(1, x.shape[1]):
            hs.append(hs[-1] * g[:, t].exp() + x[:, t])
        return torch.stack(hs, 1)

    agree(op("ops.hgrn.chunk_hgrn"), ref, R(1, 140, 32), decay(1, 140, 32), tol=2e-3)


def test_chunk_simple_gla():
    agree(op("ops.simple_gla.chunk_simple_gla"), recur, *qkv(), decay(B, T, H), tol=2e-3)


def test_chunk_simple_gla_varlen():
    def ref(*xs):
        return torch.cat([recur(*[x[:, a:b] for x in xs]) for a, b in ((0, 13), (13, T))], 1)

    agree(
        lambda *xs: op("ops.simple_gla.chunk_simple_gla")(*xs, cu_seqlens=torch.tensor([0, 13, T])),
        ref,
        *qkv(),
        decay(B, T, H),
        tol=2e-3,
    )


def test_chunk_retention():
    g = (1 - 2.0 ** (-5 - torch.arange(H))).log().expand(B, T, H)
    agree(op("ops.retention.chunk_retention"), lambda q, k, v: recur(q, k, v, g), *qkv(), tol=2e-3)


def test_chunk_gla():
    agree(op("ops.gla.chunk_gla"), recur, *qkv(), decay(B, T, H, D), tol=2e-3)


def test_chunk_gated_delta_rule():
    agree(
        op("ops.gated_delta_rule.chunk_gated_delta_rule"),
        recur,
        *qkv(),
        decay(B, T, H),
        R(B, T, H).sigmoid(),
        tol=2e-3,
    )


def test_chunk_kda():
    agree(op("ops.kda.chunk_kda"), recur, *qkv(), decay(B, T, H, D), R(B, T, H).sigmoid(), tol=2e-3)


def test_parallel_attn():
    def ref(*xs):
        return F.scaled_dot_product_attention(
            *[x.transpose(1, 2) for x in xs], is_causal=True
        ).transpose(1, 2)

    agree(op("ops.attn.parallel_attn"), ref, *qkv(), tol=2e-3)
