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
from cwsxlnet.sentiment.scoring.evaluation import MOST_CLASSES_SHOWN, Evaluation
from cwsxlnet.sentiment.scoring.scores import reliability

_MISTAKES = 50
_TEMPLATE = Path(__file__).with_suffix(".html")


def write_report(evaluation: Evaluation, title: str, out: OutputFile) -> None:
    answers, names = evaluation.answers, evaluation.labels
    wrong = sorted(np.flatnonzero(answers.right == 0), key=lambda row: -answers.confidence[row])[:_MISTAKES]
    template = jinja2.Environment(autoescape=True).from_string(_TEMPLATE.read_text(encoding="utf-8"))
    page = template.render(
        title=title,
        scores=evaluation,
        whole_table=len(names) <= MOST_CLASSES_SHOWN,
        plots=_plots(evaluation),
        mistakes=[(answers.examples[row], names[answers.predicted[row]], answers.confidence[row]) for row in wrong],
    )
    with out.writing() as partial:
        partial.write_text(page, encoding="utf-8")


def _plots(evaluation: Evaluation) -> str:
    """As base-64 SVG. They hold none of the user's words, which would need a font."""
    answers = evaluation.answers
    is_positive = np.array([name == evaluation.positive for name in evaluation.labels])[answers.truth]
    curve = bool(is_positive.any())
    figure = Figure((3.6 * (2 + curve), 3.4), layout="constrained")
    panels: list[Axes] = list(figure.subplots(1, 2 + curve))

    share, confidence, accuracy = reliability(answers.confidence, answers.right)
    panels[0].plot([0, 1], [0, 1], ":", color="grey")
    panels[0].scatter(confidence, accuracy, 15 + 400 * share)
    panels[0].set(title="Calibration", xlabel="Probability", ylabel="Accuracy")

    right = answers.right[np.argsort(-answers.confidence)]
    kept = np.arange(1, len(right) + 1)
    panels[1].plot(kept / len(right), right.cumsum() / kept)
    panels[1].set(title="Keeping only the surest rows", xlabel="Share kept", ylabel="Accuracy")

    if curve:
        precision, recall, _ = precision_recall_curve(is_positive, answers.positive_probability)
        panels[2].plot(recall, precision)
        panels[2].set(title="The positive class", xlabel="Recall", ylabel="Precision")
    figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return base64.b64encode(picture.getvalue()).decode()
