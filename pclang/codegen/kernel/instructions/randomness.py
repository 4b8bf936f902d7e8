"""Random numbers that depend only on the seed, the row and what they are for, never on the batch."""

from pclang.codegen.kernel.context import EmitContext
from pclang.codegen.kernel.layout import Line
from pclang.codegen.llvm.values import F64, I64, Value

# The increment and the output function of SplitMix64 (Steele, Lea and Flood, 2014).
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_MIXERS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


def _mix(bits: Value) -> Value:
    for shift, factor in _MIXERS:
        bits = (bits ^ (bits >> shift)) * factor
    return bits ^ (bits >> 31)


def emit_row_keys(context: EmitContext) -> None:
    with context.strips(context.tile.lanes) as strip:
        rows = strip.read(context.line(Line.ROW_NUMBERS), I64) + context.arguments["stream_row"]
        strip.write(context.place(), _mix(rows * _GOLDEN + _mix(context.arguments["seed"] + _GOLDEN)))


def uniform(keys: Value, purpose: Value) -> Value:
    """Strictly between 0 and 1."""
    bits = _mix(keys + (purpose + 1) * _GOLDEN)
    return ((bits >> 12) | (1023 << 52)).bits_as(F64) - (1 - 2.0**-53)
