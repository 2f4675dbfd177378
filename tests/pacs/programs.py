"""Orthanc, DCMTK's dcmqrscp and stunnel as servers of the tests' own, and their certificates."""

import json
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import requests

from tests.pacs.peers import PASSWORD
from tests.services import Service

# pynetdicom installs a storescu of its own, which comes first on the path.
STORESCU = Path("/usr/bin/storescu")
ORTHANC = Path("/usr/sbin/Orthanc")
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
needs_dcmtk = pytest.mark.skipif(not STORESCU.exists(), reason="needs Debian's dcmtk")
needs_orthanc = pytest.mark.skipif(
    not (ORTHANC.exists() and PLUGIN.exists()), reason="needs Debian's orthanc-dicomweb"
)
STUNNEL = Path("/usr/bin/stunnel4")
needs_stunnel = pytest.mark.skipif(not STUNNEL.exists(), reason="needs Debian's stunnel4")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def table(name="servers.main", **keys):
    return "\n".join([f"[{name}]", *(f"{key} = {json.dumps(keys[key])}" for key in keys)])


class Certificates:
    """`ca` signs `irma` and `pacs`, for 127.0.0.1. `stranger` signs itself."""

    def __init__(self, folder):
        self.folder = folder
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        for name in "ca", "irma", "pacs", "stranger":
            usage = "keyCertSign" if name == "ca" else "digitalSignature,keyEncipherment"
            command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
            command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
            command += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", f"keyUsage={usage}"]
            command += signed if name in ("irma", "pacs") else []
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        both = [(folder / name).read_text() for name in ("pacs.key", "pacs.crt")]
        (folder / "pacs.pem").write_text("".join(both))

    def __getitem__(self, name):
        return str(self.folder / name)

    def keys(self, name="irma", ca="ca"):
        """For a source's table."""
        own = {"certificate_file": self[f"{name}.crt"], "key_file": self[f"{name}.key"]}
        return {"ca_file": self[f"{ca}.crt"]} | (own if name else {})


class Peer(Service):
    crash_signal = signal.SIGKILL

    def __enter__(self):
        if self.tunnel:
            self.tunnel.start()
        return super().__enter__()

    def __exit__(self, *error):
        if self.tunnel:
            self.tunnel.__exit__()
        super().__exit__()


class Orthanc(Peer):
    """With ``tls``, the certificates, its DICOM port has TLS with client certificates.

    Debian's 1.10.1 crashes at its first HTTPS request, so a ``Tunnel`` gives it HTTPS.
    """

    def __init__(self, tls=None, dimse=False, **options):
        super().__init__()
        self.tls, self.options = tls, options
        self.url = f"http://127.0.0.1:{self.port}"
        self.tunnel = tls and Tunnel(tls, self.port, free_port())
        self.session = requests.Session()
        self.session.auth, self.session.trust_env = ("irma", PASSWORD), False
        self.dicom_port, self.move_port = free_port(), free_port()
        peer = {"Host": "127.0.0.1", "Port": self.move_port, "UseDicomTls": bool(tls)}
        options |= {"DicomServerEnabled": dimse, "DicomPort": self.dicom_port, "DicomAet": "PACS"}
        options["DicomModalities"] = {
            t.lower()[-4:]: peer | {"AET": t} for t in ("IRMA", "IRMA_FETCH")
        }
        if tls:
            options |= {
                "DicomTlsEnabled": True,
                "DicomTlsCertificate": tls["pacs.crt"],
                "DicomTlsPrivateKey": tls["pacs.key"],
                "DicomTlsTrustedCertificates": tls["ca.crt"],
            }

    def command(self):
        options = {
            "HttpPort": self.port,
            "RemoteAccessAllowed": False,
            "DicomCheckCalledAet": True,
            "AuthenticationEnabled": True,
            "RegisteredUsers": {"irma": PASSWORD},
            "Plugins": [str(PLUGIN)],
            "DicomWeb": {"Enable": True},
            "SyncStorageArea": False,
        }
        (self.folder / "orthanc.json").write_text(json.dumps(options | self.options))
        return [ORTHANC, "orthanc.json"]

    def answers(self):
        with suppress(requests.ConnectionError):
            return self.session.get(f"{self.url}/system").ok

    @property
    def table(self):
        return table(**self.keys("web"))

    def keys(self, route):
        if route == "web":
            url = f"https://127.0.0.1:{self.tunnel.port}" if self.tls else self.url
            keys = {"url": f"{url}/dicom-web/", "user": "irma", "password": PASSWORD}
            return keys | (self.tls.keys() if self.tls else {})
        return dimse_keys(self.dicom_port, route, self.move_port, self.tls)

    def store(self, data):
        """Returns the instance's address."""
        (response := self.session.post(f"{self.url}/instances", data)).raise_for_status()
        return self.url + response.json()["Path"]

    def lose(self, uid):
        """Damages an instance's file. The restart empties the cache, which has it whole."""
        for path in (self.folder / "OrthancStorage").glob("*/*/*"):
            if uid.encode() in path.read_bytes():
                path.write_bytes(path.read_bytes()[:-700])
        self.crash()
        self.start()


def dimse_keys(port, route, move_port, tls):
    keys = {"host": "127.0.0.1", "port": port, "title": "PACS", "retrieve": route}
    keys |= {"move_host": "127.0.0.1", "move_port": move_port}
    return keys | ({"tls": True, **tls.keys()} if tls else {})


class Dcmqrscp(Peer):
    """Debian's has no TLS. With ``tls``, its connections both ways go through a ``Tunnel``."""

    def __init__(self, tls=None):
        super().__init__()
        self.tls, self.move_port = tls, free_port()
        self.tunnel = tls and Tunnel(tls, self.port, self.move_port)
        (self.folder / "store").mkdir()

    def command(self):
        destination = self.tunnel.way_out if self.tunnel else self.move_port
        (self.folder / "dcmqrscp.cfg").write_text(
            f"MaxPDUSize = 131072\nMaxAssociations = 16\nHostTable BEGIN\n"
            f"fetch = (IRMA_FETCH, 127.0.0.1, {destination})\nHostTable END\n"
            "VendorTable BEGIN\nVendorTable END\n"
            "AETable BEGIN\nPACS store R (200, 1024mb) ANY\nAETable END\n"
        )
        return [STORESCU.with_name("dcmqrscp"), "-c", "dcmqrscp.cfg", self.port]

    def answers(self):
        return listens(self.port)

    def keys(self, route):
        return dimse_keys((self.tunnel or self).port, route, self.move_port, self.tls)

    def store(self, data):
        path = self.folder / "store" / f"{len(list(self.folder.glob('store/*')))}.dcm"
        path.write_bytes(data)
        subprocess.run([STORESCU.with_name("dcmqridx"), path.parent, path], check=True)

    def lose(self, uid):
        for path in self.folder.glob("store/*.dcm"):
            if uid.encode() in path.read_bytes():
                path.write_bytes(path.read_bytes()[:-700])


class Tunnel(Service):
    """stunnel takes TLS on ``port`` for ``inner``, and speaks it to ``outer`` for ``way_out``."""

    crash_signal = signal.SIGKILL

    def __init__(self, tls, inner, outer):
        super().__init__()
        self.way_out = free_port()
        (self.folder / "stunnel.conf").write_text(
            f"foreground = yes\nsyslog = no\ncert = {tls['pacs.pem']}\n"
            f"CAfile = {tls['ca.crt']}\nverifyChain = yes\n"
            f"[in]\naccept = 127.0.0.1:{self.port}\nconnect = 127.0.0.1:{inner}\n"
            f"[out]\nclient = yes\naccept = 127.0.0.1:{self.way_out}\nconnect = 127.0.0.1:{outer}\n"
        )

    def command(self):
        return [STUNNEL, "stunnel.conf"]

    def answers(self):
        return listens(self.port)
