"""envlab: find what a local model is bad at, and wrap a benchmark so that it teaches that.

The names below are the public Python API. They load on first use, so that `envlab.core`
imports with the standard library alone and the command line starts quickly. Type checkers and
editors read the imports instead.
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING

logging.getLogger(__name__).addHandler(logging.NullHandler())  # or warnings would go to stderr

_EXPORTS = {
    "api": "Session compare export judge make_env play read_session roll_out score",
    "core.environment": "Environment Replayed",
    "core.errors": "BenchmarkError EnvlabError InputError ToolError",
    "core.records": "About Action Evaluation Observation Parameter Picture Task Tool Transition",
    "harness.game": "Episode Game",
    "harness.library": "contract",
    "harness.stack": "Chain Condition Contract Stack Stage",
    "loop.criterion": "Criterion Ruling",
    "loop.learner": "Learner",
    "loop.lesson": "Lesson",
    "loop.part": "Settings",
    "loop.proposer": "Proposer",
    "loop.review": "Decision",
    "loop.task_run": "Evidence TaskRun",
    "loop.teacher": "Teacher",
    "recipe.loading": "load_recipe",
    "recipe.writing": "save_recipe",
    "rollout.sampler": "Sampler",
    "rollout.turn": "Turn",
    "runtime.contained": "Contained",
    "runtime.images": "Image",
    "runtime.shell": "CommandResult Shell",
    "store.candidates": "Proposal",
    "store.designer": "Diagnosis",
    "store.enums": "Verdict",
    "store.knowledge": "Knowledge",
    "store.skills": "Skill",
    "tools.environment": "from_tools",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if TYPE_CHECKING:
    from envlab.api import Session as Session
    from envlab.api import compare as compare
    from envlab.api import export as export
    from envlab.api import judge as judge
    from envlab.api import make_env as make_env
    from envlab.api import play as play
    from envlab.api import read_session as read_session
    from envlab.api import roll_out as roll_out
    from envlab.api import score as score
    from envlab.core.environment import Environment as Environment
    from envlab.core.environment import Replayed as Replayed
    from envlab.core.errors import BenchmarkError as BenchmarkError
    from envlab.core.errors import EnvlabError as EnvlabError
    from envlab.core.errors import InputError as InputError
    from envlab.core.errors import ToolError as ToolError
    from envlab.core.records import About as About
    from envlab.core.records import Action as Action
    from envlab.core.records import Evaluation as Evaluation
    from envlab.core.records import Observation as Observation
    from envlab.core.records import Parameter as Parameter
    from envlab.core.records import Picture as Picture
    from envlab.core.records import Task as Task
    from envlab.core.records import Tool as Tool
    from envlab.core.records import Transition as Transition
    from envlab.harness.game import Episode as Episode
    from envlab.harness.game import Game as Game
    from envlab.harness.library import contract as contract
    from envlab.harness.stack import Chain as Chain
    from envlab.harness.stack import Condition as Condition
    from envlab.harness.stack import Contract as Contract
    from envlab.harness.stack import Stack as Stack
    from envlab.harness.stack import Stage as Stage
    from envlab.loop.criterion import Criterion as Criterion
    from envlab.loop.criterion import Ruling as Ruling
    from envlab.loop.learner import Learner as Learner
    from envlab.loop.lesson import Lesson as Lesson
    from envlab.loop.part import Settings as Settings
    from envlab.loop.proposer import Proposer as Proposer
    from envlab.loop.review import Decision as Decision
    from envlab.loop.task_run import Evidence as Evidence
    from envlab.loop.task_run import TaskRun as TaskRun
    from envlab.loop.teacher import Teacher as Teacher
    from envlab.recipe.loading import load_recipe as load_recipe
    from envlab.recipe.writing import save_recipe as save_recipe
    from envlab.rollout.sampler import Sampler as Sampler
    from envlab.rollout.turn import Turn as Turn
    from envlab.runtime.contained import Contained as Contained
    from envlab.runtime.images import Image as Image
    from envlab.runtime.shell import CommandResult as CommandResult
    from envlab.runtime.shell import Shell as Shell
    from envlab.store.candidates import Proposal as Proposal
    from envlab.store.designer import Diagnosis as Diagnosis
    from envlab.store.enums import Verdict as Verdict
    from envlab.store.knowledge import Knowledge as Knowledge
    from envlab.store.skills import Skill as Skill
    from envlab.tools.environment import from_tools as from_tools
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'envlab' has no attribute {name!r}")
        return getattr(import_module(f"envlab.{_HOMES[name]}"), name)
