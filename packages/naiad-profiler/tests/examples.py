"""Profiles with known figures, in the forms that Proton writes."""

import json
from pathlib import Path

H100 = {
    "arch": "90",
    "bus_width": 5120,
    "clock_rate": 2e6,
    "memory_clock_rate": 2e6,
    "num_sms": 100,
}


def node(name, children=(), **metrics):
    if "time" in metrics:
        metrics |= {"time (ns)": metrics.pop("time")}
    if metrics.get("count"):
        metrics = {"device_type": "CUDA", "device_id": "0"} | metrics
    frame = {"name": name, "type": "function"}
    return {"frame": frame, "metrics": metrics, "children": list(children)}


def proton_tree(matmul_time=4e6, *more):
    """The matmul's flops take 1 ms at the peak of 819.2 TFLOP/s, and the copy's bytes 0.5 ms."""
    matmul = node("matmul", time=matmul_time, count=2, flops16=8.192e11, bytes=1e6)
    hidden = node("__proton_launch_metadata", [node("reduce", time=9e9, count=1)])
    layer = node("/code/model.py:12@forward", [hidden, matmul], **{"cpu_time (ns)": 7e6})
    copy = node("copy", time=1e6, count=4, bytes=1.28e9)
    root = node("ROOT", [node("warmup", [copy]), layer, *more], time=0, count=0, flops16=0, bytes=0)
    return [root, {"CUDA": {"0": H100}}]


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return name
