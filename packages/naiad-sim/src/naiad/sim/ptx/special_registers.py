"""PTX's read-only registers."""

from __future__ import annotations

from naiad.sim.code import ZERO, CodeBuilder, Register, form

_PRESETS = {"%laneid": "lane", "%warpid": "warp", "%dynamic_smem_size": "dynamic_shared_bytes"}
_CONSTANTS = {"WARP_SZ": 32, "%nwarpid": 64, "%smid": 0, "%nsmid": 1}
_CONSTANTS |= {"%cluster_ctarank": 0, "%cluster_nctarank": 1}
for _axis in "xyz":
    _PRESETS[f"%tid.{_axis}"] = f"thread_{_axis}"
    _PRESETS[f"%ntid.{_axis}"] = f"block_{_axis}"
    # Each program is a cluster of its own.
    _PRESETS[f"%ctaid.{_axis}"] = _PRESETS[f"%clusterid.{_axis}"] = f"program_{_axis}"
    _PRESETS[f"%nctaid.{_axis}"] = _PRESETS[f"%nclusterid.{_axis}"] = f"grid_{_axis}"
    _CONSTANTS[f"%cluster_ctaid.{_axis}"], _CONSTANTS[f"%cluster_nctaid.{_axis}"] = 0, 1

#: Each clock counts the instructions of the launch. The value is the shift that gives its part.
_CLOCKS = {"%clock": 0, "%clock64": 0, "%clock_hi": 32}
_CLOCKS |= {"%globaltimer": 0, "%globaltimer_lo": 0, "%globaltimer_hi": 32}

#: The mask in lane 0, and whether to take its complement after shifting it to the lane.
_LANE_MASKS = {
    "%lanemask_eq": (1, False),
    "%lanemask_ge": (-1, False),
    "%lanemask_gt": (-2, False),
    "%lanemask_lt": (-1, True),
    "%lanemask_le": (-2, True),
}


def special_register(code: CodeBuilder, name: str) -> Register | None:
    if name in _PRESETS:
        return code.preset(_PRESETS[name])
    if name in _CONSTANTS:
        return code.constant(_CONSTANTS[name])
    if name in _CLOCKS:
        ticks = code.temporary()
        code.emit(form("clock"), (ticks,))
        return code.compute("shift_right", "u64", ticks, code.constant(_CLOCKS[name]))
    if name in _LANE_MASKS:
        first, inverted = _LANE_MASKS[name]
        mask = code.compute("shift_left", "u32", code.constant(first), code.preset("lane"))
        return code.compute("xor", "u32", mask, code.constant(-1) if inverted else ZERO)
    return None
