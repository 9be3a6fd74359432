"""Runs each page's Python examples, and its `swarmfit` commands, among the files that they name."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scans import scan, write, write_folder
from scenes import phantom, write_volume
from swarmfit import xray
from swarmfit.cli import run

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page.read_text("utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    return re.findall(
        r"^swarmfit (.*)", "".join(blocks(page, "sh")).replace("\\\n", ""), re.MULTILINE
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (ct, labels) = tmp_path_factory.mktemp("examples"), phantom()
    write_volume(folder / "ct.nii.gz", ct)
    write_volume(folder / "labels.nii.gz", labels)
    true = xray.Camera.from_c_arm(
        ct.center + 8, (448, 448), 0.6, primary=172, secondary=5, orientation="LF"
    )
    image = xray.simulate_radiograph(xray.render(ct, true, "cpu")[0], true, rng=0)
    Image.fromarray((image / image.max() * 60000).astype(np.uint16)).save(folder / "xray.png")
    write_folder(folder / "scans", range(20))
    write(folder / "new.png", scan("spot", 99))
    (folder / "model.py").write_text("def cost(x):\n    return (x**2).sum(axis=1)\n")
    return folder


@pytest.fixture(autouse=True)
def _among_the_files(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_examples_run_and_their_assertions_hold(page, python):
    assert python("\n".join([*blocks(page, "python"), "print('done')"])).endswith("done")


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_succeed(page):
    for command in commands(page):
        assert run(shlex.split(command, comments=True)) == 0, command


@pytest.mark.parametrize("page", PAGES)
def test_no_example_escapes_and_each_link_leads_somewhere(page):
    assert set(re.findall(r"^```(\w+)", PAGES[page], re.MULTILINE)) <= {"python", "sh", "text"}
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        assert (ROOT / ("" if page == "README.md" else "docs") / target).exists()
        titles = re.findall(r"^#+ (.*)", PAGES.get(Path(target).name or page, ""), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles
        ]
