"""Deep copies of ops, regions and functions."""

from naiad.ir.core import Function, Op, Region, Role, Value


def clone_op(op: Op, copies: dict[Value, Value]) -> Op:
    """Copy `op` with its operands replaced as `copies` says, and add its new values to `copies`."""
    copy = object.__new__(type(op))
    copy.__dict__.update(op.__dict__)
    copy.map_operands(lambda value: copies.get(value, value))
    for name, role in op.roles.items():
        if role is Role.REGION:
            setattr(copy, name, clone_region(getattr(op, name), copies))
    copy.results = tuple(Value(result.type, copy, result.name) for result in op.results)
    copies.update(zip(op.results, copy.results, strict=True))
    return copy


def clone_region(region: Region, copies: dict[Value, Value]) -> Region:
    """Copy `region` as `clone_op` copies an op."""
    arguments = [Value(argument.type, None, argument.name) for argument in region.arguments]
    copies.update(zip(region.arguments, arguments, strict=True))
    members = [clone_op(op, copies) for op in region.ops]
    return Region(arguments, members, tuple(copies.get(value, value) for value in region.yields))


def clone(function: Function) -> Function:
    """A copy that shares no op, region or value with `function`."""
    copies: dict[Value, Value] = {}
    body = clone_region(function.body, copies)
    facts = {copies[argument]: facts for argument, facts in function.facts.items()}
    return Function(function.name, body, facts, function.location)
