"""Targeted PGD at eps 4 on ResNet-50: success on the saved files, through stock preprocessing."""

import tempfile

import workbench
from benchmarks.common import describe, parser
from workbench.models.device import Hardware
from workbench.runs.report import digest


def main() -> None:
    photos = parser(__doc__).parse_args().photos
    print(describe(Hardware.choose()))
    with tempfile.TemporaryDirectory() as out:
        run = workbench.classifier(photos, "resnet50", targeted=True, eps=4, out=out)
        headline, records = digest(run).headline, list(run.records())
    steps = [record.steps for record in records]
    print(headline.text)
    print(f"Steps: {sum(steps) / len(steps):.1f} on average, {max(steps)} at most. Seconds: {run.manifest.timings}")


if __name__ == "__main__":
    main()
