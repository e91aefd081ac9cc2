"""The Python side of a launch, which runs when the native dispatcher meets a new kind of call.

The dispatcher describes it as a `calls.Call`. `specialization` turns that into a source, and
`selection` finds or compiles its kernel and answers with a `calls.Choice`.
"""
