"""MkDocs hooks: run the vignettes for their output and figures, and write the pages that come from the package."""

import contextlib
import io
import re
import tempfile
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
from generated import filled
from mkdocs.structure.files import File

import causalhd as chd

matplotlib.use("agg")
ROOT = Path(__file__).parents[1]


def on_files(files, config):
    def add(path, content):
        files.append(File.generated(config, path, content=content))

    for path in sorted(ROOT.glob("vignettes/*.md")):
        add(f"vignettes/{path.name}", _executed(path, add))
    add("index.md", (ROOT / "README.md").read_text().replace("](docs/", "]("))
    pages = [chd.datasets.describe(name) for name in chd.datasets.names()] + [(ROOT / "data/NOTICE.md").read_text()]
    add("datasets.md", "# Teaching data\n\n" + "\n".join("#" + page for page in pages))
    return files


def on_page_markdown(markdown, **_):
    # The vignettes are beside docs/ in the repository, and inside it on the site.
    markdown = markdown.replace("](../../vignettes/", "](../vignettes/").replace("](../docs/", "](../")
    return filled(markdown)


def _executed(path, add):
    namespace, images = {}, []

    def run(block):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block[1], path.name, "exec"), namespace)
        shown = [block[0], f"```text\n{printed.getvalue()}```"] if printed.getvalue() else [block[0]]
        for number in plt.get_fignums():
            figure, image = plt.figure(number), io.BytesIO()
            figure.savefig(image, dpi=110)
            images.append(f"{path.stem}-{len(images)}.png")
            add(f"vignettes/{images[-1]}", image.getvalue())
            shown.append(f"![{figure.axes[0].get_title(loc='left')}]({images[-1]})")
        plt.close("all")
        return "\n\n".join(shown)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return re.sub(r"^```python\n(.*?)^```", run, path.read_text(), flags=re.DOTALL | re.MULTILINE)
