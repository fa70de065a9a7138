"""What a user sees in TensorBoard after running the convnet example.

Run with `pytest -m browser --basetemp DIR` to find a screenshot of each dashboard in DIR.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.browser

EXAMPLE = Path(__file__).parents[2] / "examples" / "mnist_convnet.py"
CHROMIUM_FLAGS = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --window-size=1400,1000
"""

# TensorBoard's dashboards are web components, so a selector has to look inside shadow roots.
FIND = """
    const find = (root) => [
        ...root.querySelectorAll(arguments[0]),
        ...[...root.querySelectorAll('*')].flatMap((e) => e.shadowRoot ? find(e.shadowRoot) : []),
    ];
    return find(document).filter((e) => e.getBoundingClientRect().width > arguments[1]).length;
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    logdir = tmp_path_factory.mktemp("run")
    train = [sys.executable, "-m", "jflow", "run", EXAMPLE, "--epochs=2", "--summary_steps=4"]
    subprocess.run([*train, "--train_dir", logdir], check=True)
    serve = [sys.executable, "-m", "tensorboard.main", "--host=127.0.0.1", "--port=0"]
    with subprocess.Popen(
        [*serve, "--logdir", logdir], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            found = (
                re.search(r"TensorBoard .* at (http://127\S+)", line) for line in server.stderr
            )
            yield next(filter(None, found))[1]
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and driver, "Install Chromium and chromedriver, and put them on the PATH."
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in CHROMIUM_FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.mark.parametrize(
    "dashboard, selector, least_width, count",
    [
        ("scalars", ".line-plot path", 100, 2),
        ("histograms", "g.histogram", 50, 2 * 20),  # Two layers start unfolded.
        ("images", "img[src*=individualImage]", 20, 3),
        ("graphs", "g.node[data-name=conv1], g.node[data-name=logits]", 5, 2),
    ],
)
def test_dashboard(address, browser, tmp_path, dashboard, selector, least_width, count):
    from selenium.webdriver.support.wait import WebDriverWait

    browser.get("about:blank")
    browser.get(f"{address}#{dashboard}")
    try:
        WebDriverWait(browser, 40).until(
            lambda _: browser.execute_script(FIND, selector, least_width) >= count
        )
    finally:
        browser.save_screenshot(tmp_path / f"{dashboard}.png")
