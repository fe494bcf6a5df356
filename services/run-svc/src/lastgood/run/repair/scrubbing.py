"""An error without the cells in it. Any word might be a cell, so only words known from elsewhere are kept."""

import builtins
import re
from collections.abc import Collection

_GAP = "…"
_LONGEST = 1000
_WORD = re.compile(r"\w+")
_PIECE = re.compile(r"""(?<!\w)(?P<quote>["'`])(?P<inside>.*?)(?:(?P=quote)(?!\w)|\Z)|\w+|\S""", re.DOTALL)
_GAPS = re.compile(rf"{_GAP}(?:[\s:,.()\[\]]*{_GAP})+")
_EXCEPTIONS = {name for name in dir(builtins) if name.endswith(("Error", "Exception"))}
_ERROR_WORDS = """
    ColumnNotFoundError ComputeError DuplicateError InvalidOperationError SchemaError SchemaFieldNotFoundError
    ShapeError a add aggregate allowed ambiguous an and are argument arguments arithmetic at attribute be between
    bigint binder bindings bool boolean by can candidate candidates cannot cast casting casts catalog clause column
    columns compare conversion convert could date datetime decimal defined did division does double dtype duplicate
    error exist expected explicit expression f32 f64 failed field find float for format found frame from function
    given group has have hugeint i32 i64 in index input int int32 int64 integer invalid is join key keys limit line
    match matches mean memory might mismatch missing must name named need no not null numeric object of on operand
    operation operator or out overflow parse parser query range referenced schema source str string supported syntax
    table the time timestamp to type types unable unexpected unsupported valid value values varchar when with you zero
"""
_VOCABULARY = {word.casefold() for word in (*_EXCEPTIONS, *_ERROR_WORDS.split())}


def scrub(message: str, code: str, names: Collection[str]) -> str:
    """`code` is the step's own, never the model's, which could list words to learn which of them are cells."""
    own = {word for word in _WORD.findall(" ".join([code, *names])) if not word[0].isdigit()}

    def kept(piece: re.Match[str]) -> str:
        text = piece[0]
        if piece["quote"]:
            return text if piece["inside"] in names else _GAP
        return text if text in own or text.casefold() in _VOCABULARY or text in ":,.()[]" else _GAP

    return _GAPS.sub(_GAP, " ".join(_PIECE.sub(kept, message[: 10 * _LONGEST]).split()))[:_LONGEST]
