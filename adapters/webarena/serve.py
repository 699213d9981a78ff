"""Runs in the grader's environment, without envlab: a JSON line in, a JSON line out."""

import json
import logging
import sys
from pathlib import Path


def main() -> None:
    from webarena_verified import WebArenaVerified  # type: ignore[import-not-found]
    from webarena_verified.types import config  # type: ignore[import-not-found]

    logging.disable()
    settings = config.WebArenaVerifiedConfig.model_validate_json(sys.argv[1])
    grader = WebArenaVerified(config=settings)
    for line in sys.stdin:
        task, answer, traffic = json.loads(line)
        result = grader.evaluate_task(
            task_id=task, agent_response=answer, network_trace=Path(traffic)
        )
        # Statuses only: the rest of a result holds the expected answer. A malformed answer
        # gives a check the status `error`, which scores 0 and is the agent's own loss.
        checks = [f"{check.evaluator_name}: {check.status}" for check in result.evaluators_results]
        reply = {"score": result.score, "checks": checks, "error": result.error_msg}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
