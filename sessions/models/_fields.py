from enum import StrEnum

from django.db import models


def one_of(table: str, column: str, words: type[StrEnum]) -> models.CheckConstraint:
    condition = models.Q(**{f"{column}__in": [word.value for word in words]})
    return models.CheckConstraint(condition=condition, name=f"{table}_{column}_is_known")
