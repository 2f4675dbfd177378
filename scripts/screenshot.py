"""Photographs a result page of a new installation that holds only the demo collection."""

import io
import os
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import FilePayload, sync_playwright

from features.imaging.pictures import png
from features.phantoms import phantom
from tests.browser import chromium_path
from tests.server import Server

TARGET = Path("docs/screenshot.png")
#: The query is a phantom that the demo does not have.
SEED = 10_000


def photograph(server: Server) -> bytes:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path())
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(300_000)
        server.set_up_admin(page)
        query = png(phantom("chest", SEED, findings=["nodule"]).pixels)
        upload: FilePayload = {"name": "chest.png", "mimeType": "image/png", "buffer": query}
        page.locator("input[name=image]").set_input_files(upload)
        page.locator("#neighbours").wait_for()
        page.wait_for_load_state("networkidle")
        page.mouse.move(0, 0)
        return page.screenshot()


def main() -> None:
    # The demo must not enter a database, or meet a PACS, that the environment names.
    for name in list(os.environ):
        if name.startswith(("IRMA_", "DATABASE_URL", "REDIS_URL")) and name != "IRMA_CACHE_DIR":
            del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        server.start("--demo")
        picture = Image.open(io.BytesIO(photograph(server)))
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(TARGET, optimize=True)
    print(f"{TARGET}: {TARGET.stat().st_size // 1000} KB")


if __name__ == "__main__":
    main()
