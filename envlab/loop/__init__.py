"""The one loop: observe, propose, check, judge, review, learn, score.

Read `round.py` first. It calls four interfaces, each in a file of its name: `proposer`,
`criterion`, `teacher` and `learner`. Nothing here knows which of them a recipe has chosen.
"""
