"""A learner that turns the last step of each lost episode into a note."""

from envlab import Knowledge, Learner, Lesson, Sampler, Skill


class Warnings(Learner):
    def learn(self, lesson: Lesson, sampler: Sampler) -> Knowledge:
        notes = {skill.text: skill for skill in lesson.before.skills}
        for stack in lesson.stacks:
            for episode in lesson.episodes(stack, sampler):
                if episode.outcome != "lost":
                    continue
                seen = [episode.start, *episode.steps][-2].shown.text
                text = f'When you see "{seen}", do not answer: {episode.steps[-1].sent}'
                notes[text] = Skill(form="note", title="A step that lost", applies=seen, text=text)
        return Knowledge(skills=list(notes.values()))
