"""The session file: its schema, its records and every query, one module a subject.

Other packages call `store.SUBJECT.QUERY(db, ...)`, and import the records from here.
"""

from envlab.store import arms, browsing, candidates, cards, designer, episodes, exports, gradients
from envlab.store import imitations, iterations, labels, measurements, messages, meta, overview
from envlab.store import loras, outside, searches, skills, stacks, stresses, support, versions
from envlab.store.aims import Aim, Chance, Pairs
from envlab.store.candidates import Candidate, Problem, Proof, Report, Trial
from envlab.store.cards import Card
from envlab.store.database import Database, Reader, Record
from envlab.store.designer import Diagnosis
from envlab.store.enums import Approval, Arm, Closure, Decider, Phase, Purpose, Verdict
from envlab.store.episodes import EpisodeSummary, Links, Rollout
from envlab.store.iterations import Iteration
from envlab.store.knowledge import NOTHING, Knowledge
from envlab.store.labels import Label
from envlab.store.skills import Skill, StoredSkill
