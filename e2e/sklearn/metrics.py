"""Writes metrics.json: random predictions, and scikit-learn's figures for them, by JSON pointer."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn import metrics

IMAGES = 60


def figures(truth: NDArray, chosen: NDArray, scores: NDArray, average: str | None) -> dict[str, NDArray]:
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, chosen, average=average, zero_division=0
    )
    return {
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "specificity": metrics.recall_score(~truth, ~chosen, average=average),
        "auc": metrics.roc_auc_score(truth, scores, average=average),
        "pr_auc": metrics.average_precision_score(truth, scores, average=average),
    }


def case(task: str, labels: int, rng: np.random.Generator) -> dict[str, object]:
    multi_label, one_hot = task == "multi_label", np.eye(labels, dtype=bool)
    truth = rng.random((IMAGES, labels)) < 0.25 if multi_label else one_hot[rng.integers(labels, size=IMAGES)]
    # Whole numbers and a half, so that there are ties, and none at a threshold.
    logits = np.round(rng.normal(1.5 * truth - 1, 1.2)) + (0.5 if multi_label else np.arange(labels) / 8)
    if task == "binary":
        logits -= logits[:, :1]
    if task == "multiclass":
        logits += rng.random(logits.shape).round(4) / 100
    scores = expit(logits) if multi_label else softmax(logits, axis=1)
    chosen = scores >= 0.5 if multi_label else one_hot[scores.argmax(axis=1)]
    blind = np.zeros_like(truth) if multi_label else one_hot[[truth.sum(axis=0).argmax()] * IMAGES]

    expected = {
        "/accuracy": metrics.accuracy_score(truth, chosen),
        "/baseline/accuracy": metrics.accuracy_score(truth, blind),
        "/loss": metrics.log_loss(*((truth.ravel(), scores.ravel()) if multi_label else (truth, scores))),
    }
    for average in ("macro", "micro"):
        expected |= {f"/{average}/{name}": x for name, x in figures(truth, chosen, scores, average).items()}
    for name, values in figures(truth, chosen, scores, None).items():
        expected |= {f"/classes/{label}/{name}": value for label, value in enumerate(values)}
        expected[f"/{name}"] = values[1] if task == "binary" else values.mean()
    if multi_label:
        expected["/hamming_loss"] = metrics.hamming_loss(truth, chosen)
        expected["/baseline/hamming_loss"] = metrics.hamming_loss(truth, blind)
        expected["/jaccard"] = metrics.jaccard_score(truth, chosen, average="samples", zero_division=1)
    targets = [np.flatnonzero(row).tolist() for row in truth]
    return {"given": [task, logits.tolist(), targets], "expected": expected}


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    cases = [
        case("binary", 2, generator),
        case("multiclass", 4, generator),
        case("multi_label", 3, generator),
    ]
    Path(__file__).with_suffix(".json").write_text(json.dumps(cases) + "\n")
