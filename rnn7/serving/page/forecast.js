// Turns a forecaster's reply into a view of each series: its rows, and a chart.

/** `past` has each series' last `values`, and the time of their `start`. */
export function forecastViews({ data, past }) {
  const rowsBySeries = Map.groupBy(data, (row) => row.series);
  return past.map(({ series, start, values }) => {
    const rows = rowsBySeries.get(series).map(({ series: _, ...cells }) => cells);
    const now = values.length - 1;
    const fromNow = (column) => [values[now], ...rows.map((row) => row[column])];
    const lines = [
      { name: "Values", kind: "actual", first: 0, values },
      { name: "Forecast", kind: "predicted", first: now, values: fromNow("forecast") },
    ];
    const bands = [{ name: "80% interval", first: now, lower: fromNow("lower"), upper: fromNow("upper") }];
    return { title: series, rows, chart: { start, end: rows.at(-1).time, lines, bands } };
  });
}
