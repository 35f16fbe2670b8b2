"""A service with a tenants file."""

import json

from tests.support.stage import STAGED

EVALUATOR = "s3cret-evaluator"


def team(name, **settings):
    return {"tokens": [f"s3cret-{name}"], "read_tokens": [f"s3cret-{name}-reader"], **settings}


class Lab:
    def __init__(self, cluster, teams):
        self.cluster, self.teams, self.file = cluster, teams, cluster.folder / "tenants.json"
        self.save()

    def save(self):
        (draft := self.file.with_suffix(".draft")).write_text(json.dumps(self.teams))
        draft.replace(self.file)

    def add_scheduler(self, *flags, **options):
        access = "--tenants", self.file, "--evaluator-token", EVALUATOR
        return self.cluster.add_scheduler(*access, *STAGED, *flags, **options)

    def add_evaluator(self, *flags, **options):
        return self.cluster.add_evaluator("--evaluator-token", EVALUATOR, *flags, **options)

    def connect(self, name):
        return self.cluster.connect(token=f"s3cret-{name}")

    def audited(self, message):
        return [line for line in self.cluster.schedulers[0].logged(message) if line.get("audit")]
