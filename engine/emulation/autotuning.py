"""Stands in for Triton's autotuner. Nothing is timed, and nothing goes into the tuner's cache."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from tilewright.emulation.comparing import ConfigRun
from tilewright.emulation.summary import Emulation
from tilewright.ir.diagnostics import ProgramFailure
from tilewright.triton import decorators
from tilewright.triton.host_memory import plain_tensors
from tilewright.triton.sanitizer.findings import Finding

ALL_CONFIGS = "all"

_config_run: ContextVar[ConfigRun | None] = ContextVar("config_run", default=None)


@dataclass
class _Choice:
    """The configs of one autotuner for one key."""

    configs: list[Any]
    """Those that pruning keeps, in the order in which to try them, less those found unusable."""
    is_tuning: bool
    """Whether Triton would time the configs in the next launch."""


class Autotuning:
    """The choices of every autotuner in one emulation."""

    def __init__(
        self, emulation: Emulation, config: int | str, report: Callable[[Iterable[Finding]], None]
    ) -> None:
        self._emulation = emulation
        self._config = config
        self._report = report
        self._choices: dict[tuple[Any, ...], _Choice] = {}
        self._offered: set[tuple[Any, str]] = set()
        self._tried: set[tuple[Any, str]] = set()

    @property
    def config_run(self) -> ConfigRun | None:
        """Where a launch must record its results, while configs are being compared."""
        return _config_run.get()

    def run(self, tuner: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Launch an autotuned kernel, and return what its launch returns."""
        key = _tuning_key(tuner, args, keywords)
        if key not in self._choices:
            self._choices[key] = self._choose(tuner, args, keywords)
        choice = self._choices[key]

        def launch(config: Any) -> Any:
            if choice.is_tuning or len(tuner.configs) > 1:
                self._note_tried(tuner, config)
            configured = decorators.apply_config(tuner, config, args, keywords, choice.is_tuning)
            tuner.best_config = config
            try:
                return tuner.fn.run(*args, **configured)
            except decorators.UNUSABLE_CONFIG:
                if len(choice.configs) > 1:
                    choice.configs = [each for each in choice.configs if each is not config]
                raise

        if self._config == ALL_CONFIGS and len(choice.configs) > 1 and not keywords.get("warmup"):
            self._compare(choice.configs, launch, [*args, *keywords.values()])
        result = decorators.with_first_usable(choice.configs, launch)
        choice.is_tuning = False
        return result

    def _choose(self, tuner: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> _Choice:
        configs = decorators.pruned_configs(tuner, args, keywords)
        if isinstance(self._config, int):
            # The others follow in the same direction, for the case that the chosen one is unusable.
            ordered = configs if self._config >= 0 else configs[::-1]
            first = min(max(self._config, ~self._config), len(configs) - 1)
            configs = ordered[first:] + ordered[:first]
        if len(configs) > 1:
            self._offered.update((tuner, str(config)) for config in configs)
        return _Choice(configs, is_tuning=len(configs) > 1)

    def _note_tried(self, tuner: Any, config: Any) -> None:
        name = tuner, str(config)
        if name in self._offered:
            self._tried.add(name)
        self._emulation.configs_not_run = len(self._offered) - len(self._tried)

    def _compare(
        self, configs: Sequence[Any], launch: Callable[[Any], Any], arguments: Sequence[Any]
    ) -> None:
        """Run each config on the same inputs, and report how any differs from the first."""
        first = None
        findings: list[Finding] = []
        with decorators.saved_contents(arguments) as restore:
            for config in configs:
                run = ConfigRun(config)
                token = _config_run.set(run)
                try:
                    launch(config)
                except decorators.UNUSABLE_CONFIG:
                    continue
                except ProgramFailure as failure:
                    if first is None:
                        raise
                    findings.append(first.failure_of(config, failure))
                else:
                    findings += run.findings(first) if first else []
                    first = first or run
                finally:
                    _config_run.reset(token)
                    restore()
        self._report(findings)


def _tuning_key(tuner: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return what Triton tunes for: the values of the tuner's keys, and the tensors' dtypes."""
    arguments = {**dict(zip(tuner.arg_names, args, strict=False)), **keywords}
    with plain_tensors():
        dtypes = [each.dtype for each in arguments.values() if hasattr(each, "dtype")]
    return tuner, *(arguments.get(name) for name in tuner.keys), *dtypes
