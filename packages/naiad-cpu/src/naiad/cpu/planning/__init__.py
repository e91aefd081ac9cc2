"""Decides what is fused, what is stored, and where rows may stop early."""

from naiad.cpu.planning.plan import Need, Plan, is_lanewise, make_plan

__all__ = ["Need", "Plan", "is_lanewise", "make_plan"]
