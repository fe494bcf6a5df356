"""Finds where SQL reads a file, as in `read_csv('data/visits.csv')` and `from 'data/visits.csv'`."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import PurePosixPath

import sqlglot
from sqlglot import TokenType

_READER = re.compile(r"(?i)read_(csv|json|ndjson|parquet)(_auto)?|parquet_scan")
_PATH = re.compile(r"(?i).+\.(csv|tsv|parquet|json|jsonl|ndjson)(\.gz|\.zst)?")
_DEPTH = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}


def file_reads(sql: str) -> Iterator[slice]:
    try:
        tokens = sqlglot.tokenize(sql, "duckdb")
    except sqlglot.TokenError:
        return
    for at, (before, token) in enumerate(pairwise(tokens), 1):
        if token.token_type is TokenType.STRING:
            is_compared = tokens[at - 2].token_type is TokenType.DISTINCT
            is_table = before.token_type in (TokenType.FROM, TokenType.JOIN) and not is_compared
            if is_table and _PATH.fullmatch(token.text):
                yield slice(token.start, token.end + 1)
        elif token.token_type is TokenType.VAR and _READER.fullmatch(token.text):
            call = tokens[at + 1 :]
            depths = accumulate(_DEPTH.get(each.token_type, 0) for each in call)
            last = next((each for each, depth in zip(call, depths, strict=True) if depth < 1), None)
            if last and last is not call[0]:
                yield slice(token.start, last.end + 1)


def is_file_read(location: str) -> bool:
    sql = f"from {location}"
    return [sql[each] for each in file_reads(sql)] == [location]


def path_in(location: str) -> PurePosixPath:
    """The first one, of several."""
    return PurePosixPath(found[1] if (found := re.search("'([^']*)'", location)) else "")
