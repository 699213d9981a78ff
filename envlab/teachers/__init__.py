"""The built-in teachers. `teacher.kinds` names them by their modules."""
