"""The benchmarks' own machinery. Nothing here judges a time."""

import jax

from benchmarks import device, page
from kernelmethods import tiles


def test_writing_one_section_keeps_the_others(tmp_path, monkeypatch):
    def first(word):
        """First"""
        print(word)

    def second(word):
        """Second"""
        print(word)

    monkeypatch.setattr(page, "PATH", tmp_path / "page.md")
    for section, word in (second, "old"), (first, "kept"), (second, "new"):
        page.write(section, page.run(section, word), [first, second])
    assert page.PATH.read_text().endswith("\n## First\nkept\n\n## Second\nnew\n")


def test_the_comparison_of_devices_finds_equal_answers(monkeypatch, capsys):
    turns = iter(range(10**9))
    monkeypatch.setattr(tiles, "on_accelerator", lambda _: next(turns) % 2)
    monkeypatch.setattr(tiles.device, "WORTH_SENDING", 10**6)
    device.compare(jax.devices()[0], scale=0.005)
    gaps = [float(line.split("|")[-2]) for line in capsys.readouterr().out.splitlines()[3:]]
    assert len(gaps) == 8
    assert max(gaps) < 0.01
