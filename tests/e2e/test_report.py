"""The HTML report."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def heights(self, kind):
        styles = [a["style"] for tag, a in self.elements if tag == "b" and a["class"] == kind]
        return [float(style.removeprefix("height:").removesuffix("%")) for style in styles]


def test_charts_and_table_follow_the_history(repo, tmp_path):
    assert "There are no checkpoints." in Page(repo.run("report").stdout).texts
    for name, size in [("job/1", 1024), ("job/2", 4096), ("other/1", 9), ("job/3", 2048)]:
        repo.run("save", "--as", "data", "-", name, input=b"x" * size)
    repo.run("report", "job", "-o", tmp_path / "job.html")
    page = Page((tmp_path / "job.html").read_text())
    assert page.heights("full") == [25, 100, 50]
    assert len(page.heights("uploaded")) == len(page.heights("duration")) == 3
    assert [text for text in page.texts if text.startswith("job/")] == ["job/3", "job/2", "job/1"]
    assert [text[21:] for text in page.texts if ", job/" in text] == ["job/1", "job/3"] * 2
    assert {"Live", "Trash", "Pending compactions"} <= set(page.texts)
    assert "cannot write" in repo.refusal("report", "-o", tmp_path / "missing/job.html")


def test_names_stay_text(repo):
    name = "\"><script>alert(1)<\\script><img src=x onerror='a'>&amp;%s"
    repo.run("save", "--as", "data", "-", f"{name}/".encode() + b"\xff", input=b"x")
    page = Page(repo.run("report", name, errors="strict").stdout)
    assert f"{name}/\\xff" in page.texts
    assert not {"script", "img", "link"} & {tag for tag, _ in page.elements}
