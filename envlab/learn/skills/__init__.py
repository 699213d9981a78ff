"""Learning by skills: texts, mined from episodes, that go into the prompt."""
