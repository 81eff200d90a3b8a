"""Azurite, Microsoft's emulator of Azure Blob Storage."""

import base64
import hmac
import os
import secrets
import shutil
import tempfile
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

from .cache import cached
from .process import HOST, Server, Service, free_ports, is_listening, run

_PACKAGE = "azurite@3.37.0"


def _program() -> Path:
    def install(folder: Path) -> None:
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        run(["npm", "install", "--prefix", folder, *options, _PACKAGE])

    return cached("azurite", _PACKAGE, install) / "node_modules/azurite/dist/src/blob/main.js"


class Azurite(Service):
    """A server with one empty container, running inside a `with` block."""

    def __init__(self, container: str = "logs") -> None:
        self.container = container
        self.account = "kimport"
        self.key = base64.b64encode(secrets.token_bytes(32)).decode()
        (self.port,) = free_ports(1)
        self.endpoint = f"http://{HOST}:{self.port}/{self.account}"
        program = _program()
        self.directory = Path(tempfile.mkdtemp(prefix="kimport-azurite-"))
        options = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck"]
        self._server = Server(
            ["node", program, "--blobHost", HOST, "--blobPort", str(self.port), *options],
            self.directory / "azurite.log",
            {"PATH": os.environ["PATH"], "AZURITE_ACCOUNTS": f"{self.account}:{self.key}"},
        )

    @property
    def env(self) -> dict[str, str]:
        """Variables that point an Azure client here."""
        return {
            "AZURE_STORAGE_ENDPOINT": self.endpoint,
            "AZURE_STORAGE_ACCOUNT_NAME": self.account,
            "AZURE_STORAGE_ACCOUNT_KEY": self.key,
            "AZURE_ALLOW_HTTP": "true",
        }

    def sas(self, permissions: str = "rwdlc") -> str:
        """A shared access signature for the whole account."""
        fields = {"sp": permissions, "ss": "b", "srt": "sco", "st": "", "se": "2099-01-01"}
        fields |= {"sip": "", "spr": "", "sv": "2019-12-12"}
        signed = "\n".join([self.account, *fields.values(), ""]).encode()
        signature = base64.b64encode(hmac.digest(base64.b64decode(self.key), signed, "sha256"))
        given = {name: value for name, value in fields.items() if value}
        return urlencode(given | {"sig": signature.decode()})

    def start(self) -> None:
        self._server.start()
        self._server.wait_until(lambda: is_listening(self.port))
        url = f"{self.endpoint}/{self.container}?restype=container&{self.sas()}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(url, method="PUT"), timeout=60).close()

    def close(self) -> None:
        self._server.stop(kill=True)
        shutil.rmtree(self.directory)
