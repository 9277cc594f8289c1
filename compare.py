"""Ranks and plots runs. `python compare.py --help` lists the flags."""

from rnn7.flags import tools as tool_flags
from rnn7.sweeps import table
from rnn7.sweeps.plot import plot
from rnn7.sweeps.runs import find_runs
from rnn7.system import console, errors


def main(arguments: list[str]) -> None:
    wanted = tool_flags.parse_comparison(arguments)
    runs = find_runs(wanted.folders)
    if wanted.plot:
        plot(runs, wanted.plot, wanted.x_axis)
    rows = table.means(runs, wanted.mean_over) if wanted.mean_over else table.rows(runs)
    render = table.as_json if wanted.json else table.as_csv if wanted.csv else table.as_text
    console.output(render(rows))
    for note in filter(None, [table.warning(runs), wanted.mean_over and table.too_close(rows)]):
        console.note(note)


if __name__ == "__main__":
    errors.run(main)
