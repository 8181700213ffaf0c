"""The real TensorBoard in a real browser. TORCHPERC_SCREENSHOTS names a folder for pictures."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import torchperc as tp
from experiments import families
from tests.problems import gaussian, train

webdriver = pytest.importorskip("selenium.webdriver")
wait = pytest.importorskip("selenium.webdriver.support.wait")

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(
    not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver on PATH"
)

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,900"
)
# Much of TensorBoard lives in shadow roots, which a selector does not enter.
FIND = """
const find = (root) => [
    ...root.querySelectorAll(arguments[0]),
    ...[...root.querySelectorAll("*")].flatMap((e) => (e.shadowRoot ? find(e.shadowRoot) : [])),
];
const visible = (e) => e.checkVisibility({ visibilityProperty: true });
return find(document).filter(visible).map((e) => %s).filter(Boolean);
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    logs = tmp_path_factory.mktemp("logs")
    tp.compare(*families.overlap(), epochs=20, holdout=0.2, log_dir=logs)
    train("sgd", *gaussian(200, 2), order="shuffle", epochs=5, log_dir=logs / "one-run")
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", logs, "--port=0"]
    command += ["--host=127.0.0.1", "--load_fast=false", "--reload_interval=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"http://127.0.0.1:\d+/", line) for line in server.stderr)
            yield next(filter(None, addresses))[0]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def browser(url, tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    profile = f"--user-data-dir={tmp_path_factory.mktemp('profile')}"
    for flag in [*FLAGS.split(), profile, *["--no-sandbox"] * as_root]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as browser:
        browser.get(url)
        yield browser


@pytest.fixture
def tab(browser, request):
    """Open the tab that the test is named after, and give a function that waits for its content."""
    name = request.node.name.removeprefix("test_")

    def shown(selector, value="e.textContent", least=1):
        def enough(_):
            found = browser.execute_script(FIND % value, selector)
            return len(found) >= least and found

        return wait.WebDriverWait(browser, 30, 0.2).until(enough, f"too few {selector} in {name}")

    shown("plugins-component *", "e.tagName")
    browser.execute_script("location.hash = arguments[0]", name)
    yield shown
    if folder := os.environ.get("TORCHPERC_SCREENSHOTS"):
        browser.save_screenshot(Path(folder, f"{name}.png"))


DRAWN = "e.getBBox().height > 1"


def test_scalars(tab):
    assert "tag: train/error_rate" in " ".join(tab(".heading-label", least=4))
    tab(".line-plot path", DRAWN, least=4 * 6)  # four tags of five orders and the single run


def test_custom_scalars(tab):
    assert "held-out error" in tab(".heading-label.name", "e.textContent.trim()", least=4)
    tab(".area-plot path.area", DRAWN, least=4 * 3)  # a band for each random order


def test_images(tab):
    assert tab("img", "e.naturalWidth") == [320]


def test_histograms(tab):
    tab("path.outline", "e.getAttribute('d')", least=5)


def test_text(tab):
    assert any("sorted: worse, held-out error" in line for line in tab("#markdown li"))


def test_hparams(tab):
    cells = {text.strip() for text in tab("vaadin-grid-cell-content", least=6 * 5)}
    assert {"order", "iid", "sorted", "train/error_rate"} <= cells
