"""schemathesis calls the API in this process, as an admin.

The only PACS is a stand-in, and the only import root is the test's own folder.
"""

import io
import os
import random
import sys
import traceback
from collections import defaultdict

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import got_request_exception
from django.db import connections

from retrieval.accounts.models import Token
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from tests.fuzzing.grounding import ground, with_surrogates
from tests.fuzzing.installation import API, Installation
from tests.pacs.conftest import archive, configure  # noqa: F401
from tests.regions.conftest import unindexed  # noqa: F401

pytestmark = [
    pytest.mark.filterwarnings("ignore:Generating overly large repr"),
    pytest.mark.fuzzing,
    pytest.mark.django_db(transaction=True),
]

#: For each operation. Setting it adds the coverage and stateful phases.
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
SEED = int(os.environ.get("FUZZ_SEED", 1))
#: The stages, by method and path. What deletes rows that others need comes last.
READING = "^GET "
DELETING = "^DELETE (?!.*/(names|labels)/)|^POST .*/delete/"
WRITING = f"^(?!{READING}|{DELETING})"


class Fuzzer:
    def __init__(self, installation, token):
        self.installation, self.token = installation, token
        self.statuses, self.errors = defaultdict(list), {}
        self.handler, self.database = WSGIHandler(), connections["default"]

    def application(self, environ, start_response):
        connections["default"] = self.database  # Those of schemathesis's threads would stay open.
        environ["wsgi.input"] = io.BytesIO(with_surrogates(environ["wsgi.input"].read()))
        response = self.handler(environ, start_response)
        try:
            return list(response)
        finally:
            response.close()

    def before_call(self, context, case, kwargs):
        self.case, name = case, f"{case.method} {case.path}"
        calls = len(self.statuses[name])
        chance = random.Random(f"{SEED} {name} {calls}")
        ground(case, self.installation, chance if calls else None, self.follows_links)

    def after_call(self, context, case, response):
        self.statuses[f"{case.method} {case.path}"].append(response.status_code)
        if response.status_code == 202 and (body := response.json()).get("status") == "preparing":
            run_now(Job.objects.get(pk=body["job"]["id"]))

    def note_error(self, request, **_):
        self._note(
            f"{request.method} {request.get_full_path():.200} {self.case.body!a:.300}",
            sys.exception(),
        )

    def _note(self, request, error):
        """Once for each kind of error and line of IRMA's."""
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
        place = "".join(traceback.format_list(own[-2:]))
        self.errors.setdefault((type(error), place), f"{request}\n{place}{error!a:.300}\n")

    def run(self, stage, phases, examples, seed=SEED):
        import schemathesis  # Here, so that other runs do not wait for it.
        from schemathesis.engine import events, from_schema

        self.follows_links = "stateful" in phases
        headers = {"Authorization": f"Token {self.token}"}
        config = schemathesis.Config.from_dict(
            {
                "seed": seed,
                "headers": headers,
                "cache": {"enabled": False},
                "analysis": {"constants": {"enabled": False}},
                "continue-on-failure": True,
                "suppress-health-check": ["all"],
                "checks": {"enabled": False, "not_a_server_error": {"enabled": True}},
                "phases": {"enabled": False} | {phase: {"enabled": True} for phase in phases},
                "generation": {
                    "max-examples": examples,
                    "no-shrink": True,
                    "database": "none",
                    "with-security-parameters": False,
                },
            }
        )
        schema = schemathesis.openapi.from_wsgi(
            f"{API}/schema/", self.application, config=config, headers=headers
        )
        for event in from_schema(schema.include(name_regex=stage)).execute():
            if isinstance(event, events.NonFatalError):
                self._note(event.label, event.value)
        self.operations = {operation.ok().label for operation in schema.get_all_operations()}


@pytest.fixture
def fuzzer(unindexed, archive, admin, radiologist, api, settings, tmp_path, monkeypatch):  # noqa: F811
    import schemathesis

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("retrieval.pipeline.experiments.PREFERRED", ("icons",))
    settings.IRMA_IMPORT_ROOTS = [root := tmp_path / "imports"]
    settings.IRMA_REQUESTS_PER_MINUTE = 10**9
    installation = Installation(unindexed, api(admin), api(radiologist), root)
    made = Fuzzer(installation, Token.objects.issue(admin, admin.role))

    @schemathesis.hook
    def before_call(context, case, kwargs):
        made.before_call(context, case, kwargs)

    @schemathesis.hook
    def after_call(context, case, response):
        made.after_call(context, case, response)

    got_request_exception.connect(made.note_error)
    made.database.inc_thread_sharing()
    yield made
    made.database.dec_thread_sharing()
    got_request_exception.disconnect(made.note_error)
    schemathesis.hooks.unregister_all()


def test_no_request_ends_in_a_server_error(fuzzer):
    if EXAMPLES:
        for stage in READING, WRITING, READING, DELETING:
            fuzzer.run(stage, ["examples", "coverage", "fuzzing"], EXAMPLES)
        # Hypothesis ends a round once a replay meets other rows, so there are many short ones.
        for seed in range(SEED, SEED + EXAMPLES, 4):
            fuzzer.run(".", ["stateful"], EXAMPLES, seed)
    else:
        for stage, examples in (READING, 5), (WRITING, 20), (DELETING, 3):
            fuzzer.run(stage, ["fuzzing"], examples)
    statuses = [status for some in fuzzer.statuses.values() for status in some]
    accepted = sum(status < 300 for status in statuses)
    print(f"{len(fuzzer.operations)} operations, {len(statuses):,} cases, {accepted:,} accepted")
    assert not fuzzer.errors, "\n".join(fuzzer.errors.values())
    assert max(statuses) < 500
    unreached = [op for op in fuzzer.operations if min(fuzzer.statuses[op], default=400) >= 300]
    assert not unreached, "Give these a sound request in installation.py."
