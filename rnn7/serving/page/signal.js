// Turns a signal model's reply into a view of each recording and target: its rows, and a chart.

/** A trace has a value for each row. With `labels`, those are indices into that list. */
export function signalViews({ traces }) {
  return traces.map(({ title, truth, predicted, labels }) => {
    const hasTruth = truth.some((value) => value !== null);
    const shown = (value) => labels[value] ?? value;
    const rows = predicted.map((value, index) => ({
      row: index + 1,
      ...(hasTruth && { truth: shown(truth[index]) }),
      predicted: shown(value),
    }));
    const lines = [{ name: "Prediction", kind: "predicted", first: 0, values: predicted }];
    if (hasTruth) lines.unshift({ name: "Truth", kind: "actual", first: 0, values: truth });
    return { title, rows, chart: { start: "row 1", end: `row ${rows.length}`, lines, labels } };
  });
}
