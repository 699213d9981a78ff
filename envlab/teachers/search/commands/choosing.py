"""The commands of a situation, each with its chance. One is chosen by target, then by text."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from envlab.core.records import Action
from envlab.teachers.search.commands import features
from envlab.teachers.search.commands.experience import CommandExperience
from envlab.teachers.search.commands.preferences import Floats, Options, Preferences, Taken, softmax
from envlab.teachers.search.commands.signatures import Signature
from envlab.teachers.search.commands.situation import Command, Situation

LEAST_CHANCE = 0.001


@dataclass(frozen=True)
class Likely:
    command: Command
    chance: float


@dataclass
class ChosenCommand:
    situation: Situation
    signatures: Sequence[Signature]
    experience: CommandExperience

    def ranked(self, preferences: Preferences, doubt: float = 0.0) -> list[Likely]:
        """Return the commands that have a chance, the likeliest first.

        `doubt` is the share of each chance that is taken from the prior alone.
        """

        def chances(options: Options) -> Floats:
            return (1 - doubt) * preferences.chances(options) + doubt * softmax(options.prior)

        return sorted(self._likely(chances), key=lambda likely: -likely.chance)

    def command_of(self, action: Action) -> Command | None:
        """Return the command that an action is, if the search could have built it."""
        for signature in self.signatures:
            for target in self.situation.targets:
                command = Command(signature, target)
                if not str(action).startswith(str(command.action).removesuffix(")")):
                    continue
                texts = (
                    features.of_texts(self.situation, target) if signature.takes_text else [None]
                )
                whole = (replace(command, text=text) for text in texts)
                return next((own for own in whole if own.action == action), None)
        return None

    def taken(self, command: Command) -> list[Taken]:
        """Return the choices that lead to a command."""
        aim = replace(command, text=None)
        if aim not in self._aims:
            return []
        choices = [Taken(self._aim_options, self._aims.index(aim))]
        if command.text is not None:
            texts, options = self._texts(aim)
            choices.append(Taken(options, texts.index(command.text)))
        return choices

    def _likely(self, chances: Callable[[Options], Floats]) -> Iterator[Likely]:
        if not self._aims:
            return
        for aim, chance in zip(self._aims, chances(self._aim_options), strict=True):
            if chance < LEAST_CHANCE:
                continue
            if not aim.signature.takes_text:
                yield Likely(aim, chance)
                continue
            texts, options = self._texts(aim)
            for text, own in zip(texts, chances(options), strict=True):
                if chance * own >= LEAST_CHANCE:
                    yield Likely(replace(aim, text=text), chance * own)

    @cached_property
    def _aims(self) -> list[Command]:
        """The commands without their texts."""
        targets = self.situation.targets
        every = [Command(signature, line) for signature in self.signatures for line in targets]
        return [aim for aim in every if not self.experience.is_hopeless(aim.sort)]

    @cached_property
    def _aim_options(self) -> Options:
        by_target = features.of_targets(self.situation)
        described = []
        prior = []
        for aim in self._aims:
            own = by_target[aim.target] + features.of_command(self.situation, aim)
            sort = " ".join(aim.sort)
            described.append([aim.signature.verb, *own, *(f"{sort}: {feature}" for feature in own)])
            rank = self.signatures.index(aim.signature) + 1  # the usual commands are listed first
            prior.append(_prior(own) + self.experience.promise(aim.sort) - math.log(rank))
        return Options.of(described, prior, self.situation.wording.cues)

    def _texts(self, aim: Command) -> tuple[list[str], Options]:
        by_text = features.of_texts(self.situation, aim.target)
        described = [[f"text {feature}" for feature in own] for own in by_text.values()]
        prior = [_prior(own) for own in by_text.values()]
        return list(by_text), Options.of(described, prior, self.situation.wording.cues)


def _prior(own: list[str]) -> float:
    return sum(features.PRIOR.get(feature, 0.0) for feature in dict.fromkeys(own))
