"""Ranks and plots runs. `python compare.py --help` lists the flags."""

from rnn7.flags import tools as tool_flags
from rnn7.storage import ranking
from rnn7.sweeps import table
from rnn7.sweeps.plot import plot
from rnn7.sweeps.runs import find_runs
from rnn7.system import console, errors


def main(arguments: list[str]) -> None:
    options = tool_flags.parse_comparison(arguments)
    runs = find_runs(options.folders)
    if options.plot:
        plot(runs, options.plot, options.x_axis, options.mean_over)
    rows = table.means(runs, options.mean_over) if options.mean_over else table.rows(runs)
    if options.json:
        console.output(table.as_json(rows))
    elif options.csv:
        console.output(table.as_csv(rows))
    else:
        console.output(table.as_text(rows))

    if warning := ranking.warning({run.name: run.summary for run in runs}):
        console.note(warning)
    if options.mean_over and table.top_two_are_close(rows, runs):
        console.note("Note: the first two rows differ by less than two standard errors")


if __name__ == "__main__":
    errors.run(main)
