"""Users' SQL expressions over a row, such as `rating >= 8`.

Text files have no column types, and guessing them from values would let a later row change an
earlier result. So the way in which the expression uses a column decides how that column is read.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import duckdb
import sqlglot
from sqlglot import exp

from nightrank.config.limits import MAX_EXPRESSION_COLUMNS
from nightrank.errors import ConfigError
from nightrank.feature_store.casts import as_number, as_text
from nightrank.feature_store.database import Database, first_line, identifier
from nightrank.feature_store.delimited import column_key

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In, exp.NullSafeNEQ)
_CHOICES = (exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least, exp.NullSafeEQ, exp.Is)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Pow, exp.Abs)
_FUNCTIONS = (exp.Round, exp.Floor, exp.Ceil, exp.Ln, exp.Log, exp.Exp, exp.Sqrt, exp.Sign)


@dataclass(frozen=True)
class Expression:
    setting: str
    tree: exp.Expression

    @property
    def columns(self) -> dict[str, str]:
        """The columns that it needs, each with the setting to blame when it is missing."""
        return {column.name: self.setting for column in self.tree.find_all(exp.Column)}

    def read_as(self, sql_type: str, condition: bool) -> list[str]:
        """The columns that it would cast from text to this type."""
        return sorted(
            {each.name for each in self.tree.find_all(exp.Column) if _type_by_use(each, condition) == sql_type}
        )

    def to_sql(
        self,
        db: Database,
        relation: str,
        types: Mapping[str, str],
        condition: bool,
        decimal_comma: bool = False,
        certain: bool = False,
    ) -> str:
        """SQL over `relation`, checked to bind. It raises on a value that cannot be cast."""
        tree = exp.Paren(this=self.tree.copy())
        for column in list(tree.find_all(exp.Column)):
            key = column_key(column.name)
            sql = identifier(key)
            if types[key] == "VARCHAR":
                kind = _type_by_use(column, condition)
                sql = f"CAST({as_number(sql, decimal_comma, certain) if kind == 'DOUBLE' else as_text(sql)} AS {kind})"
            column.replace(sqlglot.parse_one(sql, dialect="duckdb"))
        sql = tree.sql(dialect="duckdb") + ("::BOOLEAN" if condition else "")
        try:
            db.execute(f"DESCRIBE SELECT try({sql}) FROM {relation}")
        except duckdb.Error as error:
            raise ConfigError(f"{self.setting}: {first_line(error)}") from error
        return sql


def parse_expression(text: str, setting: str) -> Expression:
    try:
        trees = sqlglot.parse(text, dialect="duckdb")
    except sqlglot.errors.SqlglotError as error:
        raise ConfigError(f'{setting}: "{text[:200]}" is not an SQL expression. {first_line(error)}') from error
    tree = trees[0]
    if len(trees) > 1 or not isinstance(tree, exp.Condition) or tree.find(exp.Query, exp.AggFunc, exp.Window):
        raise ConfigError(f'{setting}: "{text}" must be one expression over a single row.')
    if sum(1 for _ in tree.find_all(exp.Column)) > MAX_EXPRESSION_COLUMNS:
        raise ConfigError(f"{setting}: it may mention columns {MAX_EXPRESSION_COLUMNS} times at most. Use IN (…).")
    return Expression(setting, tree)  # type: ignore[arg-type]


def column_or_expression(text: str, setting: str) -> Expression:
    """Words alone name a column, even with spaces between them."""
    words = text.upper().replace("_", "").split()
    if all(word.isalnum() and word not in ("AND", "OR", "NOT", "IS", "CASE") for word in words):
        return Expression(setting, exp.column(text, quoted=True))
    return parse_expression(text, setting)


def _type_by_use(column: exp.Column, condition: bool) -> str:
    use = column.parent
    while isinstance(use, exp.Paren):
        use = use.parent
    if isinstance(use, exp.Connector | exp.Not) or (use is None and condition):
        return "BOOLEAN"
    if isinstance(use, _ARITHMETIC + _FUNCTIONS):
        return "TIMESTAMPTZ" if use.find(exp.Interval) else "DOUBLE"
    if not isinstance(use, _COMPARISONS + _CHOICES):
        return "VARCHAR"
    others: list[Any] = [other for other in use.iter_expressions() if other != column]
    if any(isinstance(other, exp.Boolean) for other in others):
        return "BOOLEAN"
    if any(other.is_string or isinstance(other, exp.Null | exp.Lower | exp.Upper) for other in others):
        return "VARCHAR"
    if any(isinstance(other, exp.Cast) and other.to.is_type(*exp.DataType.TEMPORAL_TYPES) for other in others):
        return "TIMESTAMPTZ"
    return "HUGEINT" if any(other.is_int and abs(other.to_py()) >= 2**53 for other in others) else "DOUBLE"
