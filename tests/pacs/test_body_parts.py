from retrieval.archive.identity import pseudonym
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.pacs.body_parts import start_check
from tests.archive_fixtures import add_file, fill, phantom_file


def test_wrong_header_is_listed_though_the_patients_other_images_share_it(
    empty, admin, api, as_user, monkeypatch
):
    monkeypatch.setattr("retrieval.pipeline.experiments.PREFERRED", ("icons",))
    fill(empty, range(10), ["chest", "skull"])

    def add(region, seed, part, patient=""):
        data, facts = phantom_file(region, seed)[0], {"body_part": part}
        return add_file(empty, data, [part.lower()], metadata=facts, patient=pseudonym(patient))

    wrong = [add("chest", seed, "HAND", "|one").pk for seed in range(20, 32, 2)]
    add("skull", 20, "HEAD"), add("skull", 22, "UNKNOWN")
    client = api(admin)
    # So few references make no prediction confident, and then nothing is listed.
    assert runner.run_now(start_check(empty, admin)).result["disagreements"] == 0
    monkeypatch.setattr("retrieval.pacs.body_parts.CONFIDENT", 0.6)
    job = runner.run_now(Job.objects.get(pk=client.post("/api/v1/pacs/body-parts/").json()["id"]))

    assert (job.result["checked"], job.result["disagreements"]) == (7, 6)
    rows = client.get("/api/v1/pacs/body-parts/").json()["results"]
    assert sorted(row["image"] for row in rows) == wrong
    assert {(row["stated"], row["predicted"]) for row in rows} == {("limbs", "chest")}
    exported = client.get("/api/v1/pacs/body-parts/csv/").getvalue().decode()
    assert f'{wrong[0]},"HAND","limbs","chest",' in exported
    assert as_user(admin).get("/pacs/body-parts/").text.count("Header: HAND") == 6
