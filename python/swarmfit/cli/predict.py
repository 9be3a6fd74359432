from pathlib import Path

from swarmfit._output import write_csv
from swarmfit.cli.terminal import AsJson, print_json


def predict(
    model: Path, /, *images: Path, csv: Path | None = None, as_json: AsJson = False
) -> None:
    """Give the class of each image, and its probability.

    Args:
        model: The classifier's file.
        images: Files, or folders of them.
        csv: A table with the probability of every class.
    """
    from swarmfit import mri
    from swarmfit.mri.images import image_files

    classifier, files = mri.load(model), image_files(images)
    if not files:
        raise ValueError("give one or more images, or a folder that holds some")
    classes = classifier.classes
    rows = [
        (str(file), classes[shares.argmax()], shares.tolist())
        for file, shares in zip(files, classifier.predict_proba(files), strict=True)
    ]
    if as_json:
        keys = ("file", "class", "probabilities")
        print_json(
            {"classes": classes, "predictions": [dict(zip(keys, row, strict=True)) for row in rows]}
        )
    else:
        print(*(f"{file}\t{name}\t{max(shares):.3f}" for file, name, shares in rows), sep="\n")
    if csv:
        write_csv(
            csv, ["file", "class", *classes], [[file, name, *shares] for file, name, shares in rows]
        )
