"""The functions that a user gives an MJCF task, called on rows of channel values."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ...runtime.errors import InputError
from ...runtime.task_inputs import NamedValues
from ..envs.reward_terms import RewardTerms

_BATCHED_ADVICE = (
    "With batched=True each value is an array, with an entry for each copy: use NumPy's functions, np.where for "
    "`if`, & and | for `and` and `or`, and axis=0 in a sum or a mean. Or leave batched out."
)
MAX_REWARD_TERMS = 64


class Judgement(NamedTuple):
    """Of one step, with a row for each copy."""

    rewards: np.ndarray
    terms: RewardTerms | None  # if the reward names them
    terminated: np.ndarray


@dataclass(frozen=True, kw_only=True)
class TaskFunctions:
    reward: Callable[..., Any]
    terminated: Callable[..., Any] | None
    succeeded: Callable[..., Any] | None
    start: Callable[[Any, Any, np.random.Generator], object]
    batched: bool
    channel_names: Sequence[str]  # the first columns of a table of values
    feature_names: Sequence[str]  # the rest, which a table may lack if no function has read one
    action_names: Sequence[str]
    features_read: set[str] = field(default_factory=set)
    _constant_terms: dict[str, float] = field(default_factory=dict)  # those that are known to be no sum over copies

    @property
    def can_serve_many_copies(self) -> bool:
        """Functions on floats may remember their own copy's past, or read its MjData, if they hold anything."""
        functions = [each for each in (self.reward, self.terminated, self.succeeded, self.start) if each]
        return self.batched or all(map(_holds_nothing, functions))

    def evaluate(self, values: np.ndarray, actions: np.ndarray) -> Judgement:
        rewards = self._call("reward", self.reward, float, values, actions)
        terms = None
        if isinstance(rewards, RewardTerms):
            terms = rewards
            rewards = terms.values.sum(axis=1)
        if self.terminated is None:
            return Judgement(rewards, terms, np.zeros(len(values), bool))
        return Judgement(rewards, terms, self._call("terminated", self.terminated, bool, values))

    def verdict(self, row: np.ndarray) -> dict[str, Any]:
        """The `info` of an episode that ends on this one row."""
        if self.succeeded is None:
            return {}
        return {"is_success": self._call("succeeded", self.succeeded, bool, row).item()}

    def _call(self, role: str, function: Callable[..., Any], kind: type, *tables: np.ndarray) -> Any:
        """An array, or RewardTerms. `tables` are the values, and for a reward the actions."""
        try:
            if self.batched:
                return self._call_on_arrays(role, function, kind, tables)
            rows = zip(*(table.tolist() for table in tables), strict=True)
            answers = [function(*self._by_name(row)) for row in rows]
        except KeyError as error:
            names = [*self.channel_names, *self.feature_names]
            raise InputError(f"The task asks for {error}. Its channels are {names} and {self.action_names}.") from None
        if role == "reward" and dict in map(type, answers):
            return _terms_of_floats(answers)
        return np.array(answers, kind).reshape(len(answers))

    def _by_name(self, groups: Sequence[Any]) -> list[dict[str, Any]]:
        values, *actions = groups
        channels = zip(self.channel_names, values, strict=False)
        named = NamedValues(channels, partial(self._feature, values)) if self.feature_names else dict(channels)
        return [named, *(dict(zip(self.action_names, group, strict=True)) for group in actions)]

    @cached_property
    def _feature_columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.feature_names, start=len(self.channel_names))}

    def _feature(self, values: Sequence[Any], name: str) -> Any:
        column = self._feature_columns[name]
        if column >= len(values):
            raise InputError(
                f"The task reads the feature '{name}' only in some steps, so its front end was not kept running. "
                "Read it at the top of the function."
            )
        self.features_read.add(name)
        return values[column]

    def _call_on_arrays(self, role: str, function: Callable[..., Any], kind: type, tables: Sequence[np.ndarray]) -> Any:
        def call(rows: slice) -> Any:
            try:
                answer = function(*self._by_name([table[rows].T.copy() for table in tables]))
                if role == "reward" and isinstance(answer, Mapping):
                    return {name: np.asarray(term, float) for name, term in answer.items()}
                return np.array(answer, kind)
            except InputError:
                raise
            except (TypeError, ValueError) as error:
                raise InputError(f"The task's {role} failed: {error}\n{_BATCHED_ADVICE}") from None

        count = len(tables[0])
        result = call(slice(None))
        if not isinstance(result, dict):
            if result.shape == (count,):
                return result
            _require_constant(role, result, count, lambda: call(slice(1)))
            return np.full(count, result)
        values = np.empty((count, len(result)))
        for column, (name, term) in enumerate(result.items()):
            if term.shape != (count,) and (term.ndim or self._constant_terms.get(name) != term.item()):
                _require_constant(f"reward term '{name}'", term, count, lambda name=name: call(slice(1))[name])
                if count > 1:
                    self._constant_terms[name] = term.item()
            values[:, column] = term
        return RewardTerms(_checked_names(tuple(result)), values)


def _require_constant(role: str, result: np.ndarray, count: int, for_first_copy: Callable[[], np.ndarray]) -> None:
    """One number for all is a constant, or else a sum over the copies that would spoil training unseen."""
    if result.ndim or (count > 1 and not np.array_equal(for_first_copy().item(), result, equal_nan=True)):
        raise InputError(f"The task's {role} does not give each copy its own value. {_BATCHED_ADVICE}")


def _checked_names(names: tuple[Any, ...]) -> tuple[str, ...]:
    if len(names) > MAX_REWARD_TERMS or not all(type(name) is str and name.isprintable() for name in names):
        raise InputError(f"A reward has up to {MAX_REWARD_TERMS} terms, each named by one line of text, not {names}.")
    return names


def _terms_of_floats(answers: Sequence[Any]) -> RewardTerms:
    """A step that gives a plain number, such as a penalty for a fall, has it as the term "other"."""
    try:
        terms = RewardTerms.of_rows([each if isinstance(each, dict) else {"other": each} for each in answers])
    except (TypeError, ValueError):
        terms = None
    if terms is None or terms.values.ndim != 2:
        raise InputError(f"Each term of the task's reward must be one number, not as in {answers[0]!r}.")
    _checked_names(terms.names)
    return terms


def _holds_nothing(function: Callable[..., Any]) -> bool:
    return inspect.isfunction(function) and not (function.__closure__ or function.__defaults__)
