"""Any run as words and as `report.html`. Each kind brings its own digest and body. No torch is needed."""

from typing import Protocol

from markupsafe import Markup

from workbench.runs.audits import report as audits
from workbench.runs.concepts import report as concepts
from workbench.runs.folder import Run
from workbench.runs.markup import STYLE, TEMPLATES
from workbench.runs.patches import report as patches
from workbench.runs.per_image import report as per_image
from workbench.runs.videos import report as videos
from workbench.runs.wording import Digest, Headline


class _Reporter(Protocol):
    def digest(self, run: Run) -> Digest: ...

    def body(self, run: Run) -> Markup: ...


_REPORTERS: dict[str, _Reporter] = {
    "vlm": per_image,
    "rejudge": per_image,
    "classifier": per_image,
    "query": per_image,
    "evaluate-images": per_image,
    "concept": concepts,
    "patch": patches,
    "evaluate": patches,
    "video": videos,
    "audit": audits,
}


def digest(run: Run) -> Digest:
    words = _REPORTERS[run.manifest.kind].digest(run)
    if run.status == "interrupted":
        return words._replace(headline=Headline("This run was interrupted. What it had finished is kept.", "partly"))
    return words


def body(run: Run) -> Markup:
    return _REPORTERS[run.manifest.kind].body(run)


def report_html(run: Run) -> str:
    page = TEMPLATES.get_template("report.html")
    return page.render(about=run.manifest, digest=digest(run), body=body(run), style=STYLE)
