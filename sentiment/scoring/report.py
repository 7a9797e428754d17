"""`evaluate --report`: one HTML page that needs no other file."""

import base64
import io
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from cwsxlnet.files.outputs import OutputFile
from cwsxlnet.sentiment.scoring.evaluation import Evaluation
from cwsxlnet.sentiment.scoring.scores import reliability

_MISTAKES = 50
_TEMPLATE = Path(__file__).with_suffix(".html")


def write_report(evaluation: Evaluation, title: str, out: OutputFile) -> None:
    names, probabilities = evaluation.labels.names, evaluation.probabilities
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    wrong = sorted(np.flatnonzero(predicted != evaluation.truth), key=lambda row: -confidence[row])
    template = jinja2.Environment(autoescape=True).from_string(_TEMPLATE.read_text(encoding="utf-8"))
    page = template.render(
        title=title,
        scores=evaluation.scores(),
        plots=_plots(evaluation),
        mistakes=[(evaluation.examples[row], names[predicted[row]], confidence[row]) for row in wrong[:_MISTAKES]],
    )
    with out.writing() as partial:
        partial.write_text(page, encoding="utf-8")


def _plots(evaluation: Evaluation) -> str:
    """As base-64 SVG. They hold none of the user's words, which would need a font."""
    labels, probabilities, truth = evaluation.labels, evaluation.probabilities, evaluation.truth
    curve = labels.positive is not None and labels.names.index(labels.positive) in truth
    figure = Figure((3.6 * (2 + curve), 3.4), layout="constrained")
    panels: list[Axes] = list(figure.subplots(1, 2 + curve))

    share, confidence, accuracy = reliability(probabilities, truth)
    panels[0].plot([0, 1], [0, 1], ":", color="grey")
    panels[0].scatter(confidence, accuracy, 15 + 400 * share)
    panels[0].set(title="Calibration", xlabel="Probability", ylabel="Accuracy")

    right = (probabilities.argmax(1) == truth)[np.argsort(-probabilities.max(1))]
    kept = np.arange(1, len(truth) + 1)
    panels[1].plot(kept / len(truth), right.cumsum() / kept)
    panels[1].set(title="Keeping only the surest rows", xlabel="Share kept", ylabel="Accuracy")

    if curve:
        positive = labels.names.index(str(labels.positive))
        precision, recall, _ = precision_recall_curve(truth == positive, probabilities[:, positive])
        panels[2].plot(recall, precision)
        panels[2].set(title="The positive class", xlabel="Recall", ylabel="Precision")
    figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return base64.b64encode(picture.getvalue()).decode()
