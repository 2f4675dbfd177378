from pathlib import Path

import yaml

from retrieval.pacs.configuration import Receiver

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "compose.yaml").read_text())["services"]


def test_receiver_is_off_until_asked_for_and_is_checked_on_its_default_port():
    receiver = SERVICES["receiver"]
    assert [name for name, service in SERVICES.items() if "profiles" in service] == ["receiver"]
    assert receiver["ports"] == [f"{Receiver.port}:{Receiver.port}"]
    assert f":{Receiver.port:04X} " in " ".join(receiver["healthcheck"]["test"])
