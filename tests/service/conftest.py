import contextlib
import shutil
from pathlib import Path

import pytest
import serving


@pytest.fixture(scope="session")
def _trained(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("trained")):
        return folder, serving.trained()


@pytest.fixture
def found(_trained, cli):
    """The parties' tables. Their trained federation is in f."""
    folder, tables = _trained
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    address = serving.free_address()
    for path in Path("f").glob("*/*.toml"):
        lines = path.read_text().replace(str(folder), str(Path.cwd())).splitlines()
        path.write_text(
            "\n".join(f'address = "{address}"' if x[:7] == "address" else x for x in lines)
        )
    return tables


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    for name in ("sources.LOOK_EVERY", "label_party.ASK_EVERY", "label_party.WATCH_EVERY"):
        monkeypatch.setattr(f"secure_vfl.service.{name}", 0.05)
    monkeypatch.setattr("secure_vfl.service.usage.SAVE_EVERY", 0.05)
