"""How well a model does, and what it cost. It names no file, since names can identify patients."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from swarmfit._arrays import Ints
from swarmfit._figures import save_figure
from swarmfit._output import PathLike, write_json
from swarmfit._tables import as_table


class Point(NamedTuple):
    """Of the curves. NaN where a method has no such figure."""

    epochs: float
    seconds: float
    training_loss: float
    validation_loss: float
    validation_accuracy: float
    diversity: float


@dataclass(frozen=True)
class Scores:
    """`confusion[true][predicted]` counts images."""

    classes: list[str]
    confusion: list[list[int]]

    @classmethod
    def of(cls, classes: list[str], true: Ints, predicted: Ints) -> Self:
        confusion = np.zeros((len(classes), len(classes)), int)
        np.add.at(confusion, (true, predicted), 1)
        return cls(classes, confusion.tolist())

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / np.sum(self.confusion))

    @property
    def interval(self) -> tuple[float, float]:
        """The accuracy's 95% confidence interval, if the images are independent."""
        from swarmfit.analysis.statistics import success_interval

        return success_interval(int(np.trace(self.confusion)), int(np.sum(self.confusion)))

    def by_class(self) -> list[dict[str, Any]]:
        """Precision, recall and F1 of each class, and last their mean over the classes with images."""
        from sklearn.metrics import precision_recall_fscore_support

        cells = np.indices(np.shape(self.confusion)).reshape(2, -1)
        *measures, images = precision_recall_fscore_support(
            *cells, sample_weight=np.ravel(self.confusion), zero_division=0.0
        )
        rows = np.c_[measures, np.mean(measures, axis=1, where=images > 0)].T.tolist()
        return [
            {
                "class": name,
                "precision": precision,
                "recall": recall,
                "f1": f1,
                "images": int(count),
            }
            for name, (precision, recall, f1), count in zip(
                [*self.classes, "(mean)"], rows, [*images, images.sum()], strict=True
            )
        ]

    def as_document(self) -> dict[str, Any]:
        measures = {
            "accuracy": self.accuracy,
            "interval": self.interval,
            "by_class": self.by_class(),
        }
        return measures | dataclasses.asdict(self)

    def __str__(self) -> str:
        confusion = [
            {"true \\ predicted": name} | dict(zip(self.classes, row, strict=True))
            for name, row in zip(self.classes, self.confusion, strict=True)
        ]
        return "\n\n".join(
            [
                "Accuracy {:.1%} (95% interval {:.1%} to {:.1%})".format(
                    self.accuracy, *self.interval
                ),
                as_table(self.by_class()),
                as_table(confusion),
            ]
        )


@dataclass(frozen=True)
class Report:
    """Printing it gives the tables.

    Attributes:
        test: On images that took no part in training, or in any choice.
        split: The number of images in each part, and how many test images leak.
        costs: Time, memory, size and latency.
        settings: What the model was made with.
        curves: The fields of a `Point`, after each round.
    """

    test: Scores
    split: dict[str, Any]
    costs: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)
    curves: list[dict[str, Any]] = field(default_factory=list, repr=False)

    @property
    def accuracy(self) -> float:
        return self.test.accuracy

    def as_document(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"test": self.test.as_document()}

    def save_json(self, path: PathLike) -> None:
        write_json(path, self.as_document())

    def save_plot(self, path: PathLike) -> None:
        """Draws the confusion matrix, the curves and the swarm's diversity."""
        from swarmfit.mri.plots import draw_report

        save_figure(path, draw_report(self))

    def __str__(self) -> str:
        return "\n\n".join([str(self.test), as_table([self.split]), as_table([self.costs])])
